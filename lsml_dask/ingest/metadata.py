"""Read the metadata that has changed, and keep it. A table that has not changed is shared by generations and views."""

import logging
import shlex
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property
from hashlib import blake2b
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet

from lsml_dask.arrays import spans
from lsml_dask.compute.workspace import Shelf, Workspace
from lsml_dask.errors import DamagedStore, InputError
from lsml_dask.feedback.columns import label_columns
from lsml_dask.ids import Lookup
from lsml_dask.index.columns import merged_schema
from lsml_dask.metadata import importing
from lsml_dask.metadata.importing import Imported, import_extras
from lsml_dask.settings import Settings
from lsml_dask.sources.catalogue import CatalogueListing
from lsml_dask.sources.listing import Listing
from lsml_dask.storage.commits import TABLES, Commit
from lsml_dask.storage.store import INSIDE, Store
from lsml_dask.storage.tables import KeptTable, write_kept_table
from lsml_dask.tables.extras import Extras, sheet_extras
from lsml_dask.tables.headers import id_column, plain
from lsml_dask.tables.matching import Matcher
from lsml_dask.tables.sheets import open_sheet

log = logging.getLogger(__name__)

_BLOCK_ROWS = 1 << 20


@dataclass(frozen=True)
class Pending:
    """A table that has been read, and is not in the store yet."""

    digest: str
    imported: Imported
    shelf: Shelf  # which holds it

    @property
    def schema(self) -> pa.Schema:
        return pa.parquet.read_schema(pa.BufferReader(self.imported.parts[0][:].tobytes()))


class MetadataRead(NamedTuple):
    tables: list[str | Pending]  # each is in the store at this path, or was read anew; a later one overrides an earlier
    rows: dict[str, int]  # of the files that were read anew, by their paths in the settings


@dataclass(frozen=True)
class MetadataTables:
    """The tables of metadata in a store, as a run finds them."""

    store: Store
    head: Commit
    repair: bool = False  # none of them is trusted

    @cached_property
    def _current(self) -> list[KeptTable]:
        """The sound tables of every view's current generation."""
        tables = []
        for view in [] if self.repair else self.head.all_views.values():
            with suppress(DamagedStore):  # another view's trouble is not this one's
                tables += [table for table in self.store.at(view.path_of(view.generation)).tables if table.manifest]
        return tables

    def read(self, workspace: Workspace, settings: Settings, listing: Listing, matcher: Matcher) -> MetadataRead:
        """Read the tables that the settings name, unless the store has them as they are."""
        if settings.id_column and not listing.has_id_column:
            self._check_id_column(settings, listing)
        stored = {table.manifest.digest: table.path for table in self._current}
        items = cache(lambda: _digest_of_keys(matcher.lookup))
        aliases = matcher.aliases and _digest_of_keys(matcher.aliases)
        read = MetadataRead([], {})
        for path, extras in self._wanted(settings, listing, matcher):
            digest = _digest(importing.VERSION, extras.version, matcher.root, matcher.forgotten.tolist(), aliases)
            if found := stored.get(digest) or stored.get(_digest(digest, items())):
                read.tables.append(found)
                continue
            shelf = workspace.shelf()
            imported = workspace.call("metadata", import_extras, extras, matcher, shelf)
            for note in imported.notes:
                log.warning("%s", note)
            if path:
                read.rows[path] = imported.rows
            if imported.parts:
                read.tables.append(Pending(_digest(digest, items()) if imported.is_loose else digest, imported, shelf))
        if len(read.tables) > 1 and any(isinstance(table, Pending) for table in read.tables):
            merged_schema(list(map(self._schema_of, read.tables)))
        if not self.head.all_views and isinstance(listing, CatalogueListing):
            _tell_how_to_keep(listing, settings)
        return read

    def _check_id_column(self, settings: Settings, listing: Listing) -> None:
        """Refuse a name that no table has, or a slip in it would hand the ids to a column that is only guessed."""
        paths = [*(settings.labels or []), *(settings.metadata or [])]
        if any(path.startswith(INSIDE) for path in paths):  # Python gave it, and its ids are called `id` by now
            return
        refusals = []
        for path in paths:
            try:
                with open_sheet(self.store.resolve(path), {"id": replace(id_column(settings), names=[])}):
                    return
            except InputError as refusal:
                refusals.append(refusal)
        if refusals:
            raise refusals[0]
        if listing.numbered:
            log.warning("The source has no column %r, so its ids are row numbers.", settings.id_column)

    def _wanted(self, settings: Settings, listing: Listing, matcher: Matcher) -> Iterator[tuple[str | None, Extras]]:
        if settings.keep_column:
            yield None, listing.kept_columns(list(dict.fromkeys(settings.keep_column)))
        for path in settings.metadata or []:
            location = self.store.resolve(path)
            if isinstance(listing, CatalogueListing) and location == listing.origin:
                yield path, listing.all_columns()
            else:
                ids = replace(id_column(settings), by_name_only=True)
                yield path, sheet_extras(location, {"id": ids}, item_of=cache(matcher.item_of))

    def _schema_of(self, table: str | Pending) -> pa.Schema:
        return KeptTable(self.store.files, table).schema if isinstance(table, str) else table.schema

    def keep(self, tables: list[str | Pending]) -> list[str]:
        """Write the pending tables, and return every table's path in the store."""
        return [table if isinstance(table, str) else self._write(table) for table in tables]

    def _write(self, table: Pending) -> str:
        draft = self.store.draft(TABLES)
        parts = (part[:].tobytes() for part in table.imported.parts)
        write_kept_table(draft, parts, importing.PART_ROWS, table.imported.lookup, table.digest, self._current)
        return draft.path


def _digest(*facts: object) -> str:
    return blake2b(repr(facts).encode(), digest_size=16).hexdigest()


def _digest_of_keys(lookup: Lookup) -> str:
    hashed = blake2b(digest_size=16)
    for block in spans(lookup.keys.shape[0], _BLOCK_ROWS):
        hashed.update(lookup.keys[block].tobytes())
    return hashed.hexdigest()


def _tell_how_to_keep(catalogue: CatalogueListing, settings: Settings) -> None:
    """Tell a first run's user of the catalogue's columns that nothing reads."""
    if catalogue.origin in (settings.metadata or []):
        return
    used = list(settings.keep_column or [])
    if catalogue.origin in (settings.labels or []):
        labels = label_columns(settings)["label"]
        used += [labels.named] if labels.named else labels.names
    if unread := [name for name in catalogue.other_columns() if plain(name) not in map(plain, used)]:
        log.warning(
            "The catalogue's other columns are not kept: %s. To filter by them and show them, add --metadata %s, "
            "or --keep-column NAME for each.",
            ", ".join(unread)[:300],
            shlex.quote(catalogue.origin),
        )
