"""Turn columns beside ids into the parts of a kept table. It streams, and holds only a key for each row."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from lsml_dask.arrays import Array, Table
from lsml_dask.compute.workspace import Shelf
from lsml_dask.ids import SPELLING_MASK, Lookup, keys_of, respelt
from lsml_dask.metadata.inference import Evidence, decide
from lsml_dask.sources.extras import ExtraRows, Extras
from lsml_dask.storage.tables import encoded

PART_ROWS = 16384
_MAY_BE_RESPELT = re.compile(r"^[/\\']|:|[.,]0+$")


@dataclass(frozen=True)
class Imported:
    parts: list[Table]  # the bytes of each
    lookup: Lookup
    rows: int
    matched: int  # the rows that name an item
    example: str  # an id that names none, if there is one
    notes: list[str]


def import_extras(extras: Extras, root: str, items: Lookup, forgotten: Array, shelf: Shelf) -> Imported:
    """Rows for items that are not there yet are kept, and apply once they are."""
    notes, parts, keys, rows = list[str](), [], [np.empty(0, np.uint64)], [np.empty(0, np.int32)]
    count, matched, example, as_written = 0, 0, "", [np.empty(0, bool)]
    for table in _in_parts(_typed(extras, notes)):
        ids = table["id"].to_pylist()
        own, at = naming_keys(ids, root)
        is_gone = np.isin(np.arange(len(ids)), at[np.isin(own | SPELLING_MASK, forgotten | SPELLING_MASK)])
        is_known = np.isin(np.arange(len(ids)), at[items.meant(own) >= 0])
        parts.append(shelf.put(np.frombuffer(encoded(blanked(table, is_gone)), np.uint8)))
        keys.append(own[~is_gone[at]])
        rows.append(count + at[~is_gone[at]])
        as_written.append((np.arange(len(at)) < len(ids))[~is_gone[at]])
        count, matched = count + len(ids), matched + int(is_known.sum())
        example = example or next((ids[row] for row in np.flatnonzero(~is_known)), "")
    # A later row wins, but an id as it is written wins over what another may mean.
    order = np.argsort(np.concatenate(as_written), kind="stable")[::-1]
    distinct, first = np.unique(np.concatenate(keys)[order], return_index=True)
    standing = np.concatenate(rows)[order[first]].astype(np.int32)
    if repeated := len(np.unique(np.concatenate(rows))) - len(np.unique(standing)):
        notes.append(f"{extras.origin}: rows that repeat an id: {repeated:,}. The later row wins.")
    return Imported(parts, Lookup(shelf.put(distinct), shelf.put(standing)), count, matched, example, notes)


def naming_keys(ids: list[str], root: str) -> tuple[Array, Array]:
    """The key of each id, and of what else it may mean; and the row of each key."""
    odd = ((row, name) for row, name in enumerate(ids) if _MAY_BE_RESPELT.search(name))
    others = {row: meant for row, name in odd if (meant := respelt(name, root)) != name.replace("\\", "/")}
    return keys_of([*ids, *others.values()]), np.array([*range(len(ids)), *others], np.int32)


def blanked(table: pa.Table, is_gone: Array) -> pa.Table:
    """With nothing in these rows. The others keep their numbers."""
    return table.take(pa.array(np.arange(len(table)), mask=is_gone)) if is_gone.any() else table


def _typed(extras: Extras, notes: list[str]) -> Iterator[pa.Table]:
    batches = map(_with_ids, extras.batches())
    if extras.separator is None:
        yield from (_table(batch, map(_plain, batch.columns.columns)) for batch in batches)
        return
    columns: dict[str, Evidence] = {}
    for batch in map(_with_ids, extras.batches()):
        for name in batch.columns.column_names:
            columns.setdefault(name, Evidence(name)).add(batch.rows, batch.columns[name])
    typings = decide(list(columns.values()), extras.separator, extras.origin)
    for column in columns.values():
        if column.misfit and column.is_nearly_typed:
            row, text = column.misfit
            notes.append(f"{extras.origin}: {column.name} is kept as text, since row {row} holds {text[:40]!r}.")
    for batch in batches:
        yield _table(batch, (typings[name].apply(batch.columns[name]) for name in batch.columns.column_names))


def _with_ids(batch: ExtraRows) -> ExtraRows:
    ids = pa.compute.utf8_trim_whitespace(batch.ids)
    named = pa.compute.not_equal(ids, "")
    return ExtraRows(ids.filter(named), batch.rows.filter(named), batch.columns.filter(named))


def _table(batch: ExtraRows, columns: Iterable[pa.Array]) -> pa.Table:
    kept = {name: column for name, column in zip(batch.columns.column_names, columns, strict=True) if name != "id"}
    return pa.table({"id": batch.ids, **kept})


def _plain(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Each kind of text becomes the one kind."""
    kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    is_text = pa.types.is_large_string(kind) or pa.types.is_string_view(kind) or pa.types.is_null(kind)
    return column.cast(pa.string() if is_text else kind)


def _in_parts(tables: Iterator[pa.Table]) -> Iterator[pa.Table]:
    waiting = None
    for table in tables:
        waiting = table if waiting is None else pa.concat_tables([waiting, table])
        while len(waiting) >= PART_ROWS:
            yield waiting[:PART_ROWS].combine_chunks()
            waiting = waiting[PART_ROWS:]
    if waiting:
        yield waiting.combine_chunks()
