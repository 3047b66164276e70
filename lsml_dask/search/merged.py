"""The layers of a search index as one table, sorted by cell, so that a search need know nothing of deltas."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from lsml_dask.arrays import Array, Rows, Table
from lsml_dask.storage.cache import ChunkCache
from lsml_dask.storage.chunked import Chunked
from lsml_dask.storage.folders import row_bytes

_CHUNK_ROWS = 512


class _Layer(NamedTuple):
    starts: Array  # of each cell, counting only what is not gone
    gaps: Array  # for each vector that is gone, how many that are not come before it


class Interleaving:
    """Each cell holds what is left of it in the base, and then what is left of it in each delta."""

    def __init__(self, starts: Sequence[Array], gone: Sequence[Array]) -> None:
        """For each layer: where its cells start, and the sorted positions that are gone."""
        self._layers = [
            _Layer(own - np.searchsorted(left, own), left - np.arange(len(left)))
            for own, left in zip(starts, gone, strict=True)
        ]
        self.starts = np.sum([layer.starts for layer in self._layers], axis=0)

    def locate(self, positions: Array) -> Iterator[tuple[Array, Array]]:
        """For each layer: which of the positions lie in it, and where."""
        cells = np.searchsorted(self.starts, positions, "right") - 1
        offsets = positions - self.starts[cells]
        for layer in self._layers:
            first = layer.starts[cells]
            count = layer.starts[cells + 1] - first
            here = np.flatnonzero((offsets >= 0) & (offsets < count))
            left = first[here] + offsets[here]
            yield here, left + np.searchsorted(layer.gaps, left, "right")
            offsets = offsets - count


class Merged(Chunked):
    def __init__(
        self, interleaving: Interleaving, tables: Sequence[Table], finish: Callable[[Array], Array], cached: bool
    ) -> None:
        length = int(interleaving.starts[-1])
        self.shape, self.dtype = (length, *tables[0].shape[1:]), tables[0].dtype
        self.starts, self.remote = range(0, length, _CHUNK_ROWS), getattr(tables[0], "remote", False)

        def load(chunk: int) -> Array:
            positions = np.arange(chunk * _CHUNK_ROWS, min((chunk + 1) * _CHUNK_ROWS, length))
            block = np.empty((len(positions), *tables[0].shape[1:]), tables[0].dtype)
            for table, (here, own) in zip(tables, interleaving.locate(positions), strict=True):
                if len(own):  # they are in order, and nearly a run
                    block[here] = table[own[0] : own[-1] + 1][own - own[0]]
            return finish(block)

        self._chunk = ChunkCache(load, _CHUNK_ROWS * row_bytes(self.shape, self.dtype)) if cached else load

    def read(self, chunk: int, rows: Rows) -> Array:
        return self._chunk(chunk)[rows]
