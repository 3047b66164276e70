"""Columns beside the ids, from a table that a user names or from the source itself."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from lsml_dask.errors import InputError
from lsml_dask.sources.delimited import ROW
from lsml_dask.sources.headers import Columns
from lsml_dask.sources.parquet import Dataset, digest, is_parquet
from lsml_dask.sources.sheets import is_filled, open_sheet

_BATCH_ROWS = 65536


@dataclass(frozen=True)
class ExtraRows:
    ids: pa.ChunkedArray  # as text
    rows: pa.ChunkedArray  # as the user's program numbers them
    columns: pa.Table


@dataclass(frozen=True)
class Extras:
    """A task reads them, perhaps twice."""

    origin: str
    version: str  # changes whenever they do
    batches: Callable[[], Iterator[ExtraRows]]
    separator: str | None = None  # of the cells, "" if there is none; None if the columns have types already


def sheet_extras(location: str, ids: Columns, names: Sequence[str] | None = None) -> Extras:
    """A row's id is the first of the columns `ids` that it fills. Without `names`, all other columns are taken."""
    with open_sheet(location, ids) as sheet:
        header, separator = sheet.layout.header, sheet.separator
        keys = {str(at): name for at, name in sheet.others.items() if name}
        if names is not None and header:
            keys |= {key: header.cell(at).strip() for key, at in sheet.layout.positions.items()}
            wanted = [spelt(name, list(keys.values()), location) for name in names]
            keys = {key: name for own in wanted for key, name in keys.items() if name == own}
    if repeated := [name for name, count in Counter(keys.values()).items() if count > 1]:
        raise InputError(f"{location} has two columns named {repeated[0]!r}. Rename one.")
    version = f"{digest(location)} {ids} {keys}"
    if is_parquet(location):
        return Extras(location, version, partial(_parquet_batches, location, ids, list(keys.values())))
    return Extras(location, version, partial(_sheet_batches, location, ids, keys), separator)


def spelt(name: str, present: Sequence[str], where: str) -> str:
    """The column that a name means, in any letter case."""
    for own in sorted(present, key=lambda own: own != name):
        if own.strip().casefold() == name.strip().casefold():
            return own
    raise InputError(f"{where} has no column {name!r}. It has: {', '.join(present) or 'none'}.")


def _sheet_batches(location: str, ids: Columns, keys: dict[str, str]) -> Iterator[ExtraRows]:
    """`keys` gives the name of each column that is wanted, by what the sheet calls it."""
    with open_sheet(location, ids) as sheet:
        for table in sheet.tables(others=bool(keys)):
            found = pc.coalesce(*(pc.if_else(is_filled(table[key]), table[key], None) for key in ids), "")
            yield ExtraRows(found, table[ROW], table.select(list(keys)).rename_columns(list(keys.values())))


def _parquet_batches(location: str, ids: Columns, names: list[str]) -> Iterator[ExtraRows]:
    """The ids are read as those of any table are, and the other columns as they were saved."""
    dataset = Dataset.at(location)
    saved = [spelt(name, dataset.schema.names, location) for name in names]
    batches, first = dataset.batches(_BATCH_ROWS, saved), 1
    waiting = dataset.schema.empty_table().select(saved)
    for batch in (own for own in _sheet_batches(location, ids, {}) if len(own.rows)):
        stop = batch.rows[-1].as_py() + 1
        while saved and first + len(waiting) < stop:
            waiting = pa.concat_tables([waiting, next(batches)], promote_options="permissive")
        columns = waiting.take(pc.subtract(batch.rows, first)).rename_columns(names) if saved else batch.columns
        yield ExtraRows(batch.ids, batch.rows, columns)
        waiting, first = waiting[stop - first :], stop
