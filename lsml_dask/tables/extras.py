"""Columns beside the ids, from a table that a user names or from the source itself."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from lsml_dask.errors import InputError
from lsml_dask.tables.delimited import ROW
from lsml_dask.tables.headers import Columns, ItemOf, spelt
from lsml_dask.tables.parquet import Dataset, digest, is_parquet
from lsml_dask.tables.sheets import is_filled, open_sheet

_BATCH_ROWS = 65536


@dataclass(frozen=True)
class ExtraRows:
    ids: pa.ChunkedArray  # as text
    rows: pa.ChunkedArray  # as the user's program numbers them
    columns: pa.Table

    def filter(self, mask: pa.ChunkedArray | pa.Array) -> "ExtraRows":
        return ExtraRows(self.ids.filter(mask), self.rows.filter(mask), self.columns.filter(mask))


@dataclass(frozen=True)
class Extras:
    """Columns that a task can read, more than once."""

    origin: str
    version: str  # changes whenever they do
    batches: Callable[[], Iterator[ExtraRows]]
    separator: str | None = None  # of the cells, "" if there is none; None if the columns have types already


def sheet_extras(
    location: str, ids: Columns, names: Sequence[str] | None = None, item_of: ItemOf | None = None
) -> Extras:
    """Take the columns `names` of a table, or all but its ids. A row's id is the first of `ids` that it fills."""
    with open_sheet(location, ids, item_of) as sheet:
        present = sheet.names
        wanted = {at: name for at, name in sheet.others.items() if name}
        if names is not None and present:
            meant = [spelt(name, list(filter(None, present)), location) for name in names]
            wanted = {at: name for name in meant for at, header in enumerate(present) if header == name}
        ids = {**ids, **{key: replace(ids[key], named=present[at]) for key, at in sheet.layout.positions.items()}}
    if repeated := [name for name, count in Counter(wanted.values()).items() if count > 1]:
        raise InputError(f"{location} has two columns named {repeated[0]!r}. Rename one.")
    version = f"{digest(location)} {sheet.layout.positions} {wanted}"
    if is_parquet(location):
        return Extras(location, version, partial(_parquet_batches, location, ids, wanted))
    return Extras(location, version, partial(_sheet_batches, location, ids, wanted), sheet.separator)


def _sheet_batches(location: str, ids: Columns, wanted: dict[int, str]) -> Iterator[ExtraRows]:
    with open_sheet(location, ids) as sheet:
        for table in sheet.tables(others=wanted):
            found = pc.coalesce(*(pc.if_else(is_filled(table[key]), table[key], None) for key in ids), "")
            columns = table.select(list(map(str, wanted))).rename_columns(list(wanted.values()))
            yield ExtraRows(found, table[ROW], columns)


def _parquet_batches(location: str, ids: Columns, wanted: dict[int, str]) -> Iterator[ExtraRows]:
    """Read the ids as text, as those of any table are, and join the other columns to them as they were saved."""
    dataset = Dataset.at(location)
    saved = [dataset.schema.names[at] for at in wanted]
    typed = dataset.batches(_BATCH_ROWS, saved)
    waiting = dataset.schema.empty_table().select(saved)
    first = 1  # the number of the first row that waits
    for batch in _sheet_batches(location, ids, {}):
        if not saved:
            yield batch
        elif len(batch.rows):
            stop = batch.rows[-1].as_py() + 1
            while first + len(waiting) < stop:
                waiting = pa.concat_tables([waiting, next(typed)], promote_options="permissive")
            columns = waiting.take(pc.subtract(batch.rows, first)).rename_columns(list(wanted.values()))
            yield replace(batch, columns=columns)
            waiting = waiting[stop - first :]
            first = stop
