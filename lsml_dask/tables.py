"""Tables: rows that can be read by slice or by number, wherever they live. A NumPy array is one."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from lsml_dask.errors import InputError

Array = NDArray[Any]
Rows = slice | Array

BLOCK_BYTES = 16 << 20
MAX_MAGNITUDE = 1e15  # squared distances must fit float32


class Table(Protocol):
    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype[Any]: ...

    def __getitem__(self, rows: Rows, /) -> Array: ...


class WritableTable(Table, Protocol):
    def __setitem__(self, part: slice, block: Array, /) -> None: ...


def spans(stop: int, size: int, start: int = 0) -> list[slice]:
    """Consecutive slices of `size` rows."""
    return [slice(first, min(first + size, stop)) for first in range(start, stop, size)]


def block_rows(width: int) -> int:
    """How many rows of this width make a block that is cheap to hold, even in float64."""
    return max(1, BLOCK_BYTES // (8 * max(width, 1)))


def blocks(table: Table, part: slice) -> Iterator[Array]:
    for span in spans(part.stop, block_rows(table.shape[1]), part.start):
        yield table[span]


def row_numbers(rows: Rows, length: int) -> Array:
    return np.arange(*rows.indices(length)) if isinstance(rows, slice) else np.asarray(rows)


def stable_order(keys: Array) -> Array:
    """The stable argsort of keys from 0 up. NumPy sorts narrow integers by radix, several times faster."""
    return np.argsort(keys.astype(np.min_scalar_type(keys.max(initial=0))), kind="stable")


def groups(keys: Array) -> Iterator[tuple[int, Array]]:
    """Each distinct key, from 0 up, with the positions that hold it."""
    order = stable_order(keys)
    ordered = keys[order]
    bounds = [0, *(np.flatnonzero(ordered[1:] != ordered[:-1]) + 1).tolist(), len(keys)] if len(keys) else [0]
    for start, stop in pairwise(bounds):
        yield int(ordered[start]), order[start:stop]


def inverse(order: Array) -> Array:
    """Where each row stands in a permutation."""
    position = np.empty(len(order), np.int32)
    position[order] = np.arange(len(order), dtype=np.int32)
    return position


def sample_rows(length: int, count: int, seed: int) -> Array:
    return np.sort(np.random.default_rng(seed).choice(length, min(count, length), replace=False))


def check_finite(block: Array, name: str, rows: Array | None = None) -> None:
    """Refuse NaN, infinity and absurd magnitudes, naming the first such row. `rows` numbers those of the block."""
    if block.size and not max(-float(block.min()), float(block.max())) <= MAX_MAGNITUDE:
        at = np.argwhere(~(np.abs(block.astype(np.float64)) <= MAX_MAGNITUDE))[0]
        raise InputError(
            f"{name}: row {at[0] if rows is None else rows[at[0]]} holds {block[tuple(at)]}. Remove or mend the rows "
            f"with NaN, infinity or a value beyond ±{MAX_MAGNITUDE:g}."
        )


class Chunked:
    """A table kept in chunks of `chunk_rows`, of which a subclass can read one."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    chunk_rows: int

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
            pieces = [
                self.read(chunk, slice(max(start - chunk * size, 0), min(stop - chunk * size, size)))
                for chunk in range(start // size, (stop - 1) // size + 1)
            ]
            return pieces[0] if len(pieces) == 1 else np.concatenate(pieces)
        flat = rows.ravel()
        out = np.empty((len(flat), *self.shape[1:]), self.dtype)
        for chunk, where in groups(flat // size):
            out[where] = self.read(chunk, flat[where] - chunk * size)
        return out.reshape(*rows.shape, *self.shape[1:])


@dataclass(frozen=True)
class Columns:
    """Tables side by side, so that one task can take a few columns of every row."""

    tables: Sequence[WritableTable]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.tables[0].shape[0], sum(table.shape[1] for table in self.tables)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.tables[0].dtype

    def __getitem__(self, rows: Rows, /) -> Array:
        return np.concatenate([table[rows] for table in self.tables], axis=-1)

    def __setitem__(self, part: slice, block: Array, /) -> None:
        start = 0
        for table in self.tables:
            table[part] = block[:, start : start + table.shape[1]]
            start += table.shape[1]


@dataclass(frozen=True)
class Mapped:
    """A function of another table's rows, computed when read."""

    table: Table
    function: Callable[[Array], Array]
    width: int

    @property
    def shape(self) -> tuple[int, ...]:
        return self.table.shape[0], self.width

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(np.float64)

    def __getitem__(self, rows: Rows, /) -> Array:
        numbers = row_numbers(rows, self.shape[0])
        out = np.empty((len(numbers), self.width), self.dtype)
        for span in spans(len(numbers), block_rows(max(self.width, self.table.shape[1]))):
            out[span] = self.function(self.table[numbers[span]])
        return out
