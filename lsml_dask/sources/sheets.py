"""Read a table as people save it: CSV with any usual separator, `.xlsx` or Parquet, with or without a header."""

import csv
import io
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any, BinaryIO
from zipfile import BadZipFile

from lsml_dask.errors import InputError
from lsml_dask.storage.locations import locate

Row = tuple[int, list[str]]  # its number as the user's program shows it, and its cells

_HEAD_ROWS = 30
_SEPARATORS = ",;\t|"


@dataclass(frozen=True)
class Column:
    names: Sequence[str]  # in order of preference
    default: str | None = None  # what every row holds if the column is absent; without one, the column is required

    @property
    def required(self) -> bool:
        return self.default is None


@contextmanager
def opened(location: str) -> Iterator[BinaryIO]:
    files, name = locate(location)
    try:
        file = files.open(name)
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError, PermissionError) as error:
        raise InputError(f"Cannot read {location}: {error.strerror or error}.") from None
    with file:
        yield file


@contextmanager
def as_text(file: BinaryIO, location: str) -> Iterator[io.TextIOWrapper]:
    try:
        yield io.TextIOWrapper(file, "utf-8-sig", newline="")
    except UnicodeDecodeError:
        raise _not_utf8(location) from None


def _not_utf8(location: str) -> InputError:
    return InputError(f'{location} is not UTF-8 text. Save it as UTF-8 (in a spreadsheet, "CSV UTF-8").')


def read_sheet(location: str, columns: Mapping[str, Column], *, needs_header: bool = False) -> Iterator[Row]:
    """The cells of `columns` in each row that has any. A missing cell reads as empty."""
    with opened(location) as file:
        suffix = location.lower().rpartition(".")[2]
        if suffix in ("parquet", "pq"):
            rows = _parquet_rows(file, location, columns)
        else:
            rows = _workbook_rows(file, location, columns) if suffix == "xlsx" else _text_rows(file, location, columns)
        rows = _filled(rows)
        head = list(islice(rows, _HEAD_ROWS))
        if found := _find_header(head, columns):
            start, places = found[0] + 1, found[1]
        else:
            required = [name for name, column in columns.items() if column.required]
            start = next((i for i, (_, cells) in enumerate(head) if _count(cells) >= len(required)), len(head))
            if head and (needs_header or start == len(head)):
                wanted = " and ".join(repr(columns[name].names[0]) for name in required)
                raise InputError(f"{location} has no column {wanted}. It starts: {', '.join(head[0][1])[:120]!r}.")
            indent = next(i for i, cell in enumerate(head[start][1]) if cell.strip()) if head else 0
            used = {place for _, cells in head[start:] for place, cell in enumerate(cells) if cell.strip()}
            places = [place if place in used else -1 for place in range(indent, indent + len(columns))]
        defaults = [column.default if place < 0 else "" for place, column in zip(places, columns.values(), strict=True)]
        header = head[start - 1][1] if found else None
        for number, cells in chain(head[start:], rows):
            wanted_cells = [cells[place] if 0 <= place < len(cells) else "" for place in places]
            if cells != header and _count(wanted_cells):  # files joined end to end repeat their header
                yield number, [default or cell for default, cell in zip(defaults, wanted_cells, strict=True)]


def _count(cells: list[str]) -> int:
    return sum(1 for cell in cells if cell.strip())


def _filled(rows: Iterator[Row]) -> Iterator[Row]:
    return (row for row in rows if "".join(row[1]).strip())


def _plain(name: str) -> str:
    return "_".join(name.casefold().replace("-", " ").split())


def _find_header(head: list[Row], columns: Mapping[str, Column]) -> tuple[int, list[int]] | None:
    """Which of the first rows is the header, and the place of each column in it; -1 for an absent one."""
    for index, (_, cells) in enumerate(head):
        names = [_plain(cell) for cell in cells]
        places = [next((names.index(_plain(n)) for n in c.names if _plain(n) in names), -1) for c in columns.values()]
        if all(place >= 0 or not column.required for place, column in zip(places, columns.values(), strict=True)):
            return index, places
    return None


def _text_rows(file: BinaryIO, location: str, columns: Mapping[str, Column]) -> Iterator[Row]:
    with as_text(file, location) as text:
        lines = list(islice(text, 4 * _HEAD_ROWS))
        if any("\0" in line for line in lines):  # UTF-16 with no byte-order mark passes for UTF-8
            raise _not_utf8(location)

        def fit(separator: str) -> tuple[bool, int]:
            """A separator should reveal the header, or else split the most rows."""
            rows = list(enumerate(csv.reader(lines, delimiter=separator, skipinitialspace=True)))
            return _find_header(rows, columns) is not None, sum(_count(cells) > 1 for _, cells in rows)

        number = 0
        try:
            # A line added at the end comes back as a row of its own unless an open quotation mark swallowed it.
            reader = csv.reader(chain(lines, text, "\0"), delimiter=max(_SEPARATORS, key=fit), skipinitialspace=True)
            for number, cells in enumerate(reader, 1):
                if cells and cells[-1].endswith("\0"):
                    if cells != ["\0"]:
                        raise InputError(f"{location}, row {number}: a quotation mark is never closed.")
                else:
                    yield number, cells
        except csv.Error as error:
            raise InputError(f"{location}, row {number + 1}: {error}. Is a quotation mark left open?") from None


def cell_text(value: Any) -> str:
    if isinstance(value, float):  # spreadsheets and data frames turn whole numbers into these
        return "" if value != value else str(int(value) if value.is_integer() else value)
    return "" if value is None else value.decode(errors="surrogateescape") if isinstance(value, bytes) else str(value)


def _workbook_rows(file: BinaryIO, location: str, columns: Mapping[str, Column]) -> Iterator[Row]:
    import openpyxl

    def rows(sheet: Any) -> Iterator[Row]:
        return enumerate(([cell_text(value) for value in row] for row in sheet.iter_rows(values_only=True)), 1)

    try:
        sheets = openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets
    except (BadZipFile, KeyError, ValueError, OSError) as error:
        raise InputError(f"{location} is not a readable .xlsx workbook: {error}") from None
    headed = (sheet for sheet in sheets if _find_header(list(islice(_filled(rows(sheet)), _HEAD_ROWS)), columns))
    return rows(next(headed, sheets[0]))


def _parquet_rows(file: BinaryIO, location: str, columns: Mapping[str, Column]) -> Iterator[Row]:
    import pyarrow
    import pyarrow.parquet

    try:
        table = pyarrow.parquet.ParquetFile(file)
        names = table.schema_arrow.names
        if (found := _find_header([(0, names)], columns)) is None:
            wanted = " and ".join(repr(column.names[0]) for column in columns.values() if column.required)
            raise InputError(f"{location} has no column {wanted}. It has: {', '.join(names)}.")
        names = list(dict.fromkeys(names[place] for place in found[1] if place >= 0))
        yield 0, names
        batches = (batch.to_pydict() for batch in table.iter_batches(columns=names))
        records = chain.from_iterable(zip(*(batch[name] for name in names), strict=True) for batch in batches)
        yield from enumerate(([cell_text(value) for value in record] for record in records), 1)
    except pyarrow.ArrowInvalid as error:
        raise InputError(f"{location} is not a readable Parquet file: {error}") from None
