"""The columns of a generation, by row: those of its tables of metadata, and those that are built in."""

import json
import logging
from collections.abc import Callable, Sequence
from functools import cache, cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic_core import to_json

from lsml_dask.arrays import Array, groups, spans
from lsml_dask.errors import InputError
from lsml_dask.index.built_in import BUILT_IN
from lsml_dask.metadata.coded import Coded
from lsml_dask.metadata.conditions import Condition, holding
from lsml_dask.metadata.kinds import column_named, comparable_kind, kind_of
from lsml_dask.storage import schema
from lsml_dask.storage.cache import ChunkCache, remembering
from lsml_dask.storage.generations import Generation
from lsml_dask.storage.tables import KeptTable

log = logging.getLogger(__name__)

_BLOCK_ROWS = 1 << 20
_CELL_BYTES = 32


class _StoredColumn:
    """One column of one table of metadata."""

    def __init__(self, table: KeptTable, field: pa.Field) -> None:
        self.table = table
        self._field = field
        self._part_rows = table.manifest.part_rows
        self._part: Callable[[int], Any] = ChunkCache(self._read, self._part_rows * _CELL_BYTES)

    def _read(self, number: int) -> Any:
        name = self._field.name
        try:
            return self.table.part(number, [name])[name].cast(self._field.type).combine_chunks()
        except pa.ArrowInvalid as error:
            raise _two_types(error) from None

    def take(self, rows: Array) -> pa.Array:
        """Return the values in some rows of the table. A row of -1 has none."""
        pieces = [pa.nulls(1, self._field.type)]
        places = np.zeros(len(rows), np.int64)
        count = 1
        for number, at in groups(rows // self._part_rows + 1):
            if number:
                pieces.append(self._part(number - 1).take(rows[at] % self._part_rows))
                places[at] = count + np.arange(len(at))
                count += len(at)
        return pa.concat_arrays(pieces).take(places)

    def parts(self) -> list[pa.Array]:
        return [self._read(number) for number in range(len(self.table.manifest.parts))]


class Metadata:
    """Taking some rows reads only their parts. A column that is filtered or grouped by is held whole, as `Coded`."""

    def __init__(self, generation: Generation) -> None:
        self._generation = generation
        self._keys = generation.cached(schema.KEYS)
        self._built_in = {name: column(generation) for name, column in BUILT_IN.items()}
        self._stored = remembering(self._find_stored)
        self._joined = remembering(self._join)
        self._coded = remembering(self._code, 8)
        self._passing = remembering(self._test, 4)
        self._hints = remembering(self._find_hints, 64)

    @cached_property
    def _schemas(self) -> list[pa.Schema]:
        """The schema of each table, without its ids."""
        return [table.schema.remove(0) for table in self._generation.tables]

    @property
    def supplied(self) -> list[str]:
        """The names of the columns that are not built in."""
        return list(dict.fromkeys(name for table in self._schemas for name in table.names))

    @cached_property
    def schema(self) -> pa.Schema:
        """All the columns. One that a table supplies takes the place of one that is built in."""
        supplied = merged_schema(self._schemas)
        built_in = [pa.field(name, column.type) for name, column in BUILT_IN.items() if name not in supplied.names]
        return pa.schema([*supplied, *built_in])

    @property
    def kinds(self) -> dict[str, str]:
        """What each column holds, in a user's words."""
        return {field.name: kind_of(field) for field in self.schema}

    def _find_stored(self, name: str) -> list[_StoredColumn]:
        tables = zip(self._generation.tables, self._schemas, strict=True)
        return [_StoredColumn(table, self.schema.field(name)) for table, columns in tables if name in columns.names]

    def take(self, rows: Array, names: Sequence[str]) -> pa.Table:
        """Return some columns of some items. A row of -1 has no values."""
        rows = np.asarray(rows, int)
        present = rows[rows >= 0]
        table_rows = cache(lambda path: self._table_rows(path, self._keys[present]))

        def values(name: str) -> pa.Array:
            latest_first = [column.take(table_rows(column.table.path)) for column in reversed(self._stored(name))]
            if not latest_first:
                return self._built_in[name].take(present)
            return pc.coalesce(*latest_first) if len(latest_first) > 1 else latest_first[0]

        places = pa.array(np.cumsum(rows >= 0) - 1, mask=rows < 0)
        spelt = dict.fromkeys(column_named(name, self.schema) for name in names)
        return pa.table({name: values(name).take(places) for name in spelt})

    def as_json(self, rows: Array, names: Sequence[str]) -> list[dict[str, Any]]:
        """Return the same as `take`, with dates as in ISO 8601 and NaN as null."""
        table = self.take(rows, names)
        table = table.cast(pa.schema(field.with_type(_json_type(field.type)) for field in table.schema))
        return json.loads(to_json(table.to_pylist(), bytes_mode="base64", inf_nan_mode="null"))

    def _table_rows(self, path: str, keys: Array) -> Array:
        return next(table for table in self._generation.tables if table.path == path).lookup.meant(keys)

    def coded(self, name: str) -> Coded:
        return self._coded(column_named(name, self.schema))

    def _code(self, name: str) -> Coded:
        if not (columns := self._stored(name)):
            return Coded(*self._built_in[name].coded())
        kind = self.schema.field(name).type
        if pa.types.is_nested(kind) or isinstance(kind, pa.BaseExtensionType):
            comparable_kind(name, self.schema)  # which refuses all of those but lists of plain values
        parts = [column.parts() for column in columns]
        whole = Coded.of(pa.chunked_array([part for table in parts for part in table]))
        codes = np.full(self._generation.manifest.items, -1, np.int32)
        first = 0
        for column, table in zip(columns, parts, strict=True):
            rows = self._joined(column.table.path)
            found = whole.codes[first + rows]
            np.copyto(codes, found, where=(rows >= 0) & (found >= 0))
            first += sum(map(len, table))
        values = whole.values
        return Coded(codes, lambda: values, has_lists=whole.has_lists)

    def _join(self, path: str) -> Array:
        """Return a table's row for each item, or -1."""
        blocks = spans(self._generation.manifest.items, _BLOCK_ROWS)
        return np.concatenate([self._table_rows(path, self._generation[schema.KEYS][block]) for block in blocks])

    def passing(self, where: Sequence[str]) -> Array:
        """Tell for each item whether it meets the conditions."""
        return self._passing(tuple(where))

    def _test(self, where: tuple[str, ...]) -> Array:
        conditions = [Condition.parse(text, self.schema) for text in where]
        passed = np.ones(len(self._keys), bool)
        for name in dict.fromkeys(condition.column for condition in conditions):
            passed &= holding([condition for condition in conditions if condition.column == name], self.coded(name))
        self.hints(where)
        return passed

    def hints(self, where: Sequence[str]) -> list[str]:
        """Say where a condition passes over items that it was probably meant for. Each is also logged, once."""
        return [hint for text in where for hint in self._hints(text)]

    def _find_hints(self, text: str) -> list[str]:
        condition = Condition.parse(text, self.schema)
        if not (hint := condition.hint(self.coded(condition.column))):
            return []
        log.warning("%s", hint)
        return [hint]


def merged_schema(schemas: list[pa.Schema]) -> pa.Schema:
    """Join the columns of several tables, and refuse one that has two types which cannot be joined."""
    try:
        merged = pa.unify_schemas(schemas or [pa.schema([])], promote_options="permissive")
    except (pa.ArrowTypeError, pa.ArrowInvalid) as error:
        raise _two_types(error) from None
    for field in (field for table in schemas for field in table):
        if kind_of(field) != (kind := kind_of(merged.field(field.name))) and "date" in (kind, kind_of(field)):
            raise _two_types(f"{field.name} holds {kind} and {kind_of(field)}.")
    return merged


def _two_types(detail: object) -> InputError:
    return InputError(f"Two tables of metadata have one column with two types. Rename one. {detail}")


def _json_type(kind: pa.DataType) -> pa.DataType:
    """Choose the type in which JSON shows a column. A whole decimal is never rounded."""
    if not pa.types.is_decimal(kind):
        return kind
    if kind.scale:
        return pa.float64()
    return pa.int64() if kind.precision <= 18 else pa.string()
