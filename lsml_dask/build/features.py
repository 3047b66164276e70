"""From descriptors to features, by PCA."""

from dataclasses import dataclass, replace
from functools import partial

from lsml_dask.arrays import Table, sample_rows
from lsml_dask.build.assignment import Assignment
from lsml_dask.compute.workspace import Workspace
from lsml_dask.errors import InputError
from lsml_dask.features.outliers import find_outliers
from lsml_dask.features.projection import Projection
from lsml_dask.features.reduction import fit_reduction, project
from lsml_dask.index.chain import StoredChain
from lsml_dask.index.stored import stored_centroids
from lsml_dask.neighbors.index import CellIndex
from lsml_dask.neighbors.sorting import Cells
from lsml_dask.neighbors.space import Known, Space
from lsml_dask.numbering import Numbering
from lsml_dask.settings import DEFAULT_DIM, Settings
from lsml_dask.storage import schema
from lsml_dask.storage.generations import Generation

_RUINOUS = 1000


@dataclass(frozen=True)
class Features:
    reduction: Projection
    space: Space
    reused: Generation | None  # holds this very space, sorted by cell


def features(task: Assignment) -> Features:
    """Fit the PCA, or take the last one if nothing that it depends on has changed, and project every item."""
    workspace, inventory, extractor = task.workspace, task.edition.inventory, task.extractor
    (descriptors,) = inventory.gathered(workspace, schema.DESCRIPTORS)
    if extractor:
        task.note(extractor.advice(descriptors[sample_rows(len(inventory), 64, 0)]))
    dim = DEFAULT_DIM if task.edition.inputs.dim is None else task.edition.inputs.dim
    # An image file's descriptors are bounded, and plain distance with no PCA is harmed by no row.
    is_checked = task.edition.inputs.recipe.item_shape and (dim or task.chain != [])
    check = partial(_check_rows, task, descriptors) if is_checked else None
    reused = _reusable(task)
    reduction = StoredChain(reused).reduction if reused else fit_reduction(workspace, descriptors, dim, check)
    grid = extractor.grid if extractor and not dim else None
    known = _known(workspace, reused) if reused else None
    return Features(reduction, Space(workspace, project(workspace, descriptors, reduction), grid, known), reused)


def _check_rows(task: Assignment, descriptors: Table, variance: float) -> None:
    if (found := find_outliers(task.workspace, descriptors, variance)) is None:
        return
    (ids,) = task.edition.inventory.gathered(task.workspace, schema.IDS)
    own = slice(found.row, found.row + 1)
    fault = (
        f"{task.edition.inputs.source}: the row with the id {ids[own][0]!r} holds "
        f"{descriptors[own][0, found.column]:.10g} in column "
        f"{found.column}, and lies {found.times:.3g} times as far out as nine rows in ten. Rows that are far out: "
        f"{found.far:,}. They outweigh all the others in PCA and in learning."
    )
    if found.times >= _RUINOUS:
        raise InputError(f"{fault} Remove or mend them, or do without both: --dim 0 --method none.")
    task.note(f"{fault} If they hold codes for missing values, remove or mend them.")


def _reusable(task: Assignment) -> Generation | None:
    """The last fit, if this one has the same items in the same order, and would find the same cells for them."""
    previous = task.previous
    if previous is None or previous.base is not previous.fitted or len(previous.slots):
        return None
    fitted, same_items = previous.fitted, task.lineage.unchanged.equals(Numbering.counting(previous.manifest.items))
    same_graph = Settings(**fitted.manifest.settings).overrides.get("graph") == task.settings.overrides.get("graph")
    same_features = set(task.changed_settings) <= {"method", "set"}
    return fitted if same_items and same_graph and same_features and schema.ORDER in fitted else None


def _known(workspace: Workspace, fitted: Generation) -> Known:
    graph, rows, starts, ranks = (
        s.under(schema.space_group(0)) for s in (schema.GRAPH, schema.ROWS, schema.STARTS, schema.PROBE_RANKS)
    )
    neighbors = fitted[graph] if fitted.keys_of(graph) else None
    if (centroids := stored_centroids(fitted, 0)) is None:
        return Known(None, neighbors)
    centroids = replace(centroids, vectors=workspace.share(centroids.vectors))
    index = CellIndex(fitted[schema.vectors_of(0)], fitted[starts][:], centroids)
    return Known(Cells(index, fitted[rows], fitted[ranks][:]), neighbors)
