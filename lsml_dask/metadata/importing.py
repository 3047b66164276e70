"""Turn columns beside ids into the parts of a kept table. It streams, and holds only a key for each row."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lsml_dask.arrays import Array, Table
from lsml_dask.compute.workspace import Shelf
from lsml_dask.errors import plural
from lsml_dask.ids import Lookup, cell_text, keys_of, normal, respelt
from lsml_dask.metadata.forgetting import without_mentions
from lsml_dask.metadata.inference import Cell, Evidence, Typing, decide, has_value
from lsml_dask.metadata.text import in_one_form, normalised
from lsml_dask.storage.tables import encoded
from lsml_dask.tables.extras import ExtraRows, Extras
from lsml_dask.tables.matching import FORGOTTEN, Match, Matcher, Tally
from lsml_dask.tables.readings import READINGS

VERSION = 3  # of the rules by which a table is read. A stored table of another is read anew.
PART_ROWS = 16384

_MAY_BE_RESPELT = re.compile(r"^[/\\']|:|[.,]0+$")
_ODD_CELLS_NAMED = 5


@dataclass(frozen=True)
class Imported:
    parts: list[Table]  # the bytes of each
    lookup: Lookup
    rows: int  # that have an id
    is_loose: bool  # which item a row belongs to depends on which items there are
    notes: list[str]


class Naming(NamedTuple):
    """The keys by which the rows of a table are found."""

    keys: Array
    rows: Array
    is_dropped: Array  # for each row, whether it must not be stored


def naming(ids: list[str], match: Match, matcher: Matcher) -> Naming:
    """Give each row its item's key. A row whose item is not there yet gets the keys of all that it may mean.

    If ids are loosely written, such a row could be a forgotten item's, and is dropped as those are.
    """
    keys = match.keys.copy()
    is_matched = match.rows >= 0
    is_respelt = is_matched & (matcher.lookup.exact(keys) != match.rows)
    keys[is_respelt] = matcher.keys_of_rows(match.rows[is_respelt])
    is_dropped = ~is_matched if match.is_loose else match.rows == FORGOTTEN
    waiting = [row for row in np.flatnonzero(~is_matched & ~is_dropped).tolist() if _MAY_BE_RESPELT.search(ids[row])]
    meant = keys_of(respelt(ids[row], matcher.root) for row in waiting)
    rows = np.concatenate([np.array(waiting, np.int64), np.flatnonzero(~is_dropped)])
    return Naming(np.concatenate([meant, keys[~is_dropped]]), rows, is_dropped)


def blanked(table: pa.Table, is_gone: Array) -> pa.Table:
    """Empty some rows of a table. The others keep their numbers."""
    return table.take(pa.array(np.arange(len(table)), mask=is_gone)) if is_gone.any() else table


def import_extras(extras: Extras, matcher: Matcher, shelf: Shelf) -> Imported:
    """Read a table with its types, and find the item of each row. Of two rows for one item, the later wins."""
    reader = _Reader(extras, matcher)
    tally = Tally(extras.origin)
    parts = []
    keys = [np.empty(0, np.uint64)]
    rows = [np.empty(0, np.int64)]
    is_loose = False
    for number, table in enumerate(_in_parts(reader.tables())):
        ids = table["id"].to_pylist()
        match = matcher.match(ids)
        tally.add(ids, match)
        is_loose |= match.is_loose
        named = naming(ids, match, matcher)
        table = without_mentions(blanked(table, named.is_dropped), matcher.forgotten, matcher.root)
        parts.append(shelf.put(np.frombuffer(encoded(table), np.uint8)))
        keys.append(named.keys)
        rows.append(number * PART_ROWS + named.rows)
    tally.add([], Match(reader.withheld, may_hide_forgotten=True))
    tally.check(matcher)
    notes = [*tally.warnings(), *reader.notes()]
    all_rows = np.concatenate(rows)[::-1]
    distinct, latest = np.unique(np.concatenate(keys)[::-1], return_index=True)
    standing = all_rows[latest].astype(np.int32)
    if repeated := len(np.unique(all_rows)) - len(np.unique(standing)):
        notes.append(f"{extras.origin}: rows that repeat an id: {repeated:,}. The later row wins.")
    return Imported(parts, Lookup(shelf.put(distinct), shelf.put(standing)), reader.rows, is_loose, notes)


@dataclass
class _Reader:
    """Reads columns as values, and remembers what the user should hear of them."""

    extras: Extras
    matcher: Matcher
    rows: int = 0
    withheld: Array = field(init=False)  # how each row matched that was left out
    _typings: dict[str, Typing] = field(default_factory=dict)
    _odd_counts: dict[str, int] = field(default_factory=dict)
    _odd_cells: dict[str, list[Cell]] = field(default_factory=dict)

    def tables(self) -> Iterator[pa.Table]:
        """Yield batches that have the ids in their first column, `id`."""
        if self.extras.separator is not None:
            self._typings = decide(self._evidence(), self.extras.separator, self.extras.origin, self._cells_of)
        is_id_again = None
        for batch in self._batches():
            if is_id_again is None and "id" in batch.columns.column_names:
                is_id_again = _holds_the_ids(batch)
            table = pa.table({"id": batch.ids})
            for name in batch.columns.column_names:
                if name != "id" or not is_id_again:
                    table = table.append_column(*self._typed(name, batch))
            yield table

    def _batches(self) -> Iterator[ExtraRows]:
        """Yield the rows that have an id. Those that may be forgotten items' are left out, and never quoted."""
        self.rows = 0
        self.withheld = np.empty(0, np.int32)
        for batch in self.extras.batches():
            batch = replace(batch, ids=pc.utf8_trim_whitespace(batch.ids))
            batch = batch.filter(pc.not_equal(batch.ids, ""))
            self.rows += len(batch.ids)
            if len(self.matcher.forgotten):
                rows = (match := self.matcher.match(batch.ids.to_pylist())).rows
                is_withheld = rows < 0 if match.may_hide_forgotten else rows == FORGOTTEN
                self.withheld = np.append(self.withheld, rows[is_withheld])
                batch = batch.filter(pa.array(~is_withheld))
            if len(batch.ids):
                yield batch

    def _cells_of(self, name: str) -> Iterator[pa.Array]:
        return (normalised(batch.columns[name].combine_chunks()) for batch in self._batches())

    def _evidence(self) -> list[Evidence]:
        columns: dict[str, Evidence] = {}
        for batch in self._batches():
            for name in batch.columns.column_names:
                cells = normalised(batch.columns[name].combine_chunks())
                columns.setdefault(name, Evidence(name)).add(batch.rows.combine_chunks(), cells)
        return list(columns.values())

    def _typed(self, name: str, batch: ExtraRows) -> tuple[pa.Field, pa.Array]:
        stored_name = "metadata_id" if name == "id" else normal(name)
        cells = in_one_form(batch.columns[name].combine_chunks())
        if (typing := self._typings.get(name)) is None:
            return pa.field(stored_name, cells.type), cells
        values = typing.apply(cells)
        is_odd = pc.and_(has_value(cells), values.is_null())
        if is_odd.true_count:
            self._odd_counts[name] = self._odd_counts.get(name, 0) + is_odd.true_count
            examples = (column.filter(is_odd)[:_ODD_CELLS_NAMED].to_pylist() for column in (batch.rows, cells))
            self._odd_cells[name] = [*self._odd_cells.get(name, []), *map(Cell, *examples)][:_ODD_CELLS_NAMED]
        return typing.field(stored_name), values

    def notes(self) -> Iterator[str]:
        origin = self.extras.origin
        if not self.rows:
            yield f"{origin} has no rows."
        for name, typing in self._typings.items():
            if typing.why_text:
                yield f"{origin}: {name} is kept as text, since {typing.why_text}."
            if typing.reading == "year":
                yield f"{origin}: {name} is read as years, so brackets around one are no minus."
            if typing.reading and (count := self._odd_counts.get(name)):
                examples = ", ".join(map(str, self._odd_cells[name]))
                yield (
                    f"{origin}: {name} is a {READINGS[typing.reading].kind} column, and has no value for "
                    f"{plural(count, 'odd cell')}: {examples}{', …' if count > _ODD_CELLS_NAMED else '.'}"
                )


def _holds_the_ids(batch: ExtraRows) -> bool:
    """Tell whether the column `id` only repeats the ids. It may be something else, if the user has named another."""
    return [cell_text(value).strip() for value in batch.columns["id"].to_pylist()] == batch.ids.to_pylist()


def _in_parts(tables: Iterator[pa.Table]) -> Iterator[pa.Table]:
    waiting = None
    for table in tables:
        waiting = table if waiting is None else pa.concat_tables([waiting, table])
        while len(waiting) >= PART_ROWS:
            yield waiting[:PART_ROWS].combine_chunks()
            waiting = waiting[PART_ROWS:]
    if waiting:
        yield waiting.combine_chunks()
