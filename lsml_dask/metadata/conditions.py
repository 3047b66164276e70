"""Conditions such as `year>=1900`. Each is parsed into a column, an operator and a value, and never run as code."""

import operator
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lsml_dask.arrays import Array
from lsml_dask.errors import InputError, plural
from lsml_dask.ids import normal
from lsml_dask.metadata.coded import Coded
from lsml_dask.metadata.kinds import column_named, comparable_kind, described
from lsml_dask.metadata.text import folded, has_word, normalised, words_of
from lsml_dask.tables.readings import MONTHS, READINGS, values_of

_OPERATOR = re.compile("!=|!~|<=|>=|==|=|<|>|~")
_ORDERS = {"=": operator.eq, "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_TRUTHS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_EXAMPLES = {"text": "abc", "number": "1900 or 12.5", "date": "2021-03-04", "true/false": "true or false"}
_YEAR_OR_MONTH = re.compile(r"(?P<year>\d{4})(?:[-/:](?P<month>\d\d?))?", re.ASCII)
_BETWEEN_VALUES = r"""\s*[,;|/\n"']\s*"""
_OFFSET = r"[+-]\d\d:\d\d$"


@dataclass(frozen=True)
class _Time:
    """A moment; or a day, a month or a year, which stands for all its moments."""

    start: np.datetime64  # in the unit that it lasts
    is_utc: bool = False  # it was written with a zone; otherwise it is compared with the clock where each item was


@dataclass(frozen=True)
class Condition:
    text: str
    column: str
    operator: str  # = < <= > >= or ~
    is_negated: bool
    value: str | bool | Decimal | _Time | None  # None stands for a missing one

    @classmethod
    def parse(cls, text: str, schema: pa.Schema) -> "Condition":
        if not (signs := list(_OPERATOR.finditer(text))):
            raise InputError(
                f"{text!r} is no condition. Write COLUMN=VALUE, or with != < <= > >=, or COLUMN~WORDS. "
                + described(schema)
            )
        sign = next((sign for sign in signs if text[: sign.start()].strip() in schema.names), signs[0])
        column = column_named(text[: sign.start()], schema)
        kind = comparable_kind(column, schema)
        written = normal(text[sign.end() :].encode(errors="backslashreplace").decode())
        comparison = sign[0].removeprefix("!").replace("==", "=")
        if comparison == "~" and not words_of(written):
            raise InputError(f"{text}: write the words to look for after the ~.")
        value = _value(written, "text" if comparison == "~" else kind) if written else None
        if value is None and (written or comparison != "="):
            raise InputError(f"{text}: {column} takes a value such as {_EXAMPLES[kind]}. {described(schema)}")
        return cls(text, column, comparison, sign[0].startswith("!"), value)

    def holds(self, column: Coded) -> Array:
        """Tell for each code, and last for no value, whether it passes. A list passes if any element does."""
        if self.value is None:
            passed = ~column.codes_having(np.ones(len(column.elements), bool))
        elif self.operator == "~":
            passed = _with_words(column, str(self.value))
        else:
            passed = column.codes_having(self._compared(column))
        return ~passed if self.is_negated else passed

    def _compared(self, column: Coded) -> Array:
        """Compare each element with the value, as a person would."""
        elements = column.elements
        compare = _ORDERS[self.operator]
        if isinstance(self.value, _Time):
            return compare(_moments(elements, self.value.is_utc).astype(self.value.start.dtype), self.value.start)
        if isinstance(self.value, Decimal):
            return _compared_numbers(elements, self.operator, self.value)
        if isinstance(self.value, bool):
            return compare(_as_numpy(elements), self.value)
        if self.operator == "=":
            return _as_numpy(pc.equal(normalised(elements), self.value).fill_null(False))
        self._check_alphabetical(elements)
        return compare(_as_numpy(column.folded_elements), folded(pa.array([self.value]))[0].as_py())

    def _check_alphabetical(self, texts: pa.Array) -> None:
        """Refuse to put numbers or dates in the order of the alphabet, in which 9 comes after 10."""
        with_digits = pc.match_substring_regex(texts, r"\pN").true_count
        months = pc.is_in(pc.ascii_lower(texts), pa.array(list(MONTHS))).true_count
        if re.search(r"\d", str(self.value)) or 2 * (with_digits + months) > len(texts):
            odd = next((text for text in texts[:1000].to_pylist() if not values_of(text)), None)
            example = f", such as {odd!r}" if odd else " that only looks like values"
            raise InputError(
                f"{self.text}: {self.column} holds text{example}, which has no order as numbers and dates have. "
                "Write its cells as numbers or as dates like 2021-03-04, or use = or ~."
            )

    def hint(self, column: Coded) -> str | None:
        """Point to `~` if `=` passes over items that a person would expect it to find."""
        if self.operator != "=" or not isinstance(self.value, str) or not words_of(self.value):
            return None
        texts = column.folded_elements
        words = words_of(self.value)
        is_equal = self._compared(column)
        has_equal = column.having(is_equal)
        if has_equal.any():
            wanted = re.escape(folded(pa.array([self.value]))[0].as_py())
            is_near = _as_numpy(pc.match_substring_regex(texts, rf"(^|{_BETWEEN_VALUES}){wanted}($|{_BETWEEN_VALUES})"))
        else:
            is_near = np.all([has_word(texts, word) for word in words], axis=0)
        is_near &= ~is_equal & (column.element_counts > 0)
        if not (count := int(np.sum(column.having(is_near) & ~has_equal))):
            return None
        example = column.elements[int(np.argmax(is_near))].as_py()
        effect, sign = ("lets through", "!~") if self.is_negated else ("misses", "~")
        return (
            f"{self.text} compares whole cells, letter by letter, so it {effect} {plural(count, 'item')} such as "
            f"{example[:60]!r}. To look for the words in any case, write {self.column}{sign}{self.value}."
        )


def _as_numpy(values: pa.Array) -> Array:
    return values.to_numpy(zero_copy_only=False, writable=True)


def _with_words(column: Coded, text: str) -> Array:
    return np.all([column.codes_having(has_word(column.folded_elements, word)) for word in words_of(text)], axis=0)


def _compared_numbers(numbers: pa.Array, comparison: str, value: Decimal) -> Array:
    """Compare floats at their own precision, and whole or decimal numbers exactly, however long they are."""
    compare = _ORDERS[comparison]
    values = _as_numpy(numbers)
    if pa.types.is_floating(numbers.type):
        with np.errstate(over="ignore"):
            return compare(values, values.dtype.type(value))
    if pa.types.is_decimal(numbers.type):
        return compare(values, value).astype(bool)
    whole, rest = divmod(Fraction(value), 1)
    if not rest:
        return compare(values, whole)
    return np.where(values <= whole, compare(0, rest), compare(1, rest))


def _moments(times: pa.Array, in_utc: bool) -> Array:
    """Return times as the clock showed them where they were taken, or in UTC. One with no zone is the same in both."""
    if pa.types.is_string(times.type):
        if in_utc:
            zoned = pc.if_else(
                pc.match_substring_regex(times, _OFFSET), times, pc.binary_join_element_wise(times, "Z", "")
            )
            times = zoned.cast(pa.timestamp("us", "UTC"))
        else:
            times = pc.replace_substring_regex(times, _OFFSET, "").cast(pa.timestamp("us"))
    elif pa.types.is_timestamp(times.type) and not in_utc:
        times = pc.local_timestamp(times)
    return _as_numpy(times)


def _value(text: str, kind: str) -> str | bool | Decimal | _Time | None:
    """Read what a condition compares with. None if it is no value of this kind, or could be two."""
    if kind == "text":
        return text
    if kind == "true/false":
        return _TRUTHS.get(text.casefold())
    if kind == "date" and (period := _YEAR_OR_MONTH.fullmatch(text)):
        with suppress(ValueError):
            return _Time(np.datetime64(f"{period['year']}-{period['month']:0>2}" if period["month"] else text))
    if kind == "number" and "," not in text:
        meanings = {READINGS["decimal point"].read(text.removeprefix("+"))}
    else:
        meanings = {*values_of(text, kind)}
    value = meanings.pop() if len(meanings) == 1 else None
    if isinstance(value, datetime) and value.tzinfo:
        return _Time(np.datetime64(value.astimezone(UTC).replace(tzinfo=None)), is_utc=True)
    return _Time(np.datetime64(value)) if isinstance(value, date) else value


def holding(conditions: Sequence[Condition], column: Coded) -> Array:
    """Tell for each item whether it meets conditions on one column. Several with = mean any of them."""
    choices: list[Array] = []
    others: list[Array] = []
    for condition in conditions:
        is_choice = condition.operator == "=" and not condition.is_negated
        (choices if is_choice else others).append(condition.holds(column))
    if choices:
        others.append(np.any(choices, axis=0))
    return np.all(others, axis=0)[column.codes]
