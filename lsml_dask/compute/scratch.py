"""Tables that live only as long as a run: raw rows, a file to a part, read by byte range.

A task needs a few scattered rows from many other parts. Ranges fetch just those, where a zarr chunk is read whole.
"""

import math
import uuid
from dataclasses import dataclass
from typing import Any

import numpy as np

from lsml_dask.arrays import Array, Rows
from lsml_dask.storage.chunked import Chunked
from lsml_dask.storage.files import Files
from lsml_dask.storage.locations import is_url
from lsml_dask.storage.sealed import damaged

_GAP_BYTES = 8 << 10  # reading through a gap this small is cheaper than another request


@dataclass
class ScratchTable(Chunked):
    files: Files
    path: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    chunk_rows: int

    def __post_init__(self) -> None:
        self.remote = is_url(self.files.url)

    def __setitem__(self, rows: slice, block: Array, /) -> None:
        start, stop, _ = rows.indices(self.shape[0])
        if start % self.chunk_rows or (stop % self.chunk_rows and stop != self.shape[0]):
            raise ValueError(f"Rows {start}:{stop} are not whole parts of {self.chunk_rows}")
        for offset in range(0, stop - start, self.chunk_rows):
            part = np.ascontiguousarray(block[offset : offset + self.chunk_rows], self.dtype)
            key = f"{self.path}/{(start + offset) // self.chunk_rows}"
            self.files.write(key, part.reshape(-1).view(np.uint8).data, durable=False)

    def read(self, chunk: int, rows: Rows) -> Array:
        if isinstance(rows, slice):
            return self._runs(chunk, np.array([rows.start]), np.array([rows.stop]))
        wanted = np.unique(rows).astype(np.int64)
        breaks = np.flatnonzero(np.diff(wanted) * self._row_bytes > _GAP_BYTES + self._row_bytes)
        starts, stops = wanted[np.append(0, breaks + 1)], wanted[np.append(breaks, -1)] + 1
        run = np.searchsorted(starts, rows, "right") - 1
        return self._runs(chunk, starts, stops)[rows + (np.cumsum(stops - starts) - stops)[run]]

    @property
    def _row_bytes(self) -> int:
        return math.prod(self.shape[1:]) * self.dtype.itemsize

    def _runs(self, chunk: int, starts: Array, stops: Array) -> Array:
        size, count, key = self._row_bytes, int((stops - starts).sum()), f"{self.path}/{chunk}"
        data = self.files.read_ranges(key, (starts * size).tolist(), (stops * size).tolist()) if size else b""
        if len(data) != count * size:
            raise damaged(self.files, key, "is cut short")
        return np.frombuffer(data, self.dtype).reshape(count, *self.shape[1:])


@dataclass(frozen=True)
class Scratch:
    files: Files
    path: str

    def table(self, shape: tuple[int, ...], dtype: np.dtype[Any], part_rows: int) -> ScratchTable:
        return ScratchTable(self.files, f"{self.path}/{uuid.uuid4().hex[:12]}", shape, dtype, part_rows)
