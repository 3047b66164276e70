"""Read a table as people save it: CSV with any usual separator, `.xlsx` or Parquet, with or without a header."""

import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import reduce
from itertools import islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lsml_dask.errors import InputError
from lsml_dask.ids import cell_text, escape
from lsml_dask.sources import delimited, parquet
from lsml_dask.sources.delimited import ROW, Extent, Row, is_filled
from lsml_dask.sources.headers import SAMPLED_ROWS, Column, Columns, IsId, Layout, find_header, layout_of
from lsml_dask.sources.opening import as_text, not_utf8, opened

__all__ = ["Column", "Sheet", "is_filled", "open_sheet"]

log = logging.getLogger(__name__)

_HEAD_ROWS, _HEAD_CHARACTERS = 200, 100_000
_BATCH_ROWS = 65536
_SEPARATORS = ",;\t|"

# All the rows that hold anything, with the columns at these positions.
_Tables = Callable[[Extent, list[int]], Iterator[pa.Table]]


class _Cells(NamedTuple):
    head: list[Row]  # the first rows that hold anything
    tables: _Tables
    has_header: bool = False
    separator: str = ""


@dataclass(frozen=True)
class Sheet:
    """An open table, whose rows can be read once."""

    columns: Columns
    layout: Layout
    _tables: _Tables
    separator: str = ""  # of a text file

    @property
    def others(self) -> dict[int, str]:
        """The columns that were not asked for, by position, each with its name if it has one."""
        header, taken = self.layout.header or Row(0, []), self.layout.positions.values()
        return {at: header.cell(at).strip() for at in range(self.layout.extent.width) if at not in taken}

    def tables(self, *, others: bool = False, empty_rows: bool = False) -> Iterator[pa.Table]:
        """`ROW`, each of `columns` as text, and on request the others, named by position. A missing cell is empty.

        `empty_rows` keeps the rows that fill only other columns.
        """
        positions = self.layout.positions | {str(at): at for at in self.others if others}
        for table in self._tables(self.layout.extent, sorted(set(positions.values()))):
            table = table.filter(self._is_data(table, empty_rows))
            cells = {key: table[str(at)] for key, at in positions.items()}
            absent = {key: pa.repeat(c.default, len(table)) for key, c in self.columns.items() if key not in cells}
            yield pa.table({ROW: table[ROW], **cells, **absent})

    def _is_data(self, table: pa.Table, empty_rows: bool) -> pa.ChunkedArray:
        cells = {at: pc.utf8_trim_whitespace(table[str(at)]) for at in self.layout.positions.values()}
        tests = [pc.greater_equal(table[ROW], self.layout.extent.first_row)]
        if not empty_rows:
            tests.append(reduce(pc.or_, map(is_filled, cells.values())))
        if (header := self.layout.header) and header.number:  # files joined end to end repeat it
            differences = (pc.not_equal(pc.utf8_ltrim(c, "\ufeff"), header.cell(at).strip()) for at, c in cells.items())
            tests.append(reduce(pc.or_, differences))
        return reduce(pc.and_, tests)


@contextmanager
def open_sheet(location: str, columns: Columns, is_id: IsId | None = None) -> Iterator[Sheet]:
    """Only where `is_id` tells the items' ids may the header be missing, or use other names."""
    is_workbook = location.lower().endswith((".xlsx", ".xlsm"))
    reader = _workbook if is_workbook else _parquet if parquet.is_parquet(location) else _text
    with _naming(location), reader(location, columns, is_id) as cells:
        if not cells.head:
            yield Sheet(columns, Layout(Extent(1, 0), {}, None), lambda *_: iter([]))
            return
        layout = layout_of(cells.head, columns, is_id, has_header=cells.has_header)
        if (header := layout.header) and layout.guessed:
            taken = (f"{header.cell(layout.positions[key]).strip()!r} as {key}" for key in layout.guessed)
            log.warning("%s: its header has other names. Taking %s.", location, " and ".join(taken))
        yield Sheet(columns, layout, cells.tables, cells.separator)


@contextmanager
def _naming(location: str) -> Iterator[None]:
    """The readers' refusals go on from the file's name."""
    try:
        yield
    except InputError as error:
        if location in str(error):
            raise
        raise InputError(f"{location}{',' * str(error).startswith(('row', 'cell'))} {error}") from None


