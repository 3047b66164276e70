"""Tables: rows that can be read by slice or by number, wherever they live. A NumPy array is one."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from lsml_dask.arrays import Array, Rows, block_rows, row_numbers, spans


class Table(Protocol):
    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype[Any]: ...

    def __getitem__(self, rows: Rows, /) -> Array: ...


class WritableTable(Table, Protocol):
    def __setitem__(self, part: slice, block: Array, /) -> None: ...


def blocks(table: Table, part: slice) -> Iterator[Array]:
    for span in spans(part.stop, block_rows(table.shape[1]), part.start):
        yield table[span]


@dataclass(frozen=True)
class ColumnGroups:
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
    dtype: np.dtype[Any] = field(default=np.dtype(np.float64))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.table.shape[0], self.width

    def __getitem__(self, rows: Rows, /) -> Array:
        numbers, is_run = row_numbers(rows, self.shape[0]), isinstance(rows, slice)
        out = np.empty((len(numbers), self.width), self.dtype)
        for span in spans(len(numbers), block_rows(max(self.width, self.table.shape[1]))):
            out[span] = self.function(
                self.table[slice(numbers[span.start], numbers[span.stop - 1] + 1) if is_run else numbers[span]]
            )
        return out
