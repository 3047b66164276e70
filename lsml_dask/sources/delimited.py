"""Delimited text, parsed by pyarrow a few megabytes at a time. Rows may differ in length, as people's do."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from functools import cache, reduce
from typing import NamedTuple, TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from lsml_dask.errors import InputError

ROW = "row"  # the column of row numbers, as the user's program shows them

_CHUNK_CHARACTERS = 2 << 20
_MAX_ROW_CHARACTERS = 64 << 20
_LINE_ENDS = re.compile(r"[\r\n]+")

csv.field_size_limit(max(csv.field_size_limit(), 4 * _MAX_ROW_CHARACTERS))


class Row(NamedTuple):
    number: int
    cells: list[str]

    @property
    def filled(self) -> list[int]:
        return [at for at, cell in enumerate(self.cells) if cell.strip()]

    def cell(self, at: int) -> str:
        return self.cells[at] if at < len(self.cells) else ""


class Extent(NamedTuple):
    """Where the data of a table lie."""

    first_row: int
    width: int


class _BadQuote(Exception):
    def __init__(self, row_start: int, *, is_open: bool) -> None:
        self.row_start, self.is_open = row_start, is_open


def likeness(cell: str) -> str:
    """What the ids of one column tend to share: a file's suffix, or all but the digits."""
    suffix = re.search(r"\.[a-z]\w{1,3}$", cell := cell.strip().casefold())
    return suffix[0] if suffix else re.sub(r"\d+", "0", cell)


