"""Choose the type of a column of text: the one reading that fits nearly all its cells and changes the meaning of none.

A first pass over the table gathers `Evidence`, and a second applies the `Typing` that follows from it.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import date, datetime, time
from decimal import Decimal
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lsml_dask.errors import InputError
from lsml_dask.metadata.kinds import ZONED_TIMES
from lsml_dask.tables.readings import CURRENCIES, MAY_BE, READINGS, SHORT_YEAR, Value, values_of

# Among numbers or dates; in a column of text they are text.
_NO_VALUE = (
    *("-", "–", "na", "n/a", "nan", "nat", "null", "none", "\\n"),
    *("#n/a", "#div/0!", "#value!", "#ref!", "0000-00-00", "0000-00-00 00:00:00", "0000:00:00 00:00:00"),
)
_MOST_ODD = 0.25  # of a column's cells; with more it is text
_SAMPLE = 100
_LARGEST_WHOLE = 10**18  # a longer whole number fits no integer type
_LARGEST_EXACT = 10**15  # a float holds 15 digits
_CODE = r"^(0\d[\d.]*|\+\d[\d ]{5,}|\d{19,}|\d+(\.\d+){2,})$"  # 007, +4930123, 1987.12.4
_LETTERED = r"^\d[\d.]*[A-Za-rt-z]$"  # 14a, and not 1950s
_MOST_LETTERED = 0.02  # of a column's cells; more are codes, except among years
_PAST_A_FLOAT = r"[1-9]([.,]?\d){17}"
_DECIMAL = r"^(?P<whole>-?\d+)[.,](?P<fraction>\d+)$"
_PLAIN_NUMBER = r"^-?(0|[1-9]\d*)(\.\d+)?$"
_WIDEST_FIRST = pa.string(), pa.float64(), pa.int64(), pa.timestamp("us"), pa.date32(), pa.bool_()


class Cell(NamedTuple):
    row: int
    text: str

    def __str__(self) -> str:
        return f"{self.text[:40]!r} in row {self.row}"


def has_value(cells: pa.Array) -> pa.Array:
    """Tell the cells that hold something from those that are empty, or say that there is no number or date."""
    return pc.and_(cells.is_valid(), pc.invert(pc.is_in(pc.ascii_lower(cells), pa.array(_NO_VALUE))))


@dataclass(frozen=True)
class Typing:
    """How the cells of one column are read."""

    reading: str | None = None  # None for text
    type: pa.DataType = field(default_factory=pa.string)
    why_text: str = ""  # if it looks like numbers or dates

    def field(self, name: str) -> pa.Field:
        is_zoned = self.reading is not None and self.type == pa.string()
        return pa.field(name, self.type, metadata=ZONED_TIMES if is_zoned else None)

    def apply(self, cells: pa.Array) -> pa.Array:
        """Return the values of some cells. One that does not fit has none."""
        if self.reading is None:
            return cells
        if self.reading == "decimal point" and pc.all(pc.match_substring_regex(cells, _PLAIN_NUMBER)).as_py():
            return cells.cast(self.type)
        coded = cells.dictionary_encode()
        values = map(READINGS[self.reading].read, coded.dictionary.to_pylist())
        return pa.array([None if value is None else self._stored(value) for value in values], self.type).take(
            coded.indices
        )

    def _stored(self, value: Value) -> object:
        if isinstance(value, Decimal):
            return int(value) if self.type == pa.int64() else float(value)
        if isinstance(value, bool):
            return value
        moment = value if isinstance(value, datetime) else datetime.combine(value, time())
        if self.type == pa.string():
            return moment.isoformat()
        return moment.date() if self.type == pa.date32() else moment.replace(tzinfo=None)


def _type_of(value: Value) -> pa.DataType:
    """Return the narrowest type that holds a value. Only text holds both the clock and the zone of a time."""
    if isinstance(value, Decimal):
        return pa.int64() if value.as_tuple().exponent == 0 else pa.float64()
    if isinstance(value, datetime) and value.utcoffset():
        return pa.string()
    if isinstance(value, datetime) and value.time() != time():
        return pa.timestamp("us")
    return pa.date32() if isinstance(value, date) else pa.bool_()


@dataclass
class Evidence:
    """What the cells of one column have shown so far."""

    name: str
    filled: int = 0
    sample: list[Cell] = field(default_factory=list)
    fits: Counter[str] = field(default_factory=Counter)  # how many cells each reading fits
    only_fits: Counter[str] = field(default_factory=Counter)  # and how many no other reading of its kind fits
    types: set[tuple[str, pa.DataType]] = field(default_factory=set)  # of the values of each reading
    ambiguous: dict[str, Cell] = field(default_factory=dict)  # by kind: the first on which two readings differ
    code: Cell | None = None  # the first that is made of digits, and is no number
    lettered: int = 0
    first_lettered: Cell | None = None
    has_long_decimal: bool = False
    long_whole: Cell | None = None  # the first that a float would round
    currencies: set[str] = field(default_factory=set)
    decimal_places: set[int] = field(default_factory=set)
    has_trailing_zero: bool = False

    def add(self, rows: pa.Array, cells: pa.Array) -> None:
        is_filled = has_value(cells)
        rows = rows.filter(is_filled)
        cells = cells.filter(is_filled)
        self.filled += len(cells)
        self.sample = self.sample or list(map(Cell, rows[:_SAMPLE].to_pylist(), cells[:_SAMPLE].to_pylist()))
        for kind, pattern in MAY_BE.items():
            chosen = pc.match_substring_regex(cells, pattern)
            if chosen.true_count:
                self._weigh(kind, rows.filter(chosen), cells.filter(chosen))
        if self.fits["decimal point"] or self.fits["decimal comma"] or not self.fits:
            self._note_what_numbers_would_lose(rows, cells)

    def _weigh(self, kind: str, rows: pa.Array, cells: pa.Array) -> None:
        """Try the readings of one kind. Whether a text is a number depends on its shape, so one of each is enough."""
        shapes = cells
        if kind == "number":
            shapes = pc.replace_substring_regex(pc.replace_substring_regex(cells, r"\.\d{4,}$", ".1111"), "[2-9]", "1")
        _, firsts, counts = np.unique(shapes.dictionary_encode().indices, return_index=True, return_counts=True)
        readings = {name: reading.read for name, reading in READINGS.items() if reading.kind == kind}
        examples = map(Cell, rows.take(firsts).to_pylist(), cells.take(firsts).to_pylist())
        for cell, count in zip(examples, counts.tolist(), strict=True):
            values = {name: value for name, read in readings.items() if (value := read(cell.text)) is not None}
            for name, value in values.items():
                self.fits[name] += count
                self.only_fits[name] += count if len(values) == 1 else 0
                self.types.add((name, _type_of(value)))
            if len(set(values.values())) > 1:
                self.ambiguous.setdefault(kind, cell)
            if kind == "number" and values:
                self.currencies.update(sign for sign in CURRENCIES if sign in cell.text)
                if any(_is_long_whole(value, cell.text) for value in values.values()):
                    self.long_whole = self.long_whole or cell

    def _note_what_numbers_would_lose(self, rows: pa.Array, cells: pa.Array) -> None:
        if not self.code:
            chosen = pc.match_substring_regex(cells, _CODE)
            for cell in map(Cell, rows.filter(chosen)[:_SAMPLE].to_pylist(), cells.filter(chosen).to_pylist()):
                if not self.code and all(_is_too_long(value) for value in values_of(cell.text)):
                    self.code = cell
        if (is_lettered := pc.match_substring_regex(cells, _LETTERED)).true_count:
            at = is_lettered.index(True).as_py()
            self.lettered += is_lettered.true_count
            self.first_lettered = self.first_lettered or Cell(rows[at].as_py(), cells[at].as_py())
        self.has_long_decimal |= bool(pc.match_substring_regex(cells, _PAST_A_FLOAT).true_count)
        fractions = pc.struct_field(pc.extract_regex(cells, _DECIMAL), "fraction").drop_null()
        self.decimal_places.update(pc.binary_length(fractions).unique().to_pylist())
        self.has_trailing_zero |= bool(pc.match_substring_regex(fractions, r"\d0$").true_count)


def _is_long_whole(value: Value, text: str) -> bool:
    return isinstance(value, Decimal) and abs(value) >= _LARGEST_EXACT and "e" not in text.lower()


def _is_too_long(value: Value) -> bool:
    return isinstance(value, Decimal) and abs(value) >= _LARGEST_WHOLE


def decide(
    columns: list[Evidence], separator: str, origin: str, cells_of: Callable[[str], Iterable[pa.Array]]
) -> dict[str, Typing]:
    """Type each column. One whose own cells leave it open is read as the others of its file are.

    `cells_of` reads a column again, which only one of unevenly written decimals needs.
    """
    likeliest = {column.name: _likeliest(column) for column in columns}
    shown = {readings[0] for readings in likeliest.values() if len(readings) == 1}
    typings = {}
    for column in columns:
        readings = likeliest[column.name]
        if not readings:
            typings[column.name] = _as_text(column, origin)
        elif READINGS[readings[0]].kind == "number" and (reason := _why_no_numbers(column, cells_of)):
            typings[column.name] = Typing(why_text=reason)
        else:
            typings[column.name] = _typing(column, readings, shown, separator, origin)
    return typings


def _likeliest(column: Evidence) -> list[str]:
    """Return the reading that fits a column, or both of one kind if its cells do not settle which; or else none."""
    best = max(READINGS, key=column.fits.__getitem__)
    if not column.fits[best] or column.filled - column.fits[best] > _MOST_ODD * column.filled:
        return []
    rivals = [name for name, reading in READINGS.items() if reading.kind == READINGS[best].kind and name != best]
    return [best, *(name for name in rivals if column.only_fits[name] >= _MOST_ODD * column.only_fits[best])]


def _as_text(column: Evidence, origin: str) -> Typing:
    if column.sample and all(SHORT_YEAR.fullmatch(cell.text) for cell in column.sample):
        raise _unclear(origin, column.name, column.sample[0], "a date of any century")
    odd = [cell for cell in column.sample if not values_of(cell.text)]
    if _code_of(column) or 2 * max(column.fits.values(), default=0) <= column.filled:
        return Typing()
    example = f", such as {odd[0]}" if odd else ""
    return Typing(why_text=f"over a quarter of its cells are not written as the others are{example}")


def _why_no_numbers(column: Evidence, cells_of: Callable[[str], Iterable[pa.Array]]) -> str:
    """Say what reading a column as numbers would lose, if anything."""
    if code := _code_of(column):
        return f"{code} is a code"
    if len(column.currencies) > 1:
        return f"it has amounts in {' and '.join(sorted(column.currencies))}"
    is_uneven = column.has_trailing_zero and len(column.decimal_places) > 1
    if not (is_uneven or (column.has_long_decimal and column.decimal_places)):
        return ""
    decimals = (cells.filter(pc.match_substring_regex(cells, _DECIMAL)).unique() for cells in cells_of(column.name))
    spellings = pa.chunked_array(decimals, pa.string()).unique()
    return _merger(spellings) or (_numbering(spellings) if is_uneven else "")


def _code_of(column: Evidence) -> Cell | None:
    """Return a cell which shows that a column's digits are codes. A rare `14a` is only an odd cell."""
    are_years = column.fits["year"] >= (1 - _MOST_ODD) * column.filled
    is_often_lettered = column.lettered > _MOST_LETTERED * column.filled and not are_years
    return column.code or (column.first_lettered if is_often_lettered else None)


