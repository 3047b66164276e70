"""Fit the chain: the learned shares, and then the methods."""

from dataclasses import dataclass, replace

import numpy as np

from lsml_dask.arrays import Array
from lsml_dask.build.assignment import Assignment
from lsml_dask.build.features import Features
from lsml_dask.build.lesson import Lesson
from lsml_dask.build.steadying import steadied
from lsml_dask.build.verdict import counted, understanding, verdict
from lsml_dask.compute.tables import Mapped
from lsml_dask.features.passes import project
from lsml_dask.features.steps import Step
from lsml_dask.feedback.feedback import Feedback
from lsml_dask.feedback.reading import shortcoming
from lsml_dask.methods.auto.choice import Choice, Effect, appraise, choose, choose_for_guesses
from lsml_dask.methods.chains import NONE, FittedChain, fit_chain, unused
from lsml_dask.methods.outvoting import without_outvoted
from lsml_dask.methods.shares import SHARES
from lsml_dask.neighbors.nearest import as_points
from lsml_dask.neighbors.sorting import Cells
from lsml_dask.neighbors.space import Space
from lsml_dask.storage import schema
from lsml_dask.storage.manifests import Score

GRAPH_NEIGHBORS = 30
_SIDELINED = 0.25  # if the facets that made the first lists keep less of a share, those lists were another space's


@dataclass(frozen=True)
class Embedded:
    """A fitted chain, and what the manifest says of it."""

    method: str
    spaces: list[Space]  # the first holds the features, and the last the embeddings
    steps: list[Step]
    scores: list[Score]
    lesson: Lesson
    about: str
    verdict: str


def graph(task: Assignment, features: Features) -> Cells:
    """Sort the features into cells, and find each item's neighbours if the chain begins by needing them."""
    begins_locally = task.chain and task.chain[0].method.is_local and not features.mixture.is_learned
    if begins_locally and len(features.feedback.anchors):
        features.space.graph(GRAPH_NEIGHBORS)
    return features.space.cells


def learn(task: Assignment, features: Features) -> Embedded:
    """Apply the learned shares, choose the methods unless a precedent has, and fit them."""
    precedent = features.precedent
    mixture = features.mixture
    feedback = features.feedback
    if task.chain != []:
        task.note(shortcoming(feedback))
    start = _mixed(features)
    space = start.spaces[-1]
    if mixture.shares[mixture.prior > 0].sum() < _SIDELINED:
        feedback = without_outvoted(space, feedback)
    choice = precedent.choice if precedent else _chosen(task, features, space, feedback)
    done = precedent.steps() if precedent else []
    fitted = fit_chain(space, feedback, choice.chain, done)
    for note in (*choice.notes, *fitted.notes):
        task.note(note)
    if choice.chain or task.chain is not None:  # where auto learned nothing at all, its own note says why
        task.note(unused(feedback, choice.chain))

    spaces = [*start.spaces[:-1], *fitted.spaces]
    if choice.chain and choice.chain[-1].method.is_local:
        table = spaces[-1].table
        if precedent and task.previous and len(done) == len(choice.chain) - 1:  # only the last step is a new one
            table = steadied(spaces[-2], table, task.previous[schema.EMBEDDINGS], task.lineage.recognised)
        spaces[-1] = Space(task.workspace, Mapped(table, _rounded, table.shape[1], np.dtype(np.float32)))
    names = [SHARES for _ in start.steps] + [learner.name for learner in choice.chain]
    given = task.edition.feedback
    taught = counted(given)
    if precedent:
        about = precedent.fitted.manifest.about
    else:
        about = understanding(task.edition.inputs.recipe, mixture, taught, is_blind=choice.is_blind)
    return Embedded(
        method=",".join(names) or NONE,
        spaces=spaces,
        steps=[*start.steps, *fitted.steps],
        scores=choice.scores,
        lesson=precedent.lesson if precedent else Lesson.of(choice, given),
        about=about,
        verdict=verdict(taught, task.settings.kind or [], about, choice.effect, has_learned=bool(names)),
    )


def _mixed(features: Features) -> FittedChain:
    """Return the step that gives the facets their learned shares, or no step if they keep those that they had."""
    space = features.space
    if not features.mixture.is_learned:
        return FittedChain([], [space], [])
    step = features.reduction.remixing(features.mixture.shares)
    return FittedChain([step], [space, Space(space.workspace, project(space.workspace, space.table, step))], [])


def _chosen(task: Assignment, features: Features, space: Space, feedback: Feedback) -> Choice:
    if task.chain is None and feedback.size and not task.edition.feedback.size:
        return choose_for_guesses(space, feedback, task.settings.overrides)
    unmixed = None if space is features.space else features.space
    if task.chain is None:
        choice = choose(space, feedback, task.settings.overrides, unmixed)
    else:
        choice = appraise(space, feedback, task.chain, unmixed)
    if features.feedback.size > task.edition.feedback.size:  # agreeing with the model's guesses proves nothing
        return replace(choice, effect=Effect.UNKNOWN, scores=[], is_blind=False)
    if choice.is_blind:  # a gain too small to be of use is none to speak of
        return replace(choice, effect=Effect.UNKNOWN)
    return choice


def _rounded(block: Array) -> Array:
    """Round to 16 significant bits. A local method's solver is less exact, and a byte of zeros takes no space."""
    return ((as_points(block).view(np.uint32) + 0x80) & 0xFFFFFF00).view(np.float32)
