"""The rows of delimited text, read as strict CSV. Rows may differ in length, as people's do."""

import csv
import io
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import NamedTuple

from lsml_dask.errors import InputError

ROW = "row"  # the column of row numbers, as the user's program shows them

_ROWS_AT_ONCE = 4096
_MAX_CELL_CHARACTERS = 64 << 20
_limit_lock = threading.Lock()


class Row(NamedTuple):
    number: int
    cells: list[str]

    @property
    def filled(self) -> list[int]:
        """The positions of the cells that hold anything."""
        return [at for at, cell in enumerate(self.cells) if cell.strip()]

    def cell(self, at: int) -> str:
        return self.cells[at] if at < len(self.cells) else ""


class Extent(NamedTuple):
    """Where the data of a table lie."""

    first_row: int
    width: int


class Dialect(NamedTuple):
    separator: str
    is_spaced: bool  # a space after a separator belongs to no cell

    def reader(self, lines: Iterable[str], *, strict: bool) -> Iterator[list[str]]:
        return csv.reader(lines, delimiter=self.separator, skipinitialspace=self.is_spaced, strict=strict)


def first_rows(start: str, dialect: Dialect) -> Iterator[Row]:
    """Split the start of a file to find its header. Nothing is refused, since the separator is only being tried."""
    return (Row(*row) for row in enumerate(dialect.reader(io.StringIO(start, newline=""), strict=False), 1))


def rows(lines: Iterable[str], dialect: Dialect, extent: Extent) -> Iterator[Row]:
    """Yield the rows of data, and refuse one that has a stray quotation mark or too many cells."""
    remaining = _all_rows(lines, dialect, extent)
    while True:
        with _long_cells():
            batch = list(islice(remaining, _ROWS_AT_ONCE))
        if not batch:
            return
        for row in batch:
            if row.number >= extent.first_row:
                if len(row.cells) > extent.width:
                    _check_width(row, dialect.separator, extent.width)
                yield row


@contextmanager
def _long_cells() -> Iterator[None]:
    """Lift the csv module's limit on a cell, and put it back: it holds for the whole program."""
    with _limit_lock:
        before = csv.field_size_limit(_MAX_CELL_CHARACTERS)
        try:
            yield
        finally:
            csv.field_size_limit(before)


def _all_rows(lines: Iterable[str], dialect: Dialect, extent: Extent) -> Iterator[Row]:
    lines_of_row: list[str] = []

    def watched() -> Iterator[str]:
        for line in lines:
            lines_of_row.append(line)
            yield line

    reader = dialect.reader(watched(), strict=True)
    number = 0
    while True:
        number += 1
        lines_of_row.clear()
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            cells = _unquoted(lines_of_row[0], dialect.separator)
            is_whole_line = len(lines_of_row) == 1 and "expected after" in str(error)
            if not is_whole_line or (len(cells) != extent.width and number >= extent.first_row):
                raise InputError(
                    f"row {number}: a quotation mark opens a cell and does not close it. Remove it, or write the cell "
                    "in quotation marks with its own doubled."
                ) from None
        yield Row(number, cells)


def _unquoted(line: str, separator: str) -> list[str]:
    """Split a line whose quotation marks are text, as in: "Untitled" (1987)."""
    cells = [cell.strip() for cell in line.split(separator)]
    return [cell[1:-1] if cell.count('"') == 2 and cell[0] == cell[-1] == '"' else cell for cell in cells]


def _check_width(row: Row, separator: str, width: int) -> None:
    if beyond := [cell.strip() for cell in row.cells[width:] if cell.strip()]:
        raise InputError(
            f"row {row.number}: {beyond[0][:60]!r} stands beyond the table's {width} columns. "
            f"Put a cell that holds {separator!r} in quotation marks, or give every column a name."
        )
