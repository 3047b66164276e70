"""Tables that live only as long as a run: raw rows, a file to a part, read by byte range.

A task needs a few scattered rows from many other parts. Ranges fetch just those, where a zarr chunk is read whole.
"""

import math
import uuid
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from lsml_dask.arrays import Array, Rows, Table
from lsml_dask.storage.chunked import Chunked
from lsml_dask.storage.files import Files
from lsml_dask.storage.locations import is_url
from lsml_dask.storage.sealed import damaged

_FOLDER = "tables-"
_LITTER_FILES = 32
_GAP_BYTES = 512  # reading through a gap this small is cheaper than another read


@dataclass
class ScratchTable(Chunked):
    files: Files
    path: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    starts: Sequence[int]

    def __post_init__(self) -> None:
        self.remote = is_url(self.files.url)

    def __setitem__(self, rows: slice, block: Array, /) -> None:
        start, stop, _ = rows.indices(self.shape[0])
        bounds = [*self.starts, self.shape[0]]
        first = bisect_left(bounds, start)
        last = bisect_left(bounds, stop)
        if (bounds[first], bounds[last]) != (start, stop):
            raise ValueError(f"Rows {start}:{stop} are not whole parts")
        for number in range(first, last):
            part = np.ascontiguousarray(block[bounds[number] - start : bounds[number + 1] - start], self.dtype)
            self.files.write(f"{self.path}.{number}", part.reshape(-1).view(np.uint8).data, durable=False)

    def read(self, chunk: int, rows: Rows) -> Array:
        if isinstance(rows, slice):
            return self._runs(chunk, np.array([rows.start]), np.array([rows.stop]))
        is_wanted = np.zeros(rows.max() + 1, bool)
        is_wanted[rows] = True
        wanted = np.flatnonzero(is_wanted)
        breaks = np.flatnonzero(np.diff(wanted) * self._row_bytes > _GAP_BYTES + self._row_bytes)
        starts = wanted[np.append(0, breaks + 1)]
        stops = wanted[np.append(breaks, -1)] + 1
        run = np.searchsorted(starts, rows, "right") - 1
        return self._runs(chunk, starts, stops)[rows + (np.cumsum(stops - starts) - stops)[run]]

    @property
    def _row_bytes(self) -> int:
        return math.prod(self.shape[1:]) * self.dtype.itemsize

    def _runs(self, chunk: int, starts: Array, stops: Array) -> Array:
        size = self._row_bytes
        count = int((stops - starts).sum())
        key = f"{self.path}.{chunk}"
        data = self.files.read_ranges(key, (starts * size).tolist(), (stops * size).tolist()) if size else b""
        if len(data) != count * size:
            raise damaged(self.files, key, "is cut short")
        return np.frombuffer(data, self.dtype).reshape(count, *self.shape[1:])


@dataclass(frozen=True)
class Litter:
    """Files that nothing needs. A fault in deleting them is passed over, as a run's folder is removed in any case."""

    files: Files
    keys: list[str]

    def discard(self) -> None:
        with suppress(OSError):
            self.files.remove(self.keys)


@dataclass(frozen=True)
class Scratch:
    """A folder for tables. Tasks also leave arrays here, if only they can tell how long those are."""

    files: Files
    path: str

    def folder(self) -> "Scratch":
        return Scratch(self.files, f"{self.path}/{_FOLDER}{_name()}")

    def folders(self) -> list[str]:
        return [f"{self.path}/{name}" for name in self.files.children(self.path) if name.startswith(_FOLDER)]

    def litter(self, folders: Iterable[str], shares: int | None = None) -> list[Litter]:
        """Deal the folders' files out evenly, since on a disk deleting takes time by the byte."""
        keys = []
        with suppress(OSError):
            for folder in folders:
                keys += [f"{folder}/{name}" for name in self.files.children(folder)]
        shares = shares or math.ceil(len(keys) / _LITTER_FILES)
        return [Litter(self.files, keys[share::shares]) for share in range(shares)]

    def table(self, shape: tuple[int, ...], dtype: np.dtype[Any], parts: Sequence[slice]) -> ScratchTable:
        starts = [part.start for part in parts if part.stop > part.start]
        even = range(0, shape[0], starts[1]) if len(starts) > 1 else ()  # which costs nothing to send with a task
        return ScratchTable(self.files, f"{self.path}/{_name()}", shape, dtype, even if _same(even, starts) else starts)

    def put(self, array: Array) -> Table:
        table = self.table(array.shape, array.dtype, [slice(0, len(array))])
        table[:] = array
        return table


def _same(one: Sequence[int], other: list[int]) -> bool:
    return len(one) == len(other) and list(one) == other


def _name() -> str:
    return uuid.uuid4().hex[:12]
