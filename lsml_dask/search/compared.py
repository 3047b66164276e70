"""The spaces that an evaluation compares: before learning, smoothed alone, after learning, and another generation."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import numpy as np

from lsml_dask.arrays import Array, Table
from lsml_dask.compute.scratch import Scratch
from lsml_dask.compute.workspace import Progress, Workspace
from lsml_dask.errors import InputError
from lsml_dask.feedback.feedback import Feedback
from lsml_dask.index.stored import StoredIndex
from lsml_dask.index.taught import taught_feedback
from lsml_dask.methods.chains import Learner, fit_chain
from lsml_dask.neighbors.space import Space
from lsml_dask.search.counterparts import counterparts
from lsml_dask.storage.disk import Disk
from lsml_dask.storage.generations import Generation

BEFORE = "before"
SMOOTHED = "smoothed"
AFTER = "after"
AGAINST = "against"


@dataclass(frozen=True)
class Ordered:
    """The vectors of a space, in the order in which they are stored."""

    vectors: Table
    rows: Array  # of each vector, in the generation that is evaluated; -1 for an item that it lacks

    def positions(self, rows: Array) -> Array:
        """Find the vectors of these items."""
        order = np.argsort(self.rows)
        return order[np.searchsorted(self.rows, rows, sorter=order)]

    def of_each(self, by_row: Array, missing: int) -> Array:
        """Put a value for each row into the order of the vectors."""
        return np.where(self.rows >= 0, by_row[self.rows], missing).astype(by_row.dtype)


@dataclass(frozen=True)
class Compared:
    generation: Generation
    against: Generation | None
    spaces: dict[str, Ordered]
    is_shared: Array  # by row: whether every space has the item
    is_taught: Array  # by row: whether any space was taught something about it


@contextmanager
def compared(
    generation: Generation, against: Generation | None = None, progress: Progress | None = None
) -> Iterator[Compared]:
    """Open the spaces. The control is computed here, in a temporary folder, since the store may be read-only."""
    count = generation.manifest.items
    is_shared = np.ones(count, bool)
    is_taught = np.isin(np.arange(count), taught_feedback(generation).taught)
    before = _stored(generation, 0)
    spaces = {BEFORE: before, AFTER: _stored(generation, len(generation.manifest.steps))}
    if against:
        our_rows = counterparts(against, generation)
        theirs = _stored(against, len(against.manifest.steps))
        spaces[AGAINST] = Ordered(theirs.vectors, our_rows[theirs.rows])
        is_shared = np.isin(np.arange(count), our_rows)
        is_taught |= np.isin(np.arange(count), our_rows[taught_feedback(against).taught])
    with tempfile.TemporaryDirectory(prefix="lsml-") as folder:
        workspace = Workspace(scratch=Scratch(Disk(folder), "control"), progress=progress)
        with suppress(InputError):  # features that are too wide for LSML have no control, as no run could smooth them
            spaces[SMOOTHED] = Ordered(_smoothed(workspace, before.vectors), before.rows)
        in_order = {name: spaces[name] for name in (BEFORE, SMOOTHED, AGAINST, AFTER) if name in spaces}
        yield Compared(generation, against, in_order, is_shared, is_taught)


def _stored(generation: Generation, number: int) -> Ordered:
    space = StoredIndex(generation, number, cached=False)
    return Ordered(space.index.vectors, space.rows[:])


def _smoothed(workspace: Workspace, features: Table) -> Table:
    """Run LSML with no feedback at all. What is left of it is its smoothing over the neighbour graph."""
    space = Space(workspace, workspace.share(features))
    return fit_chain(space, Feedback.of(), [Learner.of("lsml", {})]).spaces[-1].table
