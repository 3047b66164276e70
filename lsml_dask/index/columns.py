"""The columns of a generation, by row: those of its tables of metadata, and two that are built in."""

import json
from collections.abc import Callable, Sequence
from functools import cache, cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic_core import to_json

from lsml_dask.arrays import Array, Table, groups, spans
from lsml_dask.errors import InputError
from lsml_dask.index.copies import copy_groups
from lsml_dask.index.gathered import of_segments
from lsml_dask.metadata.conditions import Condition, column_named, holding, listing
from lsml_dask.storage import schema
from lsml_dask.storage.cache import ChunkCache, remembering
from lsml_dask.storage.generations import Generation
from lsml_dask.storage.tables import KeptTable

FOLDER, DUPLICATE = "folder", "duplicate"
_BLOCK_ROWS = 1 << 18
_CELL_BYTES = 32


class Coded:
    """A column as a number for each row: the place of its value among the distinct ones, or -1 if it has none."""

    def __init__(self, codes: Array, values: Callable[[], pa.Array]) -> None:
        self.codes, self._values = codes, values

    @cached_property
    def values(self) -> pa.Array:
        return self._values()

    @cached_property
    def counts(self) -> Array:
        """Of each code, and last 0, for no value."""
        return np.append(np.bincount(self.codes[self.codes >= 0]), 0)


