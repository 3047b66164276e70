"""The layers of a search index as one table, sorted by cell, so that a search need know nothing of deltas."""

from collections.abc import Callable, Sequence

import numpy as np

from lsml_dask.arrays import Array, Rows, Table
from lsml_dask.storage.cache import ChunkCache
from lsml_dask.storage.chunked import Chunked
from lsml_dask.storage.folders import row_bytes

_MOST_CHUNK_ROWS = 4096


class Interleaving:
    """Each cell holds what is left of it in the base, and then what is left of it in each delta.

    A search reads whole cells, so each is a chunk, unless it is huge.
    """

    def __init__(self, starts: Sequence[Array], gone: Sequence[Array]) -> None:
        """For each layer: where its cells start, and the sorted positions that are gone."""
        left = np.array([cuts - np.searchsorted(dead, cuts) for cuts, dead in zip(starts, gone, strict=True)])
        self.starts = left.sum(axis=0)
        self._gone = gone
        self.bounds = np.union1d(self.starts, np.arange(0, self.starts[-1], _MOST_CHUNK_ROWS))  # of the chunks
        cells = np.searchsorted(self.starts, self.bounds, "right") - 1
        sizes = np.diff(left, append=left[:, -1:])[:, cells]
        ahead = sizes.cumsum(axis=0) - sizes
        live = left[:, cells] + np.clip(self.bounds - self.starts[cells] - ahead, 0, sizes)
        dead = [np.searchsorted(gaps - np.arange(len(gaps)), count) for gaps, count in zip(gone, live, strict=True)]
        self._before = np.stack([live + dead, dead], axis=2)  # of each layer and bound: positions, and those gone

    def chunk(self, number: int, tables: Sequence[Table]) -> Array:
        pieces = []
        spans = self._before[:, number : number + 2].tolist()
        for table, gone, ((start, first), (stop, last)) in zip(tables, self._gone, spans, strict=True):
            if start < stop:
                piece = table[start:stop]
                pieces.append(np.delete(piece, gone[first:last] - start, axis=0) if first < last else piece)
        return np.concatenate(pieces)


class Merged(Chunked):
    def __init__(
        self, interleaving: Interleaving, tables: Sequence[Table], finish: Callable[[Array], Array], cached: bool
    ) -> None:
        length = int(interleaving.bounds[-1])
        self.starts = interleaving.bounds[:-1]
        self.shape = (length, *tables[0].shape[1:])
        self.dtype = tables[0].dtype
        self.remote = getattr(tables[0], "remote", False)

        def load(chunk: int) -> Array:
            return finish(interleaving.chunk(chunk, tables))

        mean_bytes = length * row_bytes(self.shape, self.dtype) // max(len(self.starts), 1)
        self._chunk = ChunkCache(load, mean_bytes) if cached else load

    def read(self, chunk: int, rows: Rows) -> Array:
        return self._chunk(chunk)[rows]
