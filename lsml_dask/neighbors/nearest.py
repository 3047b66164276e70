"""The k nearest rows of a table, scanned a block at a time."""

from dataclasses import dataclass
from itertools import count
from typing import Self

import numpy as np

from lsml_dask.arrays import Array, Table, spans
from lsml_dask.compute.kernels import is_compiler_loaded
from lsml_dask.compute.tables import read_runs
from lsml_dask.neighbors.screening import offer

_BLOCK_ROWS = 4096
_LONG_LIST = 1024  # the kernels keep their lists by insertion, which is slower than one sort for so many
_PLAIN_SCANS = 100  # loading the kernels takes as long as some hundreds of scans without them
_scans = count()


@dataclass(frozen=True)
class Neighbors:
    """For each query, rows and squared distances, nearest first. A place not yet filled holds -1 and infinity."""

    rows: Array
    distances: Array

    @classmethod
    def none(cls, queries: int, k: int) -> Self:
        return cls(np.full((queries, k), -1, np.int32), np.full((queries, k), np.inf, np.float32))

    def without(self, query_rows: Array) -> "Neighbors":
        """Drop each query's own row; or its last neighbour, where copies crowded it out."""
        drop = self.rows == query_rows[:, None]
        drop[~drop.any(axis=1), -1] = True
        shape = len(query_rows), self.rows.shape[1] - 1
        return Neighbors(self.rows[~drop].reshape(shape), self.distances[~drop].reshape(shape))

    def merged(self, other: "Neighbors") -> "Neighbors":
        rows = np.hstack([self.rows, other.rows])
        distances = np.hstack([self.distances, other.distances])
        best = np.argsort(distances, axis=1, kind="stable")[:, : self.rows.shape[1]]
        return Neighbors(np.take_along_axis(rows, best, 1), np.take_along_axis(distances, best, 1))


def as_points(block: Array) -> Array:
    return np.ascontiguousarray(block, np.float32)


def exact_nearest(queries: Array, table: Table, k: int) -> Neighbors:
    found = Neighbors.none(len(queries), k)
    scan(as_points(queries), table, [(slice(0, table.shape[0]), np.arange(len(queries)))], found)
    return found


def scan(queries: Array, table: Table, offers: list[tuple[slice, Array]], found: Neighbors) -> None:
    """Offer each run of rows to the queries chosen for it. Of rows at one distance, the first offered stays."""
    if not found.rows.size:
        return
    if any(run.stop - run.start > _BLOCK_ROWS for run, _ in offers):
        offers = [(span, which) for run, which in offers for span in spans(run.stop, _BLOCK_ROWS, run.start)]
    is_cold = not is_compiler_loaded() and next(_scans) < _PLAIN_SCANS
    if len(queries) == 1 and (is_cold or found.rows.shape[1] >= _LONG_LIST):
        _scan_plainly(queries[0], table, [span for span, _ in offers], found)
        return
    for (span, which), rows in zip(offers, read_runs(table, [span for span, _ in offers]), strict=True):
        offer(queries, which, as_points(rows), span.start, found.rows, found.distances)


def _scan_plainly(query: Array, table: Table, runs: list[slice], found: Neighbors) -> None:
    """Scan for one query in NumPy alone, with the very same result as the kernels."""
    differences = (as_points(block) - query for block in read_runs(table, runs))
    measured = (np.einsum("id,id->i", gap, gap, dtype=np.float64).astype(np.float32) for gap in differences)
    distances = np.concatenate([found.distances[0], *measured])
    rows = np.concatenate([found.rows[0], *(np.arange(run.start, run.stop) for run in runs)])
    best = np.argsort(distances, kind="stable")[: found.rows.shape[1]]
    found.rows[0] = rows[best]
    found.distances[0] = distances[best]
