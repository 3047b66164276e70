"""An index of some of another's vectors, so that a filter is applied before the search and not after."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from lsml_dask.arrays import Array, Rows, Table, block_rows, groups, spans
from lsml_dask.neighbors.index import CellIndex
from lsml_dask.neighbors.nearest import as_points
from lsml_dask.storage.cache import ChunkCache
from lsml_dask.storage.chunked import Chunked

_MORE_PROBES = 4
_MIN_PROBES = 28
# A query from outside finds many cells about equally near. It scans those within this ratio of squared distances,
_NEARLY = 1.8
_FAR_PROBES = 5  # up to so many times the usual number.
_EXACT_ROWS = 4096


class _Chosen(Chunked):
    """Rows of a table, gathered a chunk at a time when first read."""

    def __init__(self, table: Table, rows: Array, bounds: list[int]) -> None:
        self.shape = (len(rows), table.shape[1])
        self.dtype = table.dtype
        self.starts = bounds[:-1]
        self.remote = getattr(table, "remote", False)
        chunks = list(pairwise(bounds))
        size = len(rows) // max(len(chunks), 1) * table.shape[1] * table.dtype.itemsize
        self._chunk = ChunkCache(lambda number: table[rows[slice(*chunks[number])]], size)

    def read(self, chunk: int, rows: Rows) -> Array:
        return self._chunk(chunk)[rows]


@dataclass(frozen=True, kw_only=True)
class _Joined(CellIndex):
    """A cell is a run of the whole index's cells, and is as near as the nearest of their centres."""

    centres: Array  # as columns, less `origin`
    norms: Array
    origin: Array
    firsts: Array  # where each cell's centres start

    def _probed(self, queries: Array, probes: int) -> Iterator[tuple[int, Array]]:
        for span in spans(len(queries), block_rows(len(self.norms) // 2)):
            centred = queries[span] - self.origin
            distances = np.minimum.reduceat(self.norms - 2 * centred @ self.centres, self.firsts, axis=1)
            distances += np.einsum("id,id->i", centred, centred)[:, None]
            limits = np.sort(distances)[:, [0, probes - 1, min(_FAR_PROBES * probes, len(self.firsts)) - 1]]
            which, cells = np.nonzero(distances <= (_NEARLY * limits[:, :1]).clip(limits[:, 1:2], limits[:, 2:]))
            yield from ((cell, span.start + which[at]) for cell, at in groups(cells))


def subset(index: CellIndex, positions: Array) -> CellIndex:
    """Index the vectors at these sorted positions. Runs of nearby cells that are left nearly empty are joined."""
    probes = max(_MORE_PROBES * index.probes, _MIN_PROBES)
    count = len(positions)
    size = len(index) / (len(index.starts) - 1)
    if index.centroids is None or count < _FAR_PROBES * probes * size:
        return CellIndex.exact(_Chosen(index.vectors, positions, [*range(0, count, _EXACT_ROWS), count]))
    starts = np.searchsorted(positions, index.starts)
    cells = np.flatnonzero(np.diff(starts))
    firsts = np.flatnonzero(np.diff(starts[cells] // size, prepend=-1))
    bounds = np.append(starts[cells[firsts]], count)
    centres = as_points(index.centroids.vectors[:][cells])
    centres -= (origin := centres.mean(axis=0))
    vectors = _Chosen(index.vectors, positions, bounds.tolist())
    norms = np.einsum("id,id->i", centres, centres)
    return _Joined(
        vectors, bounds, index.centroids, probes, centres=centres.T.copy(), norms=norms, origin=origin, firsts=firsts
    )