def _merger(decimals: pa.Array) -> str:
    """Name two decimals that would be one number, if there are any."""
    numbers = pc.replace_substring(decimals, ",", ".").cast(pa.float64())
    counts = numbers.value_counts()
    if not len(repeated := counts.field("values").filter(pc.greater(counts.field("counts"), 1))):
        return ""
    first, second = decimals.filter(pc.equal(numbers, repeated[0]))[:2].to_pylist()
    return f"{first!r} and {second!r} would be one number"


def _numbering(decimals: pa.Array) -> str:
    """Say why unevenly written decimals are a numbering, as museums' are, in which `1987.10` comes after `1987.9`."""
    if not pc.all(pc.match_substring_regex(decimals, r"^(1[89]|20)\d\d\.")).as_py():
        return ""
    padded = next(text for text in decimals.to_pylist() if re.search(r"[.,]\d+0$", text))
    return f"{padded!r} looks like a year and a count, and would lose its 0"


def _typing(column: Evidence, readings: list[str], shown: set[str], separator: str, origin: str) -> Typing:
    reading = readings[0]
    kind = READINGS[reading].kind
    if len(readings) > 1 and (cell := column.ambiguous.get(kind)):
        if column.only_fits[reading]:
            return Typing(why_text=f"its cells are written in two ways, and {cell} could be either")
        likely = _by_the_file(cell, set(readings), shown, separator)
        meanings = " or ".join(sorted(map(_shown, values_of(cell.text))))
        if likely is None and column.fits[reading] < column.filled:
            return Typing(why_text=f"{cell} could be {meanings}")
        if likely is None:
            raise _unclear(origin, column.name, cell, meanings)
        reading = likely
    widest = next(candidate for candidate in _WIDEST_FIRST if (reading, candidate) in column.types)
    if kind == "number" and column.long_whole:
        is_too_long = any(map(_is_too_long, values_of(column.long_whole.text)))
        if is_too_long or widest == pa.float64():
            return Typing(why_text=f"{column.long_whole} would be rounded")
    return Typing(reading, widest)


def _by_the_file(cell: Cell, readings: set[str], shown: set[str], separator: str) -> str | None:
    """Choose between two readings of a cell by what the file's other columns show, and else by its separator."""
    has_point = "decimal point" in readings and "," not in cell.text
    if has_point and not separator:  # a workbook's own numbers come with a point, whatever its text has
        return "decimal point"
    if likely := readings & shown:
        return likely.pop() if len(likely) == 1 else None
    return "decimal point" if has_point and separator != ";" else None  # decimal commas go with semicolons


def _shown(value: Value) -> str:
    return f"{value.normalize():f}" if isinstance(value, Decimal) else str(value)[:10]


def _unclear(origin: str, name: str, cell: Cell, meanings: str) -> InputError:
    return InputError(
        f"{origin}, row {cell.row}: {name} is {cell.text!r}, which could be {meanings}. Write dates as 2021-03-04 "
        "and numbers with no separator of thousands, or save the table as .xlsx or Parquet."
    )
