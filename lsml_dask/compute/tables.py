"""Tables that are made from other tables as they are read."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from lsml_dask.arrays import Array, Rows, Table, as_slice, block_rows, groups, row_numbers, spans


def blocks(table: Table, part: slice) -> Iterator[Array]:
    for span in spans(part.stop, block_rows(table.shape[1]), part.start):
        yield table[span]


def read_runs(table: Table, runs: Sequence[slice]) -> Iterator[Array]:
    """Yield the rows of each of these short runs. From an object store, many are asked for at once."""
    if not getattr(table, "remote", False):
        yield from (table[run] for run in runs)
        return
    sizes = np.array([run.stop - run.start for run in runs], np.int64)
    for _, batch in groups(np.cumsum(sizes) // (2 * block_rows(table.shape[1]))):
        rows = np.concatenate([np.arange(runs[at].start, runs[at].stop) for at in batch])
        yield from np.split(table[as_slice(rows)], np.cumsum(sizes[batch])[:-1])


@dataclass(frozen=True)
class Taken:
    """The table `table[rows]`, whose rows are taken when they are read."""

    table: Table
    rows: Table

    @property
    def shape(self) -> tuple[int, ...]:
        return self.rows.shape[0], *self.table.shape[1:]

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.table.dtype

    def __getitem__(self, rows: Rows, /) -> Array:
        return self.table[as_slice(self.rows[rows])]


def taken(table: Table, rows: Table) -> Table:
    """Return `table[rows]` for one task. An array in memory is cut now, or all of it would travel."""
    return table[rows[:]] if isinstance(table, np.ndarray) else Taken(table, rows)


class Held:
    """A table with one part in memory, for a task that keeps coming back to its own rows."""

    def __init__(self, table: Table, part: slice) -> None:
        self._table = table
        self._part = part
        self._block = table[part]
        self.shape = table.shape
        self.dtype = table.dtype
        self.remote = getattr(table, "remote", False)

    def __getitem__(self, rows: Rows, /) -> Array:
        first = self._part.start
        stop = self._part.stop
        if isinstance(rows, slice):
            a, b, _ = rows.indices(self.shape[0])
            return self._block[a - first : b - first] if first <= a <= b <= stop else self._table[rows]
        out = self._block.take(rows - first, axis=0, mode="clip")
        is_outside = (rows < first) | (rows >= stop)
        if is_outside.any():
            out[is_outside] = self._table[rows[is_outside]]
        return out


class Derived:
    """A cheap function of the same rows of some tables, computed when read."""

    def __init__(self, function: Callable[..., Array], *tables: Table) -> None:
        self._function = function
        self._tables = tables
        self.shape = (tables[0].shape[0], *self[:0].shape[1:])
        self.dtype = self[:0].dtype

    def __getitem__(self, rows: Rows, /) -> Array:
        return self._function(*(table[rows] for table in self._tables))


@dataclass(frozen=True)
class Mapped:
    """A function of another table's vectors, computed when read, a block at a time."""

    table: Table
    function: Callable[[Array], Array]
    width: int
    dtype: np.dtype[Any] = field(default=np.dtype(np.float64))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.table.shape[0], self.width

    def __getitem__(self, rows: Rows, /) -> Array:
        numbers = row_numbers(rows, self.shape[0])
        is_run = isinstance(rows, slice)
        out = np.empty((len(numbers), self.width), self.dtype)
        for span in spans(len(numbers), block_rows(max(self.width, self.table.shape[1]))):
            out[span] = self.function(
                self.table[slice(numbers[span.start], numbers[span.stop - 1] + 1) if is_run else numbers[span]]
            )
        return out
