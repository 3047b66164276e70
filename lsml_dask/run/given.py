"""What Python gives in place of files: arrays, mappings and data frames.

Tables become Parquet files of the store, which later runs remember like any other file.
"""

import os
from collections.abc import Iterable, Iterator, Mapping, Set, Sized
from contextlib import contextmanager
from dataclasses import dataclass, field
from hashlib import blake2b
from typing import Any

import numpy as np
import pyarrow as pa

from lsml_dask.compute.dask_arrays import is_dask, with_sizes
from lsml_dask.errors import InputError
from lsml_dask.feedback.columns import LABEL_COLUMNS
from lsml_dask.ids import Lookup, cell_text, escape
from lsml_dask.metadata.importing import naming_keys
from lsml_dask.search.query import texts
from lsml_dask.sources.extras import spelt
from lsml_dask.sources.memory import IN_MEMORY, Arrays
from lsml_dask.sources.parquet import vector_columns
from lsml_dask.storage.commits import TABLES
from lsml_dask.storage.generations import Generation
from lsml_dask.storage.store import Store
from lsml_dask.storage.tables import KeptTable, encoded, write_kept_table

Tables = dict[str, list[pa.Table]]  # by setting

_IN_ORDER = {"pairs": ["a", "b", "similar", "weight"], "triplets": ["query", "closer", "farther"]}


@dataclass(frozen=True)
class Given:
    source: str
    options: dict[str, Any]  # the others
    arrays: Arrays | None = None
    tables: Tables = field(default_factory=dict)

    @classmethod
    def of(cls, source: Any, ids: Any, options: dict[str, Any]) -> "Given":
        options, arrays, tables = dict(options), None, Tables()
        if not _is_path(source):
            arrays, kept = _arrays(source, ids, options)
            tables |= {"metadata": [kept]} if kept else {}
        elif ids is not None:
            raise InputError("ids= names the rows of an array in memory. For a file, give id_column=.")
        for name in ("labels", "pairs", "triplets", "metadata"):
            if isinstance(value := options.get(name), Iterator | Set):
                value = options[name] = list(value)
            if isinstance(value, Sized) and not _is_paths(value):
                tables.setdefault(name, []).append(_table(name, options.pop(name), arrays, options.get("id_column")))
        return cls(IN_MEMORY if arrays else os.fspath(source), options, arrays, tables)


def _is_path(value: Any) -> bool:
    return isinstance(value, str | os.PathLike)


def _is_paths(value: Any) -> bool:
    return _is_path(value) or (isinstance(value, list | tuple) and all(map(_is_path, value)))


def _is_frame(value: Any) -> bool:
    return hasattr(value, "columns") and hasattr(value, "__arrow_c_stream__")


def _texts(ids: Iterable[Any]) -> list[str]:
    return [escape(cell_text(name)) for name in (ids.tolist() if hasattr(ids, "tolist") else ids)]


def _arrow(value: Any, name: str) -> pa.Table:
    try:
        return pa.table(value).replace_schema_metadata()
    except (pa.ArrowException, TypeError, ValueError) as error:
        raise InputError(f"{name} cannot be read as a table: {error}") from None


def _with_ids(frame: Any, name: str, id_column: str | None) -> pa.Table:
    """With a first column `id`, taken from the column of ids or from pandas' index, if there is either."""
    table, index = _arrow(frame, name), getattr(frame, "index", None)
    names = [str(own) for own in frame.columns] if index is not None else table.column_names
    folded = {own.casefold(): own for own in names}
    is_named = index is not None and bool(index.name or index.tolist() != list(range(len(index))))
    usual = [] if is_named else LABEL_COLUMNS["id"].names
    found = next(filter(None, (folded.get(own.casefold()) for own in (id_column or "id", "id", *usual))), None)
    others = table.select([own for own in names if own != found])
    ids = table[found].to_pylist() if found else index if is_named else None
    return others if ids is None else others.add_column(0, "id", [_texts(ids)])


def _arrays(source: Any, ids: Any, options: dict[str, Any]) -> tuple[Arrays, pa.Table | None]:
    """Also the columns of a data frame that are to be kept."""
    kept = None
    if isinstance(source, Mapping):
        ids, source = source.keys() if ids is None else ids, list(source.values())
    elif _is_frame(source):
        table = _with_ids(source, "The source", options.pop("id_column", None))
        names = [spelt(name, table.column_names, "The source") for name in texts(options.pop("keep_column", None))]
        ids = table["id"].to_pylist() if ids is None and "id" in table.column_names else ids
        kept, table = table.select(names), table.drop_columns([*names, *{"id"} & set(table.column_names)])
        source = _vectors(table, options.pop("vector_column", None))
    rows = _numbers(source)
    if ids is not None and len(ids := _texts(ids)) != len(rows):
        raise InputError(f"There are {len(ids):,} ids for {len(rows):,} rows.")
    arrays = Arrays(rows, ids)
    return arrays, _by_position(kept, "keep_column", arrays) if kept and kept.num_columns else None


