"""Rows by slice or by number, from storage that is read a chunk at a time."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from lsml_dask.arrays import Array, Rows, groups
from lsml_dask.storage.overlap import overlapped

_MANY_CHUNKS = 32


class Chunked:
    """A table kept in chunks, of which a subclass can read one."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    starts: Sequence[int] | Array  # the first row of each chunk
    remote = False  # if so, the chunks of one request are read at once
    packed = False  # if so, they are when they are many, since unpacking leaves Python's lock free

    def read(self, chunk: int, rows: Rows) -> Array:
        """Return rows of one chunk, numbered from its start."""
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
            if len(chunks) == 1:
                return self.read(chunks[0], slice(start - starts[chunks[0]], stop - starts[chunks[0]]))
            cuts = pairwise([start, *(starts[chunk] for chunk in chunks[1:]), stop])
            pieces = [
                (chunk, slice(first - starts[chunk], last - starts[chunk]))
                for chunk, (first, last) in zip(chunks, cuts, strict=True)
            ]
            return np.concatenate(overlapped(lambda piece: self.read(*piece), pieces, self.remote))
        flat = rows.ravel()
        out = np.empty((len(flat), *self.shape[1:]), self.dtype)
        numbers = flat // starts.step if isinstance(starts, range) else np.searchsorted(starts, flat, "right") - 1

        def fill(group: tuple[int, Array]) -> None:
            chunk, where = group
            out[where] = self.read(chunk, flat[where] - starts[chunk])

        needed = list(groups(numbers))
        overlapped(fill, needed, self.remote or (self.packed and len(needed) >= _MANY_CHUNKS))
        return out.reshape(*rows.shape, *self.shape[1:])
