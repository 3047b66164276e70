"""From descriptors to features: each facet's PCA, and the facets' shares."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from lsml_dask.arrays import Table, sample_rows
from lsml_dask.build.assignment import Assignment
from lsml_dask.build.lesson import Precedent, precedent_of
from lsml_dask.build.mixture import Mixture, learn_mixture
from lsml_dask.build.reducing import fresh_reduction
from lsml_dask.compute.workspace import Workspace
from lsml_dask.features.passes import project
from lsml_dask.features.reduction import Reduction
from lsml_dask.feedback.feedback import Feedback
from lsml_dask.index.chain import StoredChain
from lsml_dask.index.guesses import with_guesses
from lsml_dask.index.stored import stored_centroids
from lsml_dask.methods.shares import SHARES
from lsml_dask.neighbors.index import CellIndex
from lsml_dask.neighbors.sorting import Cells
from lsml_dask.neighbors.space import Known, Space
from lsml_dask.numbering import Numbering
from lsml_dask.settings import Settings
from lsml_dask.storage import schema
from lsml_dask.storage.generations import Generation


@dataclass(frozen=True)
class Features:
    """The items before learning, and what the learning starts from."""

    reduction: Reduction
    space: Space
    reused: Generation | None  # holds this very space, sorted by cell
    feedback: Feedback  # what was given, with the guesses for kinds that were named in words
    mixture: Mixture
    precedent: Precedent | None


def features(task: Assignment) -> Features:
    """Fit the PCA and the shares, or take the last ones if they still hold, and project every item."""
    workspace = task.workspace
    edition = task.edition
    extractor = task.extractor
    (descriptors,) = edition.inventory.gathered(workspace, schema.DESCRIPTORS)
    if extractor:
        task.note(extractor.advice(descriptors[sample_rows(len(edition.inventory), 64, 0)]))
    feedback = with_guesses(workspace, descriptors, edition.inputs.recipe, task.settings.kind or [], edition.feedback)
    mixture = Mixture.before_feedback(edition.inputs.recipe, task.settings.overrides.get(SHARES, {}))
    same_items = _fit_of_the_same_items(task)

    if precedent := precedent_of(task, feedback):
        reduction = StoredChain(precedent.fitted).reduction
        mixture = replace(mixture, shares=np.array(list(precedent.fitted.manifest.shares.values())))
    else:
        is_fitted = same_items and same_items.manifest.lesson.get("changed_items") == 0
        reduction = (
            StoredChain(same_items).reduction if same_items and is_fitted else fresh_reduction(task, descriptors)
        )
        mixture = _learned(task, descriptors, reduction, feedback, mixture)
        reduction = reduction.mixed(mixture.prior, mixture.shares)

    reused = same_items if same_items and same_items.manifest.reduction == reduction.facts else None
    grid = extractor.grid if extractor and edition.inputs.dim == 0 else None
    known = _known(workspace, reused) if reused else None
    space = Space(workspace, project(workspace, descriptors, reduction), grid, known)
    return Features(reduction, space, reused, feedback, mixture, precedent)


def _learned(task: Assignment, descriptors: Table, reduction: Reduction, guessed: Feedback, start: Mixture) -> Mixture:
    """Set the shares by the given feedback. Guesses count only if that does not show what it is about."""
    given = task.edition.feedback
    if not start.can_learn or task.chain == []:
        return start
    learn = partial(task.workspace.call, SHARES, learn_mixture, descriptors, reduction)
    mixture = learn(given, start, task.workspace.seed) if given.size else start
    if guessed.size > given.size and not mixture.is_understood:
        return learn(guessed, start, task.workspace.seed)
    return mixture


def _fit_of_the_same_items(task: Assignment) -> Generation | None:
    """Return the last fit if it has these items in this order, and settings that would find the same cells."""
    previous = task.previous
    if previous is None or previous.base is not previous.fitted or len(previous.slots):
        return None
    fitted = previous.fitted
    same_items = task.lineage.unchanged.equals(Numbering.counting(previous.manifest.items))
    same_graph = Settings(**fitted.manifest.settings).overrides.get("graph") == task.settings.overrides.get("graph")
    same_descriptors = set(task.changed_settings) <= {"method", "set", "kind"}
    return fitted if same_items and same_graph and same_descriptors else None


def _known(workspace: Workspace, fitted: Generation) -> Known:
    """Read the cells and the graph that a fit found for its features."""
    specs = schema.GRAPH, schema.ROWS, schema.STARTS, schema.PROBE_RANKS
    graph, rows, starts, ranks = (spec.under(schema.space_group(0)) for spec in specs)
    neighbors = fitted[graph] if fitted.keys_of(graph) else None
    if (centroids := stored_centroids(fitted, 0)) is None:
        return Known(None, neighbors)
    centroids = replace(centroids, vectors=workspace.share(centroids.vectors))
    index = CellIndex(fitted[schema.vectors_of(0)], fitted[starts][:], centroids)
    return Known(Cells(index, fitted[rows], fitted[ranks][:]), neighbors)
