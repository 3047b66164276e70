"""Write tables as CSV or Parquet, a block at a time. A file replaces its predecessor only once it is whole."""

import csv
import io
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from lsml_dask.arrays import Array
from lsml_dask.errors import InputError
from lsml_dask.index.columns import Metadata
from lsml_dask.storage.disk import replacing

TABLE_SUFFIXES = (".csv", ".parquet")

_TEXT_TYPES = (pa.string(), pa.large_string(), pa.string_view())
_BINARY_TYPES = (pa.binary(), pa.large_binary(), pa.binary_view())


def beside(table: pa.Table, metadata: Metadata, rows: Array, names: Sequence[str]) -> pa.Table:
    """Add the named columns of the metadata to a table, whose rows stand for the items at `rows`."""
    return widened(table, metadata.take(rows, names)) if names else table


def widened(table: pa.Table, columns: pa.Table, reserved: Collection[str] = ()) -> pa.Table:
    """Append columns to a table. One whose name is reserved, or is in the table already, gets a prefix."""
    for name, column in zip(columns.column_names, columns.columns, strict=True):
        if name in table.column_names or name in reserved:
            while name in table.column_names or name in columns.column_names:
                name = f"metadata_{name}"
        table = table.append_column(name, column)
    return table


def as_texts(table: pa.Table) -> pa.Array:
    """Return a text for each row, so that rows can be compared whatever their types, and with their nulls."""
    return pa.array(map(repr, table.to_pylist()), pa.string())


def guarded(text: Any) -> Any:
    """Put an apostrophe before each text that a spreadsheet would run as a formula."""
    return pc.replace_substring_regex(text, r"^([=+\-@\t\r])", r"'\1")


def write_table(path: Path, tables: Iterable[pa.Table], origin: Mapping[str, str] | None = None) -> int:
    """Stream at least one table into a file, and return the number of rows. Parquet keeps `origin` as its metadata."""
    tables = iter(tables)
    first = next(tables)
    with replacing(path) as file:
        if path.suffix.lower() == ".csv":
            return _write_csv(file, first, tables)
        return _write_parquet(file, first, tables, origin or {})


def _write_parquet(file: BinaryIO, first: pa.Table, others: Iterable[pa.Table], origin: Mapping[str, str]) -> int:
    count = 0
    fields = first.schema.with_metadata(origin)
    with pa.parquet.ParquetWriter(file, fields, use_dictionary=False, write_statistics=fields.names[:1]) as writer:
        for table in chain([first], others):
            writer.write_table(table)
            count += len(table)
    return count


def _write_csv(file: BinaryIO, first: pa.Table, others: Iterable[pa.Table]) -> int:
    if nested := [field.name for field in first.schema if pa.types.is_nested(field.type)]:
        raise InputError(f"The column {nested[0]} holds several values in a cell, which CSV cannot. Write .parquet.")
    header = io.StringIO()  # Arrow's writer would quote every name
    csv.writer(header, lineterminator="\n").writerow(guarded(first.column_names).to_pylist())
    file.write(header.getvalue().encode())
    count = 0
    for table in chain([first], others):
        cells = pa.table([_for_csv(column) for column in table.columns], table.column_names)
        pa.csv.write_csv(cells, file, pa.csv.WriteOptions(include_header=False))
        count += len(table)
    return count


def _for_csv(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Turn a column that holds text in any of Arrow's ways into guarded text. Numbers and dates stay as they are."""
    kind = column.type
    if isinstance(kind, pa.BaseExtensionType):
        return _for_csv(column.cast(kind.storage_type))
    if pa.types.is_dictionary(kind):
        return _for_csv(column.cast(kind.value_type))
    if kind in _BINARY_TYPES or pa.types.is_fixed_size_binary(kind):
        texts = [None if cell is None else cell.decode(errors="backslashreplace") for cell in column.to_pylist()]
        return guarded(pa.chunked_array([texts], pa.string()))
    return guarded(column.cast(pa.string())) if kind in _TEXT_TYPES else column
