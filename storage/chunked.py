"""Rows by slice or by number, from storage that is read a chunk at a time."""

from typing import Any

import numpy as np

from lsml_dask.arrays import Array, Rows, groups
from lsml_dask.storage.overlap import overlapped


class Chunked:
    """A table kept in chunks of `chunk_rows`, of which a subclass can read one."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    chunk_rows: int
    remote = False  # if so, the chunks of one request are read at once

    def read(self, chunk: int, rows: Rows) -> Array:
        """Rows of one chunk, numbered from its start."""
        raise NotImplementedError

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: Rows, /) -> Array:
        size = self.chunk_rows
        if isinstance(rows, slice):
            start, stop, _ = rows.indices(self.shape[0])
            if start >= stop:
                return np.empty((0, *self.shape[1:]), self.dtype)
            pieces = overlapped(
                lambda chunk: self.read(chunk, slice(max(start - chunk * size, 0), min(stop - chunk * size, size))),
                range(start // size, (stop - 1) // size + 1),
                self.remote,
            )
            return pieces[0] if len(pieces) == 1 else np.concatenate(pieces)
        flat = rows.ravel()
        out = np.empty((len(flat), *self.shape[1:]), self.dtype)

        def fill(group: tuple[int, Array]) -> None:
            chunk, where = group
            out[where] = self.read(chunk, flat[where] - chunk * size)

        overlapped(fill, groups(flat // size), self.remote)
        return out.reshape(*rows.shape, *self.shape[1:])
