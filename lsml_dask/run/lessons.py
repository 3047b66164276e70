"""Read what a run is told about its items: their feedback and their metadata."""

from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from lsml_dask.arrays import Array
from lsml_dask.feedback.feedback import Feedback
from lsml_dask.feedback.reading import FeedbackReader, read_so_far
from lsml_dask.ids import Lookup, keys_of
from lsml_dask.ingest import guards
from lsml_dask.ingest.metadata import MetadataTables, Pending
from lsml_dask.numbering import Numbering
from lsml_dask.run.context import Run
from lsml_dask.run.given import kept_in
from lsml_dask.run.remembered import GIVEN_TABLE
from lsml_dask.settings import Settings
from lsml_dask.sources.listing import Listing
from lsml_dask.storage import clicks
from lsml_dask.storage.aliases import Aliases
from lsml_dask.storage.manifests import FeedbackRead

_IDS_A_BATCH = 16384


@dataclass(frozen=True)
class Taught:
    feedback: Feedback  # by the listing's rows
    read: FeedbackRead
    rows_read: dict[str, int]


class Lessons:
    """The tables of a run, matched to its listing. The feedback is read only once it is asked for."""

    def __init__(self, run: Run, listing: Listing, aliases: Aliases, forgotten: Array, stack: ExitStack) -> None:
        """Tables that Python gave are written to the store. If `stack` is left with a refusal, they go again."""
        self._run = run
        self._listing = listing
        self._aliases = aliases
        self._matcher = listing.matcher(self._alias_lookup(), forgotten)
        self.settings = self._with_given_tables(stack)
        self.sources = read_so_far(run.store, self.settings)
        self._tables = MetadataTables(run.store, run.head, bool(run.request.repair))
        self._metadata = self._tables.read(run.workspace, self.settings, listing, self._matcher)
        self._check_rows(self._metadata.rows)

    def _alias_lookup(self) -> Lookup | None:
        """Return the listing's rows by the ids that their items had before."""
        if not self._aliases:
            return None
        earlier = np.unique(self._aliases.earlier)
        rows = self._listing.lookup().exact(self._aliases.last_bearer(earlier))
        return Lookup(earlier[rows >= 0], rows[rows >= 0])

    def _with_given_tables(self, stack: ExitStack) -> Settings:
        run = self._run
        settings = run.resolved.settings
        stored = stack.enter_context(kept_in(run.store, run.given.tables, run.previous, self._matcher))
        for name, locations in stored.items():
            files = [path for path in getattr(settings, name) if path != GIVEN_TABLE]
            settings = settings.model_copy(update={name: [*locations, *files]})
        return settings

    @property
    def has_new_metadata(self) -> bool:
        return any(isinstance(table, Pending) for table in self._metadata.tables)

    def store_metadata(self) -> list[str]:
        """Write the tables of metadata that are new, and return every table's path in the store."""
        return self._tables.keep(self._metadata.tables)

    @property
    def metadata_rows(self) -> dict[str, int]:
        """The rows of each file of metadata, as they were counted by the last run that read it."""
        counted = (self._run.previous.manifest.rows_read if self._run.previous else {}) | self._metadata.rows
        return {path: rows for path, rows in counted.items() if path in (self.settings.metadata or [])}

    def _check_rows(self, rows_read: dict[str, int]) -> None:
        if self._run.previous and not self._run.request.allow_removal:
            guards.check_rows(self._run.previous.manifest.rows_read, rows_read)

    @cached_property
    def taught(self) -> Taught:
        """All the feedback: folders, then files, then what was said on the page. What comes later wins."""
        store = self._run.store
        settings = self.settings
        reader = FeedbackReader(self._matcher, settings)
        if settings.labels_from_folders:
            reader.add_folders(self._listing.folders())
        reader.add_files(store.resolve)
        entries = self._under_present_ids(list(clicks.read_batches(store, 1, self.sources.batches)))
        reader.add_clicks(clicks.standing(entries))
        reader.add_page_labels(clicks.standing_labels(entries))
        self._check_rows(reader.rows_read)
        feedback = reader.feedback()
        return Taught(feedback, self.sources.model_copy(update={"unmatched": reader.unmatched}), reader.rows_read)

    def _under_present_ids(self, entries: list[clicks.Entry]) -> list[clicks.Entry]:
        """Rename the items in the page's entries as they have been renamed since each was made."""
        if not self._aliases or not entries:
            return entries
        said = [name for entry in entries for name in entry.ids]
        times = np.array([entry.time for entry in entries for _ in entry.ids])
        keys = keys_of(said)
        lookup = self._listing.lookup()
        rows = lookup.exact(self._aliases.follow(keys, times))
        rows[rows < 0] = lookup.exact(self._aliases.last_bearer(keys[rows < 0]))
        batches = (
            self._listing.batches(Numbering.of(np.unique(rows[rows >= 0])), _IDS_A_BATCH) if rows.max() >= 0 else []
        )
        ids = {row: name for part, batch in batches for row, name in zip(part[:].tolist(), batch.ids(), strict=True)}
        present = (ids.get(row, name) for row, name in zip(rows.tolist(), said, strict=True))
        return [replace(entry, **{field: next(present) for field in entry.id_fields}) for entry in entries]  # type: ignore[arg-type]
