"""What Python gives in place of files: arrays, mappings and data frames.

Tables become Parquet files of the store, which later runs remember like any other file.
"""

import logging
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
from lsml_dask.feedback.columns import TRIPLET_COLUMNS, are_verdicts, pair_columns
from lsml_dask.ids import Lookup, cell_text, escape
from lsml_dask.metadata.forgetting import without_mentions
from lsml_dask.metadata.importing import blanked, naming
from lsml_dask.settings import Settings
from lsml_dask.sources.memory import IN_MEMORY, Arrays
from lsml_dask.storage.commits import TABLES
from lsml_dask.storage.generations import Generation
from lsml_dask.storage.store import Store
from lsml_dask.storage.tables import KeptTable, encoded, write_kept_table
from lsml_dask.tables.headers import SAMPLED_ROWS, id_column, plain, spelt
from lsml_dask.tables.matching import Matcher, Tally
from lsml_dask.tables.parquet import vector_columns

log = logging.getLogger(__name__)

Tables = dict[str, list[pa.Table]]  # by setting

_IN_ORDER = {"pairs": list(pair_columns(Settings())), "triplets": list(TRIPLET_COLUMNS)}


@dataclass(frozen=True)
class Given:
    source: str
    options: dict[str, Any]  # all that is neither an array nor a table
    arrays: Arrays | None = None
    tables: Tables = field(default_factory=dict)

    @classmethod
    def of(cls, source: Any, ids: Any, options: dict[str, Any]) -> "Given":
        """Take the arrays and tables out of the arguments of `build_index`."""
        options = dict(options)
        named_ids = options.get("id_column")
        arrays = None
        tables = Tables()
        if not _is_path(source):
            arrays, columns = _arrays(source, ids, options)
            if columns:
                tables["metadata"] = [columns]
        elif ids is not None:
            raise InputError("ids= names the rows of an array in memory. For a file, give id_column=.")
        for name in ("labels", "pairs", "triplets", "metadata"):
            if isinstance(value := options.get(name), Iterator | Set):
                value = options[name] = list(value)
            if isinstance(value, Sized) and not _is_paths(value):
                tables.setdefault(name, []).append(_table(name, options.pop(name), arrays, named_ids))
        return cls(IN_MEMORY if arrays else os.fspath(source), options, arrays, tables)


def _is_path(value: Any) -> bool:
    return isinstance(value, str | os.PathLike)


def _is_paths(value: Any) -> bool:
    return _is_path(value) or (isinstance(value, list | tuple) and all(map(_is_path, value)))


def _is_frame(value: Any) -> bool:
    return hasattr(value, "columns") and hasattr(value, "__arrow_c_stream__")


def _texts(ids: Iterable[Any]) -> list[str]:
    return [escape(cell_text(name)) for name in (ids.tolist() if hasattr(ids, "tolist") else ids)]


def _columns_named(value: Any, table: pa.Table) -> list[str]:
    """Find the columns that an argument names, which may be one, several or none."""
    names = value if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    return list(dict.fromkeys(spelt(str(name), table.column_names, "The source") for name in names if name is not None))


