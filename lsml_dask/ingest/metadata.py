"""Read the metadata that has changed, and keep it. A table that has not changed is shared by generations and views."""

import json
import logging
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from hashlib import blake2b

import pyarrow as pa
import pyarrow.parquet

from lsml_dask.compute.workspace import Shelf
from lsml_dask.errors import DamagedStore, InputError
from lsml_dask.feedback.columns import LABEL_COLUMNS
from lsml_dask.index.columns import merged_schema
from lsml_dask.metadata.importing import PART_ROWS, Imported, import_extras
from lsml_dask.run.context import Run
from lsml_dask.sources.extras import Extras, sheet_extras
from lsml_dask.sources.listing import Listing
from lsml_dask.sources.sheets import Column
from lsml_dask.storage.commits import TABLES
from lsml_dask.storage.tables import KeptTable, write_kept_table

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Pending:
    """A table that has been read, and is not in the store yet."""

    digest: str
    imported: Imported
    shelf: Shelf  # which holds it

    @property
    def schema(self) -> pa.Schema:
        return pa.parquet.read_schema(pa.BufferReader(self.imported.parts[0][:].tobytes()))


def read_metadata(run: Run, listing: Listing) -> list[str | Pending]:
    """Each table, as the path of one that the store has, or read anew. A later one overrides an earlier."""
    known, lookup = {table.manifest.digest: table.path for table in _current_tables(run)}, cache(listing.lookup)
    found: list[str | Pending] = []
    for extras in _wanted(run, listing):
        facts = [extras.version, listing.root, run.head.forgotten]
        if (digest := blake2b(json.dumps(facts).encode(), digest_size=16).hexdigest()) in known:
            found.append(known[digest])
            continue
        shelf = run.workspace.shelf()
        shared = listing.root, lookup(), run.head.forgotten_keys, shelf
        imported = run.workspace.call("metadata", import_extras, extras, *shared)
        _report(extras.origin, imported, listing)
        found += [Pending(digest, imported, shelf)] if imported.rows else []
    if len(found) > 1 and any(isinstance(own, Pending) for own in found):
        merged_schema([KeptTable(run.store.files, own).schema if isinstance(own, str) else own.schema for own in found])
    return found


def _wanted(run: Run, listing: Listing) -> Iterator[Extras]:
    if names := run.settings.keep_column:
        yield listing.kept_columns(list(dict.fromkeys(names)))
    ids = Column([*filter(None, [run.settings.id_column]), *LABEL_COLUMNS["id"].names], flag="--id-column")
    for location in map(run.store.resolve, run.settings.metadata or []):
        yield sheet_extras(location, {"id": ids})


def _current_tables(run: Run) -> list[KeptTable]:
    tables = []
    for view in [] if run.request.repair else run.head.all_views.values():
        with suppress(DamagedStore):  # another view's trouble is not this one's
            tables += [own for own in run.store.at(view.path_of(view.generation)).tables if own.manifest]
    return tables


def _report(origin: str, imported: Imported, listing: Listing) -> None:
    if imported.rows and not imported.matched:
        raise InputError(
            f"No id in {origin} matches an item. It has ids like {imported.example!r}, and the items have ids like "
            f"{listing.id_of(0)!r}."
        )
    if unknown := imported.rows - imported.matched:
        log.warning("%s: rows that name no item: %d, such as %r.", origin, unknown, imported.example)
    for note in imported.notes if imported.rows else [f"{origin} has no rows."]:
        log.warning("%s", note)


def keep_metadata(run: Run, tables: list[str | Pending]) -> list[str]:
    """The path of each."""

    def written(table: Pending) -> str:
        draft, parts = run.store.draft(TABLES), (part[:].tobytes() for part in table.imported.parts)
        write_kept_table(draft, parts, PART_ROWS, table.imported.lookup, table.digest, _current_tables(run))
        return draft.path

    return [table if isinstance(table, str) else written(table) for table in tables]