def _head(rows: Iterable[Row]) -> list[Row]:
    return list(islice((row for row in rows if row.filled), _HEAD_ROWS))


def _holds_ids(head: list[Row], is_id: IsId | None) -> bool:
    rows = [row for row in head if len(row.filled) > 1][:SAMPLED_ROWS]
    return bool(is_id and any(is_id(row.cells[row.filled[0]]) for row in rows))


@contextmanager
def _text(location: str, columns: Columns, is_id: IsId | None) -> Iterator[_Cells]:
    with opened(location) as file, as_text(file, location) as text:
        if "\0" in (start := text.read(_HEAD_CHARACTERS)):  # UTF-16 with no byte-order mark passes for UTF-8
            raise not_utf8(location)
        heads = {separator: _head(delimited.split(start, separator)) for separator in _SEPARATORS}
        has_header = {separator: find_header(head, columns) for separator, head in heads.items()}

        def fit(separator: str) -> tuple[int, ...]:
            """A separator should reveal the header and suit it; or else cut out ids, and split the most rows."""
            head = heads[separator]
            if header := has_header[separator]:
                return 1, len(header.filled), -sum(row.filled[-1] >= len(header.cells) for row in head)
            rows = [row for row in head if len(row.filled) > 1]
            return 0, not any(has_header.values()) and _holds_ids(head, is_id), len(rows)

        separator = max(heads, key=fit)
        yield _Cells(
            heads[separator], lambda *layout: delimited.tables(start, text, separator, *layout), False, separator
        )


@contextmanager
def _workbook(location: str, columns: Columns, is_id: IsId | None) -> Iterator[_Cells]:
    from lsml_dask.sources.workbooks import worksheets

    def tables(extent: Extent, wanted: list[int]) -> Iterator[pa.Table]:
        remaining = chosen.data(extent.first_row, wanted)
        while batch := list(islice(remaining, _BATCH_ROWS)):
            yield delimited.table_of(batch, wanted)

    with opened(location) as file, worksheets(file) as sheets:
        heads = {sheet: _head(sheet.rows()) for sheet in sheets}
        suitable = [sheet for sheet in sheets if find_header(heads[sheet], columns)]
        suitable = suitable or [sheet for sheet in sheets if _holds_ids(heads[sheet], is_id)]
        chosen, *rivals = suitable or [max(sheets, key=lambda sheet: bool(heads[sheet]))]
        if rivals:
            titles = chosen.sheet.title, rivals[0].sheet.title
            log.warning("%s: only the sheet %r is read. To use %r too, save it as a file.", location, *titles)
        head = heads[chosen]
        width = max((row.filled[-1] + 1 for row in head), default=0)  # a row ends at its last cell, the header too
        yield _Cells([Row(row.number, [row.cell(at) for at in range(width)]) for row in head], tables)


@contextmanager
def _parquet(location: str, columns: Columns, is_id: IsId | None) -> Iterator[_Cells]:
    def tables(extent: Extent, wanted: list[int], size: int = _BATCH_ROWS) -> Iterator[pa.Table]:
        first = 1
        for batch in dataset.batches(size, [names[at] for at in wanted]):
            cells = {str(at): _as_text(batch[names[at]]) for at in wanted}
            yield pa.table({ROW: np.arange(first, first + len(batch)), **cells})
            first += len(batch)

    dataset = parquet.Dataset.at(location)
    head = [Row(0, names := dataset.schema.names)]
    if is_id and not find_header(head, columns) and len(set(names)) == len(names):
        with suppress(StopIteration):
            first = next(tables(Extent(1, len(names)), list(range(len(names))), _HEAD_ROWS))
            head += _head(Row(number, cells) for number, *cells in map(dict.values, first.to_pylist()))
    yield _Cells(head, tables, has_header=True)


def _as_text(cells: pa.ChunkedArray) -> pa.ChunkedArray | pa.Array:
    if pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type) or pa.types.is_integer(cells.type):
        return cells.cast(pa.string()).fill_null("")
    return pa.array([escape(cell_text(value)) for value in cells.to_pylist()], pa.string())
