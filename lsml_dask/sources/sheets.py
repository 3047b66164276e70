"""Read a table as people save it: CSV with any usual separator, `.xlsx` or Parquet, with or without a header."""

import statistics
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import reduce
from itertools import dropwhile, islice
from typing import Any, BinaryIO, NamedTuple
from zipfile import BadZipFile

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from lsml_dask.errors import InputError
from lsml_dask.ids import cell_text, escape
from lsml_dask.sources import delimited
from lsml_dask.sources.delimited import ROW, Row
from lsml_dask.sources.opening import as_text, not_utf8, opened

_HEAD_ROWS, _HEAD_CHARACTERS = 30, 100_000
_BATCH_ROWS = 65536
_SEPARATORS = ",;\t|"


@dataclass(frozen=True)
class Column:
    names: Sequence[str]  # in order of preference
    default: str | None = None  # what every row holds if the column is absent; without one, the column is required
    by_name_only: bool = False  # a file with no header is never taken to have it

    @property
    def required(self) -> bool:
        return self.default is None


Columns = Mapping[str, Column]


class _Sheet(NamedTuple):
    head: list[Row]  # its first rows that hold anything
    tables: Callable[[list[int]], Iterator[pa.Table]]  # all its rows, with the columns at these positions


class _Layout(NamedTuple):
    first_row: int
    positions: dict[str, int]  # of the columns that are present
    header: list[str] | None


def read_sheet(location: str, columns: Columns, *, needs_header: bool = False) -> Iterator[pa.Table]:
    """Tables with `ROW` and each of `columns` as text, of the rows that have any. A missing cell reads as empty."""
    with opened(location) as file, _sheet(file, location, columns) as sheet:
        if not sheet.head:
            return
        layout = _find_header(sheet.head, columns) or _assume_order(sheet.head, location, columns, needs_header)
        for table in sheet.tables(sorted(set(layout.positions.values()))):
            table = table.filter(_is_data(table, layout))
            cells = {name: table[str(at)] for name, at in layout.positions.items()}
            absent = {name: pa.repeat(columns[name].default, len(table)) for name in columns.keys() - cells.keys()}
            yield pa.table({ROW: table[ROW], **cells, **absent})


def other_columns(location: str, columns: Columns) -> list[str]:
    """The cells of the header that are none of `columns`, and not empty. A file with no header is refused."""
    with opened(location) as file, _sheet(file, location, columns) as sheet:
        if not sheet.head:
            return []
        layout = _find_header(sheet.head, columns) or _assume_order(sheet.head, location, columns, needs_header=True)
    others = (cell.strip() for at, cell in enumerate(layout.header or []) if at not in layout.positions.values())
    return list(filter(None, others))


