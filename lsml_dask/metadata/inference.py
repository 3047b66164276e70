"""Give a column of text the type of the one reading that fits all its cells. It takes two passes over the table."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime, time
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lsml_dask.errors import InputError
from lsml_dask.metadata.readings import READINGS, SHORT_YEAR, Value, values_of

# Among numbers or dates; in a column of text they are text.
_NO_VALUE = {"", "-", "–", "na", "n/a", "nan", "nat", "null", "none", "\\n", "#n/a", "#div/0!", "#value!", "#ref!"}
_SAMPLE = 100
_DATES = {"day first", "month first"}
_PLAIN = r"^-?\d+(\.\d+)?$"
_WIDEST_FIRST = pa.float64(), pa.int64(), pa.timestamp("us"), pa.date32(), pa.bool_()


class Cell(NamedTuple):
    row: int
    text: str


@dataclass(frozen=True)
class Typing:
    reading: str | None  # None for text
    type: pa.DataType

    def apply(self, cells: pa.ChunkedArray) -> pa.Array:
        coded = pc.utf8_trim_whitespace(cells).combine_chunks().dictionary_encode()
        texts = pc.if_else(pc.equal(coded.dictionary, ""), None, coded.dictionary)
        if self.reading is None:
            return texts.take(coded.indices)
        if self.reading == "decimal point" and pc.all(pc.match_substring_regex(texts, _PLAIN)).as_py():
            return texts.cast(self.type).take(coded.indices)
        values = pa.array(map(READINGS[self.reading], coded.dictionary.to_pylist()))
        return values.cast(self.type, safe=False).take(coded.indices)


@dataclass
class Evidence:
    """What the cells of one column have shown so far."""

    name: str
    fitting: list[str] = field(default_factory=lambda: list(READINGS))
    types: set[tuple[str, pa.DataType]] = field(default_factory=set)  # of the values of each reading
    ambiguous: Cell | None = None  # the first on which two fitting readings differ
    misfit: Cell | None = None  # the one that made it text
    sample: list[str] = field(default_factory=list)

    def add(self, rows: pa.ChunkedArray, cells: pa.ChunkedArray) -> None:
        cells = pc.utf8_trim_whitespace(cells)
        if not self.sample:
            self.sample = [text for text in cells[:_SAMPLE].to_pylist() if text.casefold() not in _NO_VALUE]
        for span in (slice(_SAMPLE), slice(_SAMPLE, None)):  # the first few rule most readings out
            if self.fitting and len(own := cells[span].combine_chunks()):
                # Whether a text is a number, and of which kind, depends on its shape alone.
                may_be_dates = not _DATES.isdisjoint(self.fitting)
                kinds = own if may_be_dates else pc.replace_substring_regex(own, "[2-9]", "1")
                firsts = np.unique(kinds.dictionary_encode().indices, return_index=True)[1]
                self._weigh(map(Cell, rows[span].take(firsts).to_pylist(), own.take(firsts).to_pylist()))

    def _weigh(self, cells: Iterable[Cell]) -> None:
        for cell in (cell for cell in cells if cell.text.casefold() not in _NO_VALUE):
            values = {name: value for name in self.fitting if (value := READINGS[name](cell.text)) is not None}
            self.fitting = list(values)
            self.types.update((name, _type_of(value)) for name, value in values.items())
            if not values:
                self.misfit = cell
                return
            if len(set(values.values())) > 1:
                self.ambiguous = self.ambiguous or cell

    @property
    def is_nearly_typed(self) -> bool:
        return bool(self.misfit) and sum(bool(values_of(text)) for text in self.sample) > len(self.sample) / 2


def _type_of(value: Value) -> pa.DataType:
    if isinstance(value, datetime):
        return pa.date32() if value.time() == time() else pa.timestamp("us")
    return {bool: pa.bool_(), int: pa.int64(), float: pa.float64()}[type(value)]


def decide(columns: list[Evidence], separator: str, origin: str) -> dict[str, Typing]:
    """A column whose own cells leave it open is read as the others of its file are."""
    shown = {column.fitting[0] for column in columns if len(column.fitting) == 1}
    return {column.name: _typing(column, shown, separator, origin) for column in columns}


def _typing(column: Evidence, shown: set[str], separator: str, origin: str) -> Typing:
    if column.misfit and column.sample and all(map(SHORT_YEAR.fullmatch, column.sample)):
        raise _unclear(origin, column.name, column.misfit, "a date of any century")
    if not column.fitting or not column.types:
        return Typing(None, pa.string())
    reading = column.fitting[0]
    if len(column.fitting) > 1 and (cell := column.ambiguous):
        # A comma for decimals goes with another separator of cells, and `1.200` is otherwise what it seems.
        plain = {"decimal point"} if "," not in cell.text and separator != ";" else set()
        if len(likely := set(column.fitting) & shown or set(column.fitting) & plain) != 1:
            raise _unclear(origin, column.name, cell, " or ".join(_shown(values_of(cell.text))))
        reading = likely.pop()
    return Typing(reading, next(kind for kind in _WIDEST_FIRST if (reading, kind) in column.types))


def _shown(values: Iterable[Value]) -> list[str]:
    return sorted(f"{value:%Y-%m-%d}" if isinstance(value, datetime) else str(value) for value in values)


def _unclear(origin: str, name: str, cell: Cell, meanings: str) -> InputError:
    return InputError(
        f"{origin}, row {cell.row}: {name} is {cell.text!r}, which could be {meanings}. Write dates as 2021-03-04 "
        "and numbers with no separator of thousands, or save the table as .xlsx or Parquet."
    )
