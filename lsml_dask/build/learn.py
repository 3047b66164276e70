"""Fit the chain of methods."""

from dataclasses import dataclass

import numpy as np

from lsml_dask.arrays import Array
from lsml_dask.build.assignment import Assignment
from lsml_dask.build.verdict import counted, verdict
from lsml_dask.compute.tables import Mapped
from lsml_dask.features.steps import Step
from lsml_dask.feedback.reading import shortcoming
from lsml_dask.methods.auto.choice import appraise, choose
from lsml_dask.methods.chains import chain_name, fit_chain, unused
from lsml_dask.neighbors.nearest import as_points
from lsml_dask.neighbors.sorting import Cells
from lsml_dask.neighbors.space import Space
from lsml_dask.storage.manifests import Score

GRAPH_NEIGHBORS = 30


@dataclass(frozen=True)
class Embedded:
    method: str
    spaces: dict[int, Space]  # by number; the last holds the embeddings
    steps: list[Step]
    scores: list[Score]
    verdict: str


def graph(task: Assignment, space: Space) -> Cells:
    """Sort the features into cells, and find each item's neighbours if the chain begins by needing them."""
    if task.chain and task.chain[0].method.is_local and len(task.edition.feedback.anchors):
        space.graph(GRAPH_NEIGHBORS)
    return space.cells


def learn(task: Assignment, space: Space) -> Embedded:
    feedback = task.edition.feedback
    if task.chain != []:
        task.note(shortcoming(feedback))
    choice = (
        choose(space, feedback, task.settings.overrides)
        if task.chain is None
        else appraise(space, feedback, task.chain)
    )
    fitted, method = fit_chain(space, feedback, choice.chain), chain_name(choice.chain)
    for note in (*choice.notes, *fitted.notes):
        task.note(note)
    if choice.chain or task.chain is not None:  # where auto learned nothing at all, its own note says why
        task.note(unused(feedback, choice.chain))
    sentence = verdict(counted(feedback), method, choice.effect)
    spaces = dict(enumerate(fitted.spaces))
    if choice.chain and choice.chain[-1].method.is_local:
        table = fitted.spaces[-1].table
        spaces[len(choice.chain)] = Space(task.workspace, Mapped(table, _rounded, table.shape[1], np.dtype(np.float32)))
    return Embedded(method, spaces, fitted.steps, choice.scores, sentence)


def _rounded(block: Array) -> Array:
    """To 16 significant bits. A local method's solver is less exact than that, and a byte of zeros takes no space."""
    return ((as_points(block).view(np.uint32) + 0x80) & 0xFFFFFF00).view(np.float32)