def is_filled(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.not_equal(pc.utf8_trim_whitespace(cells), "")


def split(text: str, separator: str) -> Iterator[Row]:
    """Row by row, for the few that must be looked at before the columns are known."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    return (Row(*row) for row in enumerate(reader, 1))


def table_of(rows: Sequence[Row], wanted: Sequence[int]) -> pa.Table:
    """The numbers of the rows that hold anything, and the wanted columns, each named by its position."""
    rows = [row for row in rows if row.filled]
    cells = {str(at): pa.array([row.cell(at) for row in rows], pa.string()) for at in wanted}
    return pa.table({ROW: pa.array([row.number for row in rows], pa.int64()), **cells})


def tables(start: str, rest: TextIO, separator: str, extent: Extent, wanted: Sequence[int]) -> Iterator[pa.Table]:
    """All the rows of `start` and then `rest`, as `table_of` gives them. Those of the usual width are quickest."""
    text, done = start, 0
    while (more := rest.read(max(_CHUNK_CHARACTERS, len(text))) + rest.readline()) or text:
        text += more
        try:
            table, count = _parse(_requoted(text, separator, extent.width), separator, extent, wanted, done)
        except _BadQuote as bad:
            if bad.is_open and more and len(text) < _MAX_ROW_CHARACTERS:
                continue
            row = done + 1 + sum(1 for _ in split(text[: bad.row_start], separator))
            raise _stray_quote(row, is_open=bad.is_open) from None
        yield table
        text, done = "", done + count


def _stray_quote(row: int, *, is_open: bool) -> InputError:
    fault = "is never closed" if is_open else "would join the cells or rows after it into one cell"
    return InputError(
        f"row {row}: a quotation mark {fault}. Remove it, or write the cell in quotation marks with its own doubled. "
        "If the cell is meant so, save the table as .xlsx or Parquet."
    )


@cache
def _patterns(separator: str) -> tuple[re.Pattern[str], re.Pattern[str]]:
    """A run of rows whose quoting is beyond doubt, and any one cell."""
    mark = re.escape(separator)
    plain = rf'(?:"(?:[^"\r\n]++|"")*"|(?! *")[^{mark}\r\n]*+)'
    return (
        re.compile(rf"(?:{plain}(?:{mark}{plain})*(?:[\r\n]++|\Z))*"),
        re.compile(rf'(?: *(?P<opened>")(?P<inner>(?:[^"]++|"")*)(?P<closed>"?))?(?P<rest>[^{mark}\r\n]*)'),
    )


def _requoted(text: str, separator: str, width: int) -> str:
    """As strict CSV. pyarrow, like most parsers, lets a stray quotation mark swallow all up to the next one."""
    if '"' not in text:
        return text
    (plain_rows, any_cell), pieces, at = _patterns(separator), [], 0
    while (start := plain_rows.match(text, at).end()) < len(text):  # type: ignore[union-attr]
        pieces.append(text[at:start])
        cells, at = list[str](), start - 1
        while not cells or text.startswith(separator, at):
            cell = any_cell.match(text, at + 1)
            assert cell is not None
            cells.append(_strict(cell, separator, start))
            at = cell.end()
        if _are_rows(_LINE_ENDS.split(text[start:at]), separator, width):
            raise _BadQuote(start, is_open=False)
        pieces.append(separator.join(cells))
    return "".join([*pieces, text[at:]])


def _strict(cell: re.Match[str], separator: str, row_start: int) -> str:
    if not cell["opened"]:
        return cell[0]
    if cell["closed"] and not cell["rest"].strip():
        return f'"{cell["inner"]}"'
    if not cell["closed"] or any(mark in cell["inner"] for mark in (separator, "\r", "\n")):
        raise _BadQuote(row_start, is_open=not cell["closed"])
    return '"' + cell[0].replace('"', '""') + '"'  # the marks are text, as in: "Untitled" (1987)


def _are_rows(lines: list[str], separator: str, width: int) -> bool:
    """Whether the lines that quotation marks join into one row look like rows themselves."""
    if len(lines) == 1:
        return False
    rows = [line.split(separator) for line in lines]
    are_whole = width > 1 and all(len(row) == width for row in rows)
    start_alike = len({likeness(row[0].strip('" ')) for row in rows}) == 1 and min(map(len, rows)) >= min(width, 2)
    could_be_prose = len(rows) == 2 and separator == "," and width > 1
    return (are_whole and start_alike) if could_be_prose else (are_whole or start_alike)


def _parse(text: str, separator: str, extent: Extent, wanted: Sequence[int], done: int) -> tuple[pa.Table, int]:
    """Also counts the rows, the blank ones included."""
    ended = text + "\n" * (not text.endswith(("\n", "\r")))
    uneven, data, names = [], ended.encode(), list(map(str, range(extent.width)))

    def set_aside(row: pa.csv.InvalidRow) -> str:
        uneven.append(Row(done + row.number, next(split(row.text, separator)).cells))
        return "skip"

    even = pa.csv.read_csv(
        pa.BufferReader(data),
        pa.csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=names),
        pa.csv.ParseOptions(
            delimiter=separator, newlines_in_values=True, ignore_empty_lines=False, invalid_row_handler=set_aside
        ),
        pa.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
    )
    for row in (row for row in uneven if row.number >= extent.first_row):
        unquoted_width = sum(cell.count(separator) + 1 for cell in row.cells)
        if separator != "," and unquoted_width == extent.width:  # a comma in a short row is more likely prose
            raise _stray_quote(row.number, is_open=False)
        if extra := [at for at in row.filled if at >= extent.width]:
            raise InputError(
                f"row {row.number}: {row.cells[extra[0]][:60]!r} stands beyond the table's {extent.width} columns. "
                f"Put a cell that holds {separator!r} in quotation marks, or give every column a name."
            )
    count = len(even) + len(uneven)
    numbers = np.delete(done + 1 + np.arange(count), [row.number - done - 1 for row in uneven])
    table = pa.table({ROW: numbers, **{str(at): even[at] for at in wanted}})
    table = table.filter(reduce(pc.or_, map(is_filled, even.columns)))
    return (pa.concat_tables([table, table_of(uneven, wanted)]).sort_by(ROW) if uneven else table), count
