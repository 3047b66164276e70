"""Read a table as people save it: CSV with any usual separator, `.xlsx` or Parquet, with or without a header."""

import io
import json
import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import reduce
from itertools import chain, islice
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lsml_dask.errors import InputError
from lsml_dask.ids import cell_text, escape
from lsml_dask.tables import delimited, parquet
from lsml_dask.tables.delimited import ROW, Dialect, Extent, Row
from lsml_dask.tables.headers import SAMPLED_ROWS, Columns, ItemOf, Layout, find_header, layout_of
from lsml_dask.tables.opening import as_text, not_utf8, opened

log = logging.getLogger(__name__)

_HEAD_ROWS = 200
_HEAD_CHARACTERS = 100_000
_BATCH_ROWS = 16384
_SEPARATORS = ",;\t|"
_OTHER_WORKBOOKS = (".xls", ".xlsb", ".ods", ".numbers")

# Reads the rows of data in batches: `ROW`, and the columns at these positions, each named by its position.
_Tables = Callable[[Extent, list[int]], Iterator[pa.Table]]


class _Cells(NamedTuple):
    """A file that is open, and whose columns are not known yet."""

    head: list[Row]  # the first rows that hold anything
    tables: _Tables
    has_header: bool = False
    separator: str = ""


def is_filled(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.not_equal(pc.utf8_trim_whitespace(cells), "")


@dataclass(frozen=True)
class Sheet:
    """An open table, whose rows can be read once."""

    columns: Columns
    layout: Layout
    _tables: _Tables
    separator: str = ""  # of a text file

    @property
    def names(self) -> list[str]:
        """The name of the column at each position, which is empty if it has none."""
        header = self.layout.header or Row(0, [])
        return [header.cell(at).strip() for at in range(self.layout.extent.width)]

    @property
    def others(self) -> dict[int, str]:
        """The names of the columns that were not asked for, by position."""
        return {at: name for at, name in enumerate(self.names) if at not in self.layout.positions.values()}

    def tables(self, *, others: Iterable[int] = (), empty_rows: bool = False) -> Iterator[pa.Table]:
        """Yield batches with `ROW`, each of `columns`, and the columns at the positions `others`, all as text.

        The others are named by their position. `empty_rows` also yields the rows that fill none of `columns`.
        """
        positions = self.layout.positions | {str(at): at for at in others}
        for table in self._tables(self.layout.extent, sorted(set(positions.values()))):
            table = table.filter(self._is_data(table, empty_rows))
            cells = {key: table[str(at)] for key, at in positions.items()}
            for key in self.columns.keys() - cells.keys():
                cells[key] = pa.repeat(self.columns[key].default, len(table))
            yield pa.table({ROW: table[ROW], **cells})

    def _is_data(self, table: pa.Table, empty_rows: bool) -> pa.ChunkedArray:
        cells = {at: pc.utf8_trim_whitespace(table[str(at)]) for at in self.layout.positions.values()}
        tests = [pc.is_valid(table[ROW])]
        if not empty_rows:
            tests.append(reduce(pc.or_, map(is_filled, cells.values())))
        if self.layout.header and self.layout.header.number:  # files that were joined end to end repeat it
            differences = (pc.not_equal(pc.utf8_ltrim(cells[at], "\ufeff"), self.names[at]) for at in cells)
            tests.append(reduce(pc.or_, differences))
        return reduce(pc.and_, tests)


@contextmanager
def open_sheet(location: str, columns: Columns, item_of: ItemOf | None = None) -> Iterator[Sheet]:
    """Open a table and find its columns. Only with `item_of` may the header be missing, or use other names."""
    if location.lower().endswith(_OTHER_WORKBOOKS):
        raise InputError(f"{location} is a kind of workbook that cannot be read. Save it as .xlsx or as CSV.")
    if location.lower().endswith((".xlsx", ".xlsm")):
        reader = _workbook
    else:
        reader = _parquet if parquet.is_parquet(location) else _text
    with _refusals_naming(location), reader(location, columns, item_of) as cells:
        if not cells.head:
            yield Sheet(columns, Layout(Extent(1, 0), {}, None), lambda *_: iter([]))
            return
        layout = layout_of(cells.head, columns, item_of, has_header=cells.has_header)
        sheet = Sheet(columns, layout, cells.tables, cells.separator)
        if layout.guessed:
            taken = (f"{sheet.names[layout.positions[key]]!r} as {key}" for key in layout.guessed)
            log.warning("%s: its header has other names. Taking %s.", location, " and ".join(taken))
        yield sheet


@contextmanager
def _refusals_naming(location: str) -> Iterator[None]:
    """Put the file's name in front of a reader's refusal."""
    try:
        yield
    except InputError as error:
        if location in str(error):
            raise
        comma = "," if str(error).startswith(("row", "cell")) else ""
        raise InputError(f"{location}{comma} {error}") from None


def _head(rows: Iterable[Row]) -> list[Row]:
    return list(islice((row for row in rows if row.filled), _HEAD_ROWS))


def _holds_ids(head: list[Row], item_of: ItemOf | None) -> bool:
    rows = [row for row in head if len(row.filled) > 1][:SAMPLED_ROWS]
    return bool(item_of and any(item_of(row.cells[row.filled[0]]) is not None for row in rows))


def _in_batches(rows: Iterable[Row], wanted: list[int]) -> Iterator[pa.Table]:
    """Turn the rows that hold anything into batches of the wanted columns."""
    padding = [""] * (max(wanted) + 1)
    pick = itemgetter(0, *(at + 1 for at in wanted))
    remaining = (pick([number, *cells, *padding]) for number, cells in rows if any(map(str.strip, cells)))
    while batch := list(islice(remaining, _BATCH_ROWS)):
        columns = (pa.array([row[at] for row in batch]) for at in range(len(wanted) + 1))
        yield pa.table(list(columns), [ROW, *map(str, wanted)])


@contextmanager
def _text(location: str, columns: Columns, item_of: ItemOf | None) -> Iterator[_Cells]:
    with opened(location) as file, as_text(file, location) as text:
        start = text.read(_HEAD_CHARACTERS)
        if "\0" in start:  # UTF-16 with no byte-order mark passes for UTF-8
            raise not_utf8(location)
        dialects = [Dialect(separator, f"{separator} " in start) for separator in _SEPARATORS]
        heads = {dialect: _head(delimited.first_rows(start, dialect)) for dialect in dialects}
        dialect = _best_dialect(heads, columns, item_of)
        lines = chain(io.StringIO(start + text.readline(), newline=""), text)

        def tables(extent: Extent, wanted: list[int]) -> Iterator[pa.Table]:
            return _in_batches(delimited.rows(lines, dialect, extent), wanted)

        yield _Cells(heads[dialect], tables, separator=dialect.separator)


def _best_dialect(heads: dict[Dialect, list[Row]], columns: Columns, item_of: ItemOf | None) -> Dialect:
    """Choose the separator that reveals a header and suits it; or else the one that cuts out ids and splits most."""
    headers = {dialect: header for dialect, head in heads.items() if (header := find_header(head, columns))}

    def suits_header(dialect: Dialect) -> tuple[int, int]:
        too_long = sum(row.filled[-1] >= len(headers[dialect].cells) for row in heads[dialect])
        return len(headers[dialect].filled), -too_long

    def splits_rows(dialect: Dialect) -> tuple[bool, int]:
        return _holds_ids(heads[dialect], item_of), sum(len(row.filled) > 1 for row in heads[dialect])

    return max(headers, key=suits_header) if headers else max(heads, key=splits_rows)


@contextmanager
def _workbook(location: str, columns: Columns, item_of: ItemOf | None) -> Iterator[_Cells]:
    from lsml_dask.tables.workbooks import worksheets

    with opened(location) as file, worksheets(file) as sheets:
        heads = {sheet: _head(sheet.rows()) for sheet in sheets}
        suitable = [sheet for sheet in sheets if find_header(heads[sheet], columns)]
        suitable = suitable or [sheet for sheet in sheets if _holds_ids(heads[sheet], item_of)]
        named = [sheet for sheet in suitable if find_header(heads[sheet], columns, named_only=True)]
        chosen, *rivals = named or suitable or [max(sheets, key=lambda sheet: bool(heads[sheet]))]
        if rivals:
            titles = chosen.sheet.title, rivals[0].sheet.title
            log.warning("%s: only the sheet %r is read. To use %r too, save it as a file.", location, *titles)

        def tables(extent: Extent, wanted: list[int]) -> Iterator[pa.Table]:
            return _in_batches(chosen.data(extent.first_row, wanted), wanted)

        width = max((row.filled[-1] + 1 for row in heads[chosen]), default=0)  # each row ends at its last cell
        yield _Cells([Row(row.number, list(map(row.cell, range(width)))) for row in heads[chosen]], tables)


@contextmanager
def _parquet(location: str, columns: Columns, item_of: ItemOf | None) -> Iterator[_Cells]:
    dataset = parquet.Dataset.at(location)
    names = dataset.schema.names

    def tables(extent: Extent, wanted: list[int], size: int = _BATCH_ROWS) -> Iterator[pa.Table]:
        first = 1
        for batch in dataset.batches(size, [names[at] for at in wanted]):
            cells = {str(at): _as_text(batch[names[at]]) for at in wanted}
            yield pa.table({ROW: np.arange(first, first + len(batch)), **cells})
            first += len(batch)

    head = [Row(0, names)]
    if item_of and len(set(names)) == len(names):
        simple = [at for at, field in enumerate(dataset.schema) if _may_hold_ids(field.type)]
        for table in islice(tables(Extent(1, len(names)), simple, _HEAD_ROWS), 1):
            head += _head(
                Row(row[ROW], [row.get(str(at), "") for at in range(len(names))]) for row in table.to_pylist()
            )
    yield _Cells(head, tables, has_header=True)


def _may_hold_ids(kind: pa.DataType) -> bool:
    """Tell a column that is worth sampling from one of vectors or of pictures' bytes."""
    return not (pa.types.is_nested(kind) or pa.types.is_binary(kind) or isinstance(kind, pa.BaseExtensionType))


def _as_text(cells: pa.ChunkedArray) -> pa.ChunkedArray | pa.Array:
    if pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type) or pa.types.is_integer(cells.type):
        return cells.cast(pa.string()).fill_null("")
    return pa.array([escape(_value_as_text(value)) for value in cells.to_pylist()], pa.string())


def _value_as_text(value: Any) -> str:
    """Write a list of several values as JSON, and a list of one as that value."""
    if not isinstance(value, list):
        return cell_text(value)
    texts = list(map(cell_text, value))
    return json.dumps(texts, ensure_ascii=False) if len(texts) > 1 else "".join(texts)