def _vectors(table: pa.Table, column: str | None) -> Any:
    """From a column of lists, or from all the columns."""
    if column or len(lists := vector_columns(table.schema)) == 1:
        return table[spelt(column or lists[0], table.column_names, "The source")].to_numpy().tolist()
    for own in table.schema:
        if not (pa.types.is_integer(own.type) or pa.types.is_floating(own.type)):
            raise InputError(
                f"The source's column {own.name!r} holds {own.type}, not numbers. Name it in id_column=, keep_column= "
                "or vector_column=. A catalogue of images must be saved as a file."
            )
    return np.column_stack([own.to_numpy() for own in table.columns])


def _numbers(source: Any) -> Any:
    if is_dask(source):
        rows = with_sizes(source)
    else:
        try:
            rows = np.asarray(source)
        except (TypeError, ValueError):
            raise InputError("The source's rows differ in length, or are not numbers.") from None
    if rows.dtype.kind not in "fiub" or rows.ndim < 2 or not rows.size:
        raise InputError(f"The source has shape {rows.shape} and holds {rows.dtype}. Give rows of numbers.")
    return rows


def _table(name: str, value: Any, arrays: Arrays | None, id_column: str | None) -> pa.Table:
    if name in _IN_ORDER:
        return _arrow(value, name) if _is_frame(value) or isinstance(value, Mapping) else _from_rows(name, value)
    if _is_frame(value):
        table = _with_ids(value, name, id_column)
    elif name == "labels":
        table = _labels(value)
    elif isinstance(value, Mapping) and all(isinstance(row, Mapping) for row in value.values()):
        table = _from_records([{**row, "id": key} for key, row in zip(_texts(value), value.values(), strict=True)])
    else:
        table = _with_ids(value if isinstance(value, Mapping) else _from_records(value), name, id_column)
    return table if "id" in table.column_names else _by_position(table, name, arrays)


def _from_records(records: Any) -> pa.Table:
    if not all(isinstance(record, Mapping) for record in records):
        raise InputError("metadata= takes a data frame, a mapping of columns, or a mapping from each id to its values.")
    names = dict.fromkeys(name for record in records for name in record)
    return _arrow({name: [record.get(name) for record in records] for name in names}, "metadata")


def _from_rows(name: str, rows: Any) -> pa.Table:
    columns, names = [_texts(row) if isinstance(row, Iterable) else [] for row in rows], _IN_ORDER[name]
    if len(widths := set(map(len, columns))) != 1 or not (2 if name == "pairs" else 3) <= min(widths) <= len(names):
        raise InputError(f"{name}= takes a data frame, or rows of equal length that hold {', '.join(names)}.")
    return pa.table(dict(zip(names, map(list, zip(*columns, strict=True)), strict=False)))


def _labels(value: Any) -> pa.Table:
    """From a mapping or a series; or from an array with one for each row, in which -1 is none, as in scikit-learn."""
    if isinstance(value, Mapping):
        return pa.table({"id": _texts(value.keys()), "label": _texts(value.values())})
    if hasattr(value, "to_frame"):
        table = _with_ids(value.to_frame("label"), "labels", None)
        if "id" in table.column_names:
            return table
        value = table["label"].to_pylist()
    return pa.table({"label": ["" if label == "-1" else label for label in _texts(np.asarray(value, object))]})


def _by_position(table: pa.Table, name: str, arrays: Arrays | None) -> pa.Table:
    if arrays is None or len(arrays.rows) != len(table):
        raise InputError(f"{name}= needs a column of ids, or else one row for each row of an array in memory.")
    return table.add_column(0, "id", [arrays.ids or list(map(str, range(len(table))))])


@contextmanager
def kept_in(store: Store, tables: Tables, previous: Generation | None) -> Iterator[dict[str, list[str]]]:
    """The location of each table, by setting. One that the last run was given too is not written again."""
    earlier = [KeptTable(store.files, path) for path in previous.manifest.given_tables] if previous else []
    known, written = {table.manifest.digest: table for table in earlier}, []

    def location(name: str, table: pa.Table) -> str:
        digest = blake2b(data := encoded(table), digest_size=16).hexdigest()
        if digest not in known:
            store.establish()
            written.append(draft := store.draft(TABLES, f"{name}-"))
            write_kept_table(draft, [data], max(len(table), 1), _naming(name, table), digest)
            known[digest] = KeptTable(store.files, draft.path)
        return known[digest].location

    try:
        yield {name: [location(name, table) for table in own] for name, own in tables.items()}
    except InputError:
        for draft in written:
            store.files.delete(draft.path)
        raise


def _naming(name: str, table: pa.Table) -> Lookup:
    """The rows that name each key, so that `forget` finds them. In feedback, any column but the verdicts may."""
    columns = [own for own in table.column_names if own not in ("similar", "weight")] if name in _IN_ORDER else ["id"]
    keys, rows = naming_keys([text for own in columns for text in _texts(table[own].to_pylist())], "")
    order = np.argsort(keys)
    return Lookup(keys[order], rows[order] % max(len(table), 1))