def _arrow(value: Any, name: str) -> pa.Table:
    try:
        return pa.table(value).replace_schema_metadata()
    except (pa.ArrowException, TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{name} cannot be read as a table: {error}") from None


def _with_ids(frame: Any, name: str, named_ids: str | None) -> pa.Table:
    """Turn a frame into a table whose first column is `id`, if it has a column of ids or pandas' index has them."""
    table = _arrow(frame, name)
    index = getattr(frame, "index", None)
    names = table.column_names if index is None else list(map(str, frame.columns))
    index_has_ids = index is not None and bool(index.name or index.tolist() != list(range(len(index))))
    if index is not None and named_ids and plain(str(index.name)) == plain(named_ids):
        wanted = [named_ids]
    else:
        wanted = [named_ids or "id", *(["id"] if index_has_ids else id_column(Settings()).names)]
    found = next((column for usual in wanted for column in names if plain(column) == plain(usual)), None)
    others = table.select([column for column in names if column != found])
    if not found and not index_has_ids:
        return others
    others = others.rename_columns(["metadata_id" if column == "id" else column for column in others.column_names])
    return others.add_column(0, "id", [_texts(table[found].to_pylist() if found else frame.index)])


def _arrays(source: Any, ids: Any, options: dict[str, Any]) -> tuple[Arrays, pa.Table | None]:
    """Turn a source in memory into arrays. Also return the columns of a data frame that are to be kept."""
    columns = None
    facets: dict[str, int] = {}
    if isinstance(source, Mapping):
        ids = source.keys() if ids is None else ids
        source = list(source.values())
    elif _is_frame(source):
        table = _with_ids(source, "The source", options.get("id_column"))
        columns = table.select(_columns_named(options.pop("keep_column", None), table))
        if ids is None and "id" in table.column_names:
            ids = table["id"].to_pylist()
        table = table.select([name for name in table.column_names if name not in ("id", *columns.column_names)])
        source, facets = _vectors(table, _columns_named(options.pop("vector_column", None), table))
    rows = _numbers(source)
    if ids is not None and len(ids := _texts(ids)) != len(rows):
        raise InputError(f"There are {len(ids):,} ids for {len(rows):,} rows.")
    arrays = Arrays(rows, ids, facets)
    if columns is None or not (names := [name for name in columns.column_names if name != "id"]):
        return arrays, None
    return arrays, _by_position(columns.select(names), "keep_column", arrays)


def _vectors(table: pa.Table, named: list[str]) -> tuple[Any, dict[str, int]]:
    """Take the vectors from the named columns, from the one column of lists, or else from all the columns.

    Also returns the width of each named column, if there are several.
    """
    lists = vector_columns(table.schema)
    if names := named or (lists if len(lists) == 1 else []):
        blocks = {name: _numbers(table[name].to_numpy().tolist()) for name in names}
        if len(blocks) == 1:
            return blocks[names[0]], {}
        if any(block.ndim != 2 for block in blocks.values()):
            raise InputError("Each of several columns in vector_column= must hold a vector for each row.")
        return np.hstack(list(blocks.values())), {name: block.shape[1] for name, block in blocks.items()}
    for column in table.schema:
        if not (pa.types.is_integer(column.type) or pa.types.is_floating(column.type)):
            raise InputError(
                f"The source's column {column.name!r} holds {column.type}, not numbers. Name it in id_column=, "
                "keep_column= or vector_column=. A catalogue of images must be saved as a file."
            )
    return np.column_stack([column.to_numpy() for column in table.columns]), {}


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


def _table(name: str, value: Any, arrays: Arrays | None, named_ids: str | None) -> pa.Table:
    """Turn the value of the argument `name` into a table with the columns that a file would have."""
    if name in _IN_ORDER:
        return _arrow(value, name) if _is_frame(value) or isinstance(value, Mapping) else _from_rows(name, value)
    if _is_frame(value):
        table = _with_ids(value, name, named_ids)
    elif name == "labels":
        table = _labels(value)
    elif isinstance(value, Mapping) and all(isinstance(row, Mapping) for row in value.values()):
        rows = zip(_texts(value), value.values(), strict=True)
        table = _with_ids(_from_records([{**row, "id": key} for key, row in rows]), name, None)
    else:
        table = _with_ids(value if isinstance(value, Mapping) else _from_records(value), name, named_ids)
    return table if "id" in table.column_names else _by_position(table, name, arrays)


def _from_records(records: Any) -> pa.Table:
    if not all(isinstance(record, Mapping) for record in records):
        raise InputError("metadata= takes a data frame, a mapping of columns, or a mapping from each id to its values.")
    names = dict.fromkeys(name for record in records for name in record)
    return _arrow({name: [record.get(name) for record in records] for name in names}, "metadata")


def _from_rows(name: str, rows: Any) -> pa.Table:
    cells = [_texts(row) if isinstance(row, Iterable) else [] for row in rows]
    names = _IN_ORDER[name]
    widths = set(map(len, cells))
    fewest = 2 if name == "pairs" else 3
    if len(widths) != 1 or not fewest <= min(widths) <= len(names):
        raise InputError(f"{name}= takes a data frame, or rows of equal length that hold {', '.join(names)}.")
    return pa.table(dict(zip(names, map(list, zip(*cells, strict=True)), strict=False)))


def _labels(value: Any) -> pa.Table:
    """Read a mapping or a series; or an array with a label for each row, in which -1 is none, as in scikit-learn."""
    if isinstance(value, Mapping):
        return pa.table({"id": _texts(value.keys()), "label": _texts(value.values())})
    if hasattr(value, "to_frame"):
        table = _with_ids(value.to_frame("label"), "labels", None)
        if "id" in table.column_names:
            return table
        value = table["label"].to_pylist()
    return pa.table({"label": ["" if label == "-1" else label for label in _texts(np.asarray(value, object))]})


def _by_position(table: pa.Table, name: str, arrays: Arrays | None) -> pa.Table:
    """Give a table with no ids those of the array's rows."""
    if arrays is None or len(arrays.rows) != len(table):
        raise InputError(f"{name}= needs a column of ids, or else one row for each row of an array in memory.")
    return table.add_column(0, "id", [arrays.ids or list(map(str, range(len(table))))])


@contextmanager
def kept_in(
    store: Store, tables: Tables, previous: Generation | None, matcher: Matcher
) -> Iterator[dict[str, list[str]]]:
    """Write the tables into the store, without forgotten items, and yield their locations by setting.

    One that the last run was given too is not written again. If the run is refused, those that were written go.
    """
    earlier = [KeptTable(store.files, path) for path in previous.manifest.given_tables] if previous else []
    known = {table.manifest.digest: table for table in earlier}
    written = []

    def location(name: str, table: pa.Table) -> str:
        table, lookup = _to_store(name, table, matcher)
        data = encoded(table)
        digest = blake2b(data + lookup.keys[:].tobytes(), digest_size=16).hexdigest()
        if digest not in known:
            store.establish()
            written.append(draft := store.draft(TABLES, f"{name}-"))
            write_kept_table(draft, [data], max(len(table), 1), lookup, digest)
            known[digest] = KeptTable(store.files, draft.path)
        return known[digest].location

    try:
        yield {name: [location(name, table) for table in given] for name, given in tables.items()}
    except InputError:
        for draft in written:
            store.files.delete(draft.path)
        raise


def _to_store(name: str, table: pa.Table, matcher: Matcher) -> tuple[pa.Table, Lookup]:
    """Empty the rows that name a forgotten item, and list the items that the others name, for `forget`."""
    cells = [text for column in _id_columns(name, table, matcher) for text in _texts(table[column].to_pylist())]
    filled = np.flatnonzero([bool(text.strip()) for text in cells])
    ids = [cells[at] for at in filled]
    match = matcher.match(ids)
    if match.is_loose:  # its unknown ids are dropped here, where the reader will not see them
        tally = Tally(f"{name}=")
        tally.add(ids, match._replace(guess=""))
        for warning in tally.warnings():
            log.warning("%s", warning)
    named = naming(ids, match, matcher)
    rows = filled % max(len(table), 1)
    is_gone = np.isin(np.arange(len(table)), rows[named.is_dropped])
    stays = ~is_gone[rows[named.rows]]
    order = np.argsort(named.keys[stays], kind="stable")
    lookup = Lookup(named.keys[stays][order], rows[named.rows][stays][order].astype(np.int32))
    return without_mentions(blanked(table, is_gone), matcher.forgotten, matcher.root), lookup


def _id_columns(name: str, table: pa.Table, matcher: Matcher) -> list[str]:
    """Name the columns that a reader will take for ids: by their usual names, and by how many items they name."""

    def count_ids(header: str) -> int:
        return sum(matcher.item_of(text) is not None for text in _texts(table[header][:SAMPLED_ROWS].to_pylist()))

    columns = {"pairs": pair_columns(Settings()), "triplets": TRIPLET_COLUMNS}.get(name, {"id": id_column(Settings())})
    of_ids = [column for column in columns.values() if column.holds_ids]
    found = [
        [header for usual in column.names for header in table.column_names if plain(header) == plain(usual)]
        for column in of_ids
    ]
    if all(found):
        return [max(headers, key=count_ids) for headers in found]
    others = [header for header in table.column_names if plain(header) != "weight" and not are_verdicts(table[header])]
    return sorted(others, key=count_ids, reverse=True)[: len(of_ids)]