def is_filled(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.not_equal(pc.utf8_trim_whitespace(cells), "")


def _is_data(table: pa.Table, layout: _Layout) -> pa.ChunkedArray:
    cells = {at: pc.utf8_trim_whitespace(table[str(at)]) for at in layout.positions.values()}
    tests = [pc.greater_equal(table[ROW], layout.first_row), reduce(pc.or_, map(is_filled, cells.values()))]
    if header := layout.header:  # files joined end to end repeat it
        tests.append(reduce(pc.or_, (pc.not_equal(column, header[at].strip()) for at, column in cells.items())))
    return reduce(pc.and_, tests)


def _filled(row: Row) -> list[int]:
    return [at for at, cell in enumerate(row.cells) if cell.strip()]


def _head(rows: Iterable[Row]) -> list[Row]:
    return list(islice(filter(_filled, rows), _HEAD_ROWS))


def _plain(name: str) -> str:
    return "_".join(name.casefold().replace("-", " ").split())


def _required(columns: Columns) -> list[str]:
    return [repr(column.names[0]) for column in columns.values() if column.required]


def _find_header(head: list[Row], columns: Columns) -> _Layout | None:
    for row in head:
        names, positions = [_plain(cell) for cell in row.cells], {}
        for key, column in columns.items():
            if found := [names.index(name) for name in map(_plain, column.names) if name in names]:
                positions[key] = found[0]
        if all(key in positions or not column.required for key, column in columns.items()):
            return _Layout(row.number + 1, positions, row.cells)
    return None


def _assume_order(head: list[Row], location: str, columns: Columns, needs_header: bool) -> _Layout:
    """With no header, the data start at the first row that is wide enough."""
    required = _required(columns)
    body = list(dropwhile(lambda row: len(_filled(row)) < len(required), head))
    if needs_header or not body:
        start = ", ".join(head[0].cells)[:120]
        raise InputError(f"{location} has no column {' and '.join(required)}. It starts: {start!r}.")
    used = {at for row in body for at in _filled(row)}
    in_order = enumerate(columns.items(), _filled(body[0])[0])
    return _Layout(
        body[0].number,
        {key: at for at, (key, c) in in_order if c.required or (at in used and not c.by_name_only)},
        None,
    )


def _sheet(file: BinaryIO, location: str, columns: Columns) -> AbstractContextManager[_Sheet]:
    readers = {"parquet": _parquet, "pq": _parquet, "xlsx": _workbook}
    return readers.get(location.lower().rpartition(".")[2], _text)(file, location, columns)


@contextmanager
def _text(file: BinaryIO, location: str, columns: Columns) -> Iterator[_Sheet]:
    with as_text(file, location) as text:
        if "\0" in (start := text.read(_HEAD_CHARACTERS)):  # UTF-16 with no byte-order mark passes for UTF-8
            raise not_utf8(location)
        heads = {separator: _head(delimited.split(start, separator)) for separator in _SEPARATORS}

        def fit(separator: str) -> tuple[bool, int]:
            """A separator should reveal the header, or else split the most rows."""
            head = heads[separator]
            return _find_header(head, columns) is not None, sum(len(_filled(row)) > 1 for row in head)

        def tables(wanted: list[int]) -> Iterator[pa.Table]:
            width = max(statistics.mode(len(row.cells) for row in heads[separator]), wanted[-1] + 1)
            try:
                yield from delimited.tables(start, text, separator, width, wanted)
            except InputError as error:
                raise InputError(f"{location}, {error}") from None

        separator = max(heads, key=fit)
        yield _Sheet(heads[separator], tables)


@contextmanager
def _workbook(file: BinaryIO, location: str, columns: Columns) -> Iterator[_Sheet]:
    import openpyxl

    def rows(sheet: Any) -> Iterator[Row]:
        return (Row(n, list(map(cell_text, row))) for n, row in enumerate(sheet.iter_rows(values_only=True), 1))

    def tables(wanted: list[int]) -> Iterator[pa.Table]:
        remaining = rows(chosen)
        while batch := list(islice(remaining, _BATCH_ROWS)):
            yield delimited.table_of(batch, wanted)

    try:
        sheets = openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets
    except (BadZipFile, KeyError, ValueError, OSError) as error:
        raise InputError(f"{location} is not a readable .xlsx workbook: {error}") from None
    chosen = next((sheet for sheet in sheets if _find_header(_head(rows(sheet)), columns)), sheets[0])
    yield _Sheet(_head(rows(chosen)), tables)


@contextmanager
def _parquet(file: BinaryIO, location: str, columns: Columns) -> Iterator[_Sheet]:
    def tables(wanted: list[int]) -> Iterator[pa.Table]:
        first = 1
        for batch in parquet.iter_batches(_BATCH_ROWS, columns=[names[at] for at in wanted]):
            cells = {str(at): _as_text(batch[names[at]]) for at in wanted}
            yield pa.table({ROW: np.arange(first, first + len(batch)), **cells})
            first += len(batch)

    try:
        parquet = pa.parquet.ParquetFile(file)
        names = parquet.schema_arrow.names
        if _find_header(head := [Row(0, names)], columns) is None:
            raise InputError(
                f"{location} has no column {' and '.join(_required(columns))}. It has: {', '.join(names)}."
            )
        yield _Sheet(head, tables)
    except pa.ArrowInvalid as error:
        raise InputError(f"{location} is not a readable Parquet file: {error}") from None


def _as_text(cells: pa.Array) -> pa.Array:
    if pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type) or pa.types.is_integer(cells.type):
        return cells.cast(pa.string()).fill_null("")
    return pa.array([escape(cell_text(value)) for value in cells.to_pylist()], pa.string())
