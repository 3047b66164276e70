"""An index of some of another's vectors, so that a filter is applied before the search and not after."""

from itertools import pairwise

import numpy as np

from lsml_dask.arrays import Array, Rows, Table
from lsml_dask.neighbors.index import CellIndex
from lsml_dask.neighbors.nearest import as_points
from lsml_dask.storage.cache import ChunkCache
from lsml_dask.storage.chunked import Chunked

_MORE_PROBES = 3  # joined cells are looser, and a query that lies outside them all tells them apart less well
_MIN_PROBES = 24
_EXACT_ROWS = 4096


class _Chosen(Chunked):
    """Rows of a table, gathered a chunk at a time when first read."""

    def __init__(self, table: Table, rows: Array, bounds: list[int]) -> None:
        self.shape, self.dtype, self.starts = (len(rows), table.shape[1]), table.dtype, bounds[:-1]
        self.remote, chunks = getattr(table, "remote", False), list(pairwise(bounds))
        size = len(rows) // max(len(chunks), 1) * table.shape[1] * table.dtype.itemsize
        self._chunk = ChunkCache(lambda number: table[rows[slice(*chunks[number])]], size)

    def read(self, chunk: int, rows: Rows) -> Array:
        return self._chunk(chunk)[rows]


def subset(index: CellIndex, positions: Array) -> CellIndex:
    """`positions` are sorted. Nearby cells are adjacent, so runs of them that are left nearly empty are joined."""
    probes, count = max(_MORE_PROBES * index.probes, _MIN_PROBES), len(positions)
    size = len(index) / (len(index.starts) - 1)
    if index.centroids is None or count < 2 * probes * size:
        return CellIndex.exact(_Chosen(index.vectors, positions, [*range(0, count, _EXACT_ROWS), count]))
    starts = np.searchsorted(positions, index.starts)
    cells = np.flatnonzero(sizes := np.diff(starts))
    # Joining never reaches across cells that were emptied whole, which may be a whole region.
    is_first = (np.diff(starts[cells] // (size / 2), prepend=-1) > 0) | (np.diff(cells, prepend=0) > size)
    firsts, weights = np.flatnonzero(is_first), sizes[cells, None].astype(np.float32)
    centres = np.add.reduceat(index.centroids.vectors[:][cells] * weights, firsts) / np.add.reduceat(weights, firsts)
    bounds = np.append(starts[cells[firsts]], count)
    vectors = _Chosen(index.vectors, positions, bounds.tolist())
    return CellIndex(vectors, bounds, CellIndex.exact(as_points(centres)), probes)
