"""Conditions such as `year>=1900`. Each is parsed into a column, a comparison and a value, and never run as code."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, time
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lsml_dask.arrays import Array
from lsml_dask.errors import InputError
from lsml_dask.metadata.readings import decimal_point, values_of

_COMPARISONS = {"!=": "not_equal", "<=": "less_equal", ">=": "greater_equal", "==": "equal", "=": "equal"}
_COMPARISONS |= {"<": "less", ">": "greater"}
_OPERATOR = re.compile("|".join(_COMPARISONS))
_TRUTHS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_EXAMPLES = {"text": "", "number": "1900 or 12.5", "date": "2021-03-04", "true/false": "true or false"}


def kind_of(type_: pa.DataType) -> str:
    """In a user's words."""
    tests = {
        "text": [pa.types.is_string],
        "number": [pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal],
        "date": [pa.types.is_date, pa.types.is_timestamp],
        "true/false": [pa.types.is_boolean],
    }
    return next((kind for kind, own in tests.items() if any(test(type_) for test in own)), str(type_))


def listing(schema: pa.Schema) -> str:
    return "The columns are: " + ", ".join(f"{field.name} ({kind_of(field.type)})" for field in schema) + "."


def column_named(name: str, schema: pa.Schema) -> str:
    """In any letter case."""
    for own in sorted(schema.names, key=lambda own: own != name):
        if own.casefold() == name.strip().casefold():
            return own
    raise InputError(f"There is no column {name.strip()!r}. {listing(schema)}")


@dataclass(frozen=True)
class Condition:
    text: str
    column: str
    comparison: str
    value: object  # None stands for a missing one

    @classmethod
    def parse(cls, text: str, schema: pa.Schema) -> "Condition":
        if not (operators := list(_OPERATOR.finditer(text))):
            raise InputError(f"{text!r} is no condition. Write COLUMN=VALUE, or with != < <= > >=. {listing(schema)}")
        found = next((own for own in operators if text[: own.start()].strip() in schema.names), operators[0])
        column, written = column_named(text[: found.start()], schema), text[found.end() :].strip()
        comparison, kind = _COMPARISONS[found[0]], kind_of(schema.field(column).type)
        if kind not in _EXAMPLES:
            raise InputError(f"{text}: a column of {kind} cannot be compared. {listing(schema)}")
        if not written and comparison in ("equal", "not_equal"):
            return cls(text, column, comparison, None)
        if not written or (value := _value(written, kind)) is None:
            raise InputError(f"{text}: {column} takes a value such as {_EXAMPLES[kind] or 'abc'}. {listing(schema)}")
        return cls(text, column, comparison, value)

    def holds(self, values: pa.Array) -> Array:
        """For each value, and last for a missing one, which is unlike all others and neither less nor greater."""
        if self.value is None:
            passed, missing = pa.repeat(self.comparison == "not_equal", len(values)), self.comparison == "equal"
        else:
            passed, missing = pc.call_function(self.comparison, self._alike(values)), self.comparison == "not_equal"
        return pa.concat_arrays([passed.fill_null(missing), pa.array([missing])]).to_numpy(zero_copy_only=False)

    def _alike(self, values: pa.Array) -> list[object]:
        """The values and its own, in types that compare as a person would compare them."""
        value = self.value
        if isinstance(value, str):
            if self.comparison not in ("equal", "not_equal") and values_of(value):
                odd = next((f", such as {text!r}" for text in values.to_pylist() if text and not values_of(text)), "")
                raise InputError(f"{self.text}: {self.column} holds text{odd}, which has no order as numbers have.")
            return [pc.utf8_normalize(values, "NFC"), value]
        if isinstance(value, datetime):
            values = pc.local_timestamp(values) if pa.types.is_timestamp(values.type) else values
            own = pa.scalar(value.date() if value.time() == time() else value)  # a date stands for its whole day
            return [values.cast(own.type, safe=False), own]
        if isinstance(value, bool):
            return [values, value]
        if pa.types.is_float32(values.type):
            return [values, pa.scalar(float(value), values.type)]  # type: ignore[arg-type]
        is_whole = pa.types.is_integer(values.type) and isinstance(value, int)
        return [values.cast(pa.decimal128(20) if is_whole else pa.float64(), safe=False), value]


def _value(text: str, kind: str) -> object:
    if kind == "text":
        return normalize("NFC", text.encode(errors="backslashreplace").decode())
    if kind == "true/false":
        return _TRUTHS.get(text.casefold())
    if kind == "number" and "," not in text:
        return decimal_point(text.removeprefix("+"))
    meanings = [value for value in values_of(text) if kind == "date" or not isinstance(value, bool | datetime)]
    return meanings[0] if len(meanings) == 1 and isinstance(meanings[0], datetime) == (kind == "date") else None


def holding(conditions: Sequence[Condition], values: pa.Array) -> Array:
    """For conditions on one column, as `Condition.holds`. All must hold, but several with = mean any of them."""
    choices = [own.holds(values) for own in conditions if own.comparison == "equal"]
    others = [own.holds(values) for own in conditions if own.comparison != "equal"]
    return np.all([*others, *([np.any(choices, axis=0)] if choices else [])], axis=0)