class _Column:
    """Of one kept table."""

    def __init__(self, table: KeptTable, name: str, kind: pa.DataType) -> None:
        self.table, self._size = table, table.manifest.part_rows
        self._read: Callable[[int], Any] = lambda number: table.part(number, [name])[name].cast(kind).combine_chunks()
        self._part: Callable[[int], Any] = ChunkCache(self._read, self._size * _CELL_BYTES)
        self._none = pa.nulls(1, kind)

    def take(self, rows: Array) -> pa.Array:
        """Null for a row of -1."""
        pieces, places, count = [self._none], np.zeros(len(rows), np.int64), 1
        for number, at in groups(rows // self._size + 1):
            if number:
                pieces.append(self._part(number - 1).take(rows[at] % self._size))
                places[at], count = count + np.arange(len(at)), count + len(at)
        return pa.concat_arrays(pieces).take(places)

    def parts(self) -> list[pa.Array]:
        return [self._read(number) for number in range(len(self.table.manifest.parts))]


class Metadata:
    """Taking some rows reads only their parts. A column that is filtered or grouped by is held whole, as `Coded`."""

    def __init__(self, generation: Generation) -> None:
        self._generation, self._keys = generation, generation.cached(schema.KEYS)
        self._ids = generation.cached(schema.IDS)
        self._coded, self._passing = remembering(self._code, 8), remembering(self._test, 4)
        self._columns, self._joined = remembering(self._holding), remembering(self._join)

    @cached_property
    def _schemas(self) -> list[pa.Schema]:
        return [table.schema.remove(0) for table in self._generation.tables]

    @property
    def supplied(self) -> list[str]:
        """The names of the columns that are not built in."""
        return list(dict.fromkeys(name for own in self._schemas for name in own.names))

    @cached_property
    def schema(self) -> pa.Schema:
        """A table's own column takes the place of one that is built in."""
        kept = merged_schema(self._schemas)
        return pa.schema([*kept, *(pa.field(own, pa.string()) for own in (FOLDER, DUPLICATE) if own not in kept.names)])

    def _holding(self, name: str) -> list[_Column]:
        tables = zip(self._generation.tables, self._schemas, strict=True)
        return [_Column(table, name, self.schema.field(name).type) for table, own in tables if name in own.names]

    def take(self, rows: Array, names: Sequence[str]) -> pa.Table:
        """A row of -1 has no values."""
        names, rows = list(dict.fromkeys(column_named(name, self.schema) for name in names)), np.asarray(rows, int)
        present = rows[rows >= 0]
        found = cache(lambda path: self._table_rows(path, self._keys[present]))

        def values(name: str) -> pa.Array:
            if columns := [own.take(found(own.table.path)) for own in reversed(self._columns(name))]:
                return pc.coalesce(*columns) if len(columns) > 1 else columns[0]
            if name == FOLDER:
                return _top_folders(self._paths[present])
            return pa.array(self._ids[self.coded(DUPLICATE).codes[present]].tolist(), pa.string())

        places = pa.array(np.cumsum(rows >= 0) - 1, mask=rows < 0)
        return pa.table({name: values(name).take(places) for name in names})

    def as_json(self, rows: Array, names: Sequence[str]) -> list[dict[str, Any]]:
        """Dates are written as in ISO 8601, and NaN as null."""
        table = self.take(rows, names)
        fields = [own.with_type(pa.float64()) if pa.types.is_decimal(own.type) else own for own in table.schema]
        return json.loads(to_json(table.cast(pa.schema(fields)).to_pylist(), bytes_mode="base64", inf_nan_mode="null"))

    def _table_rows(self, path: str, keys: Array) -> Array:
        return next(table for table in self._generation.tables if table.path == path).lookup.meant(keys)

    @cached_property
    def _paths(self) -> Table:
        """Where the ids are a catalogue's, the segments know the files."""
        manifest = self._generation.manifest
        if manifest.recipe.item_shape is not None or manifest.root == manifest.source:
            return self._ids
        return of_segments(self._generation, schema.LOCATIONS, cached=True)

    def coded(self, name: str) -> Coded:
        return self._coded(column_named(name, self.schema))

    def _code(self, name: str) -> Coded:
        blocks = spans(self._generation.manifest.items, _BLOCK_ROWS)
        if not (columns := self._columns(name)):
            if name == DUPLICATE:
                return Coded(copy_groups(self._generation), partial(_as_arrow, self._ids, blocks))
            return _encoded([_top_folders(self._paths[block]) for block in blocks])
        if pa.types.is_nested(kind := self.schema.field(name).type) or isinstance(kind, pa.BaseExtensionType):
            raise InputError(f"{name} is a column of {kind}, which cannot be compared. {listing(self.schema)}")
        parts = [column.parts() for column in columns]
        whole, first = _encoded([part for own in parts for part in own]), 0
        codes = np.full(self._generation.manifest.items, -1, np.int32)
        for column, own in zip(columns, parts, strict=True):
            rows = self._joined(column.table.path)
            np.copyto(codes, found := whole.codes[first + rows], where=(rows >= 0) & (found >= 0))
            first += sum(map(len, own))
        values = whole.values
        return Coded(codes, lambda: values)

    def _join(self, path: str) -> Array:
        """The table's row for each item, or -1."""
        blocks = spans(self._generation.manifest.items, 4 * _BLOCK_ROWS)
        return np.concatenate([self._table_rows(path, self._generation[schema.KEYS][block]) for block in blocks])

    def passing(self, where: Sequence[str]) -> Array:
        """Whether each row meets the conditions."""
        return self._passing(tuple(where))

    def _test(self, where: tuple[str, ...]) -> Array:
        conditions, passed = [Condition.parse(text, self.schema) for text in where], np.ones(len(self._keys), bool)
        for name in dict.fromkeys(own.column for own in conditions):
            column = self.coded(name)
            passed &= holding([own for own in conditions if own.column == name], column.values)[column.codes]
        return passed


def merged_schema(schemas: list[pa.Schema]) -> pa.Schema:
    try:
        return pa.unify_schemas(schemas or [pa.schema([])], promote_options="permissive")
    except (pa.ArrowTypeError, pa.ArrowInvalid) as error:
        raise InputError(f"Two tables of metadata have one column with two types. Rename one. {error}") from None


def _as_arrow(texts: Table, blocks: list[slice]) -> pa.Array:
    return pa.concat_arrays([pa.array(texts[block].tolist(), pa.string()) for block in blocks])


def _encoded(parts: list[pa.Array]) -> Coded:
    column = pa.chunked_array(parts)
    if pa.types.is_floating(column.type):
        column = pc.if_else(pc.is_nan(column), None, column)
    coded = column.dictionary_encode().combine_chunks()
    values = coded.dictionary
    return Coded(coded.indices.fill_null(-1).to_numpy(), lambda: values)


def _top_folders(paths: Array) -> pa.Array:
    """A file at the top has none."""
    found = pc.extract_regex(pa.array(paths.tolist(), pa.string()), r"^(?:\w+://[^/]*)?/?(?P<folder>[^/]+)/")
    return pc.struct_field(found, "folder")
