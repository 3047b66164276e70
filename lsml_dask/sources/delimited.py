"""Delimited text, parsed by pyarrow a few megabytes at a time. Rows may differ in length, as people's do."""

import csv
import io
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from lsml_dask.errors import InputError

ROW = "row"  # the column of row numbers, as the user's program shows them

_CHUNK_CHARACTERS = 2 << 20
_MAX_ROW_CHARACTERS = 64 << 20
_END = "\0"

csv.field_size_limit(max(csv.field_size_limit(), 4 * _MAX_ROW_CHARACTERS))


class Row(NamedTuple):
    number: int
    cells: list[str]


def split(text: str, separator: str) -> Iterator[Row]:
    """Row by row, for the few that must be looked at before the columns are known."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    return (Row(*row) for row in enumerate(reader, 1))


def table_of(rows: Sequence[Row], wanted: Sequence[int]) -> pa.Table:
    """The row numbers, and the wanted columns, each named by its position. A missing cell is empty."""
    cells = {str(at): pa.array([r.cells[at] if at < len(r.cells) else "" for r in rows], pa.string()) for at in wanted}
    return pa.table({ROW: pa.array([row.number for row in rows], pa.int64()), **cells})


def tables(start: str, rest: TextIO, separator: str, width: int, wanted: Sequence[int]) -> Iterator[pa.Table]:
    """All the rows of `start` and then `rest`, as `table_of` gives them. Those of `width` cells are quickest."""
    text, done, unclosed = start, 0, None
    while (more := rest.read(max(_CHUNK_CHARACTERS, len(text))) + rest.readline()) or (text and not unclosed):
        text += more
        # A row added at the end comes back whole unless an open quotation mark swallowed it.
        ended = text + "\n" * (not text.endswith(("\n", "\r"))) + separator.join(_END * width)
        table = _parse(ended, separator, width, wanted, done)
        if table.column(1)[-1].as_py() == _END:
            yield table[:-1]
            text, done, unclosed = "", done + len(table) - 1, None
            continue
        unclosed = done + len(table)
        if len(text) > _MAX_ROW_CHARACTERS:
            break
    if unclosed:
        raise InputError(f"row {unclosed}: a quotation mark is never closed.")


def _parse(text: str, separator: str, width: int, wanted: Sequence[int], done: int) -> pa.Table:
    uneven, data, names = [], text.encode(), [str(at) for at in wanted]

    def set_aside(row: pa.csv.InvalidRow) -> str:
        uneven.append(Row(done + row.number, next(split(row.text, separator)).cells))
        return "skip"

    even = pa.csv.read_csv(
        pa.BufferReader(data),
        pa.csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=list(map(str, range(width)))),
        pa.csv.ParseOptions(
            delimiter=separator, newlines_in_values=True, ignore_empty_lines=False, invalid_row_handler=set_aside
        ),
        pa.csv.ConvertOptions(include_columns=names, column_types=dict.fromkeys(names, pa.string())),
    )
    numbers = np.delete(done + 1 + np.arange(len(even) + len(uneven)), [row.number - done - 1 for row in uneven])
    even = pa.table({ROW: numbers, **{name: _unquoted(even[name]) for name in names}})
    return pa.concat_tables([even, table_of(uneven, wanted)]).sort_by(ROW) if uneven else even


def _unquoted(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """pyarrow takes a quotation mark for text if a space comes before it, as in `a, "b"`."""
    if not pc.any(pc.starts_with(cells, " ")).as_py():
        return cells
    quoted = r'^ +"(.*)"\s*$'
    inner = pc.replace_substring(pc.replace_substring_regex(cells, quoted, r"\1"), '""', '"')
    return pc.if_else(pc.match_substring_regex(cells, quoted), inner, cells)
