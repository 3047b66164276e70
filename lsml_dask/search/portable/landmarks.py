"""Choose the items that a file keeps to place queries by, and measure what leaving the others out costs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from lsml_dask.arrays import MAX_MAGNITUDE, Array, Table, block_rows, sample_rows, spans
from lsml_dask.features.steps import FittedRows, Step
from lsml_dask.index.stored import StoredIndex
from lsml_dask.methods.interpolation import Interpolation
from lsml_dask.neighbors.index import CellIndex
from lsml_dask.neighbors.nearest import Neighbors, as_points

LANDMARK_VALUES = 6_000_000  # a query reads so many: 100,000 landmarks of 60 axes
LEAST_LANDMARKS = 10_000
_TRIED = 500
_FIRST = 10
_DEEP = 100


def most_landmarks(width: int) -> int:
    return max(LEAST_LANDMARKS, LANDMARK_VALUES // width)


@dataclass(frozen=True)
class Thinned:
    """A step that places queries by some of the items that it was fitted on, all of which it holds in memory."""

    step: Interpolation
    left_out: Array  # the positions of the items that there was no room for


def thinned(step: Interpolation, most: int) -> Thinned:
    """Keep at most so many of a step's items, and none that was forgotten."""
    fitted = step.fitted
    index = fitted.inputs
    blocks = spans(len(index), block_rows(index.vectors.shape[1]))
    is_blank = np.concatenate([(index.vectors[span] >= MAX_MAGNITUDE / 2).all(axis=1) for span in blocks])
    present = np.flatnonzero(~is_blank)
    # Positions are sorted by cell, so even strides give every part of the space its share.
    chosen = present[np.linspace(0, len(present) - 1, min(most, len(present))).round().astype(int)]
    vectors = _taken(index.vectors, chosen)
    if len(chosen) == len(present):
        inputs = CellIndex(vectors, np.searchsorted(chosen, index.starts), index.centroids, index.probes)
    else:
        inputs = CellIndex.exact(vectors)
    outputs = _taken(fitted.outputs, fitted.rows[chosen])
    landmarks = FittedRows(inputs, np.arange(len(chosen)), outputs)
    return Thinned(replace(step, fitted=landmarks), np.setdiff1d(present, chosen, assume_unique=True))


def _taken(table: Table, rows: Array) -> Array:
    """Read rows from all over a table, one block of the table at a time."""
    taken = np.empty((len(rows), table.shape[1]), np.float32)
    for span in spans(table.shape[0], block_rows(table.shape[1])):
        inside = (span.start <= rows) & (rows < span.stop)
        taken[inside] = table[span][rows[inside] - span.start]
    return taken


class Cost(NamedTuple):
    """How the first ten results of a query through the file compare with those through the store."""

    same: float  # the share that is among the store's first ten
    near: float  # and among its first hundred


class _WithoutItself(CellIndex):
    """Searches for an indexed item as if it were not indexed."""

    def nearest(self, queries: Array, k: int, probes: int | None = None) -> Neighbors:
        found = CellIndex(self.vectors, self.starts, self.centroids, self.probes).nearest(queries, k + 1, probes)
        return Neighbors(found.rows[:, 1:], found.distances[:, 1:])


def cost(whole: Sequence[Step], bounded: Sequence[Step], left_out: Array, learned: StoredIndex) -> Cost:
    """Place some items that are no landmarks as outside queries, by both chains. Each starts at a thinned step."""
    first = whole[0]
    assert isinstance(first, Interpolation)
    index = first.fitted.inputs
    tried = left_out[sample_rows(len(left_out), _TRIED, 0)]
    points = index.vectors[tried]
    rows = first.fitted.rows[tried]
    others = _WithoutItself(index.vectors, index.starts, index.centroids, index.probes)

    def results(steps: Sequence[Step], count: int) -> Array:
        placed = points
        for step in steps:
            placed = as_points(step.apply(placed))
        found = learned.index.nearest(placed, count + 1)
        return Neighbors(learned.rows[found.rows], found.distances).without(rows).rows

    expected = results([replace(first, fitted=replace(first.fitted, inputs=others)), *whole[1:]], _DEEP)
    matches = results(bounded, _FIRST)[:, :, None] == expected[:, None, :]
    return Cost(float(matches[:, :, :_FIRST].any(axis=2).mean()), float(matches.any(axis=2).mean()))
