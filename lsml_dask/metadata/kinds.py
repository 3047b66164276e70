"""The kinds of column, in a user's words, and the column that a user's name means."""

import pyarrow as pa

from lsml_dask.errors import InputError
from lsml_dask.ids import normal
from lsml_dask.tables.parquet import is_list

# Marks a column of ISO 8601 text as dates. No Arrow type holds times that each have their own zone.
ZONED_TIMES = {b"kind": b"date"}

_TESTS = {
    "text": [pa.types.is_string, pa.types.is_large_string],
    "number": [pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal],
    "date": [pa.types.is_date, pa.types.is_timestamp],
    "true/false": [pa.types.is_boolean],
}


def kind_of(column: pa.Field | pa.DataType) -> str:
    if isinstance(column, pa.Field):
        return "date" if column.metadata == ZONED_TIMES else kind_of(column.type)
    if is_list(column):
        return f"list of {kind_of(column.value_type)}"
    return next((kind for kind, tests in _TESTS.items() if any(test(column) for test in tests)), str(column))


def comparable_kind(name: str, schema: pa.Schema) -> str:
    """Return the kind of a column's values, or of its lists' elements. Refuse one that no filter can compare."""
    kind = kind_of(schema.field(name))
    if kind.removeprefix("list of ") not in _TESTS:
        raise InputError(f"{name} is a column of {kind}, which cannot be compared. {described(schema)}")
    return kind.removeprefix("list of ")


def described(schema: pa.Schema) -> str:
    return "The columns are: " + ", ".join(f"{field.name} ({kind_of(field)})" for field in schema) + "."


def column_named(name: str, schema: pa.Schema) -> str:
    """Find a column by its name, in any letter case."""
    if name in schema.names:
        return name
    for column in schema.names:
        if normal(column).casefold() == normal(name).casefold():
            return column
    raise InputError(f"There is no column {name.strip()!r}. {described(schema)}")
