"""Rows by slice or by number, from storage that is read a chunk at a time."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from typing import Any

import numpy as np

from lsml_dask.arrays import Array, Rows, groups


class Chunked:
    """A table kept in chunks, of which a subclass can read one."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    starts: Sequence[int]  # the first row of each chunk

    def read(self, chunk: int, rows: Rows) -> Array:
        """Rows of one chunk, numbered from its start."""
        raise NotImplementedError

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: Rows, /) -> Array:
        starts = self.starts
        if isinstance(rows, slice):
            start, stop, _ = rows.indices(self.shape[0])
            if start >= stop:
                return np.empty((0, *self.shape[1:]), self.dtype)
            chunks = range(bisect_right(starts, start) - 1, bisect_left(starts, stop))
            cuts = [start, *(starts[chunk] for chunk in chunks[1:]), stop]
            pieces = [
                self.read(chunk, slice(low - starts[chunk], high - starts[chunk]))
                for chunk, low, high in zip(chunks, cuts, cuts[1:], strict=False)
            ]
            return pieces[0] if len(pieces) == 1 else np.concatenate(pieces)
        flat = rows.ravel()
        out = np.empty((len(flat), *self.shape[1:]), self.dtype)
        numbers = flat // starts.step if isinstance(starts, range) else np.searchsorted(starts, flat, "right") - 1
        for chunk, where in groups(numbers):
            out[where] = self.read(chunk, flat[where] - starts[chunk])
        return out.reshape(*rows.shape, *self.shape[1:])
