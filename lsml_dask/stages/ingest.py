"""Give every listed item a row in a segment: one that exists if possible, else a new one."""

import logging
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from itertools import compress
from typing import NamedTuple

import numpy as np

from lsml_dask.arrays import Array, Table, spans
from lsml_dask.errors import DamagedStore
from lsml_dask.features.describe import describe
from lsml_dask.features.extractor import Extractor
from lsml_dask.features.registry import interchangeable
from lsml_dask.feedback.feedback import Feedback
from lsml_dask.ids import Lookup, fingerprints, keys_of
from lsml_dask.search.gathered import Gathered
from lsml_dask.settings import DEFAULT_DECODE_TIMEOUT
from lsml_dask.sources.files import REQUESTS
from lsml_dask.sources.listing import Batch
from lsml_dask.stages.compaction import compacted, members_of, pruned
from lsml_dask.stages.run import Run
from lsml_dask.stages.survey import Survey, check_survivors
from lsml_dask.storage import schema
from lsml_dask.storage.commits import SEGMENTS
from lsml_dask.storage.generations import Generation, Skip
from lsml_dask.storage.manifests import Counts, Recipe, SegmentEntry
from lsml_dask.storage.segments import Segment, write_segment
from lsml_dask.storage.store import Store

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Inventory:
    """The items of the next generation, in the source's order."""

    listed: Array  # which of the listing's rows they are, as a mask
    keys: Array
    stamps: Array
    segments: list[SegmentEntry]
    members: Array  # each item's segment, and its row there
    skips: list[Skip]
    feedback: Feedback
    old_rows: Array  # in the previous generation; -1 for an item that is new or has changed
    counts: Counts

    def gathered(self, run: Run, spec: schema.Spec) -> Table:
        paths = [segment.path for segment in self.segments]
        return Gathered.of(run.store.files, paths, run.workspace.share(self.members), spec)

    def source_order(self, rows: Array) -> Array:
        """For a generation that gives the items these rows."""
        order = np.full(len(self.listed), -1, np.int32)
        order[self.listed] = rows
        return order


class _Ingested(NamedTuple):
    segment: SegmentEntry | None
    kept: Array  # the positions in its batch of the segment's items
    skips: list[Skip]


class _Plan:
    """Which segment holds each listed item so far."""

    def __init__(self, survey: Survey, previous: Generation | None) -> None:
        listing, comparison = survey.listing, survey.comparison
        self.members, self.settled = np.full((len(listing.keys), 2), -1, np.int32), ~comparison.wanted
        self.segments: list[SegmentEntry] = []
        self.skips = list(listing.skips)
        if previous:
            self.members = previous[schema.MEMBERS][:].take(comparison.old_rows, axis=0)
            self.members[comparison.old_rows < 0] = -1
            self.settled |= comparison.old_rows >= 0
            self.segments += previous.manifest.segments
        self._open = np.setdiff1d(self.missing(), comparison.redecoded, assume_unique=True)
        self._prints = Lookup.of(fingerprints(listing.keys[self._open], listing.stamps[self._open]))

    def missing(self) -> Array:
        return np.flatnonzero(~self.settled).astype(np.int32)

    def sought(self) -> Array:
        """The sorted fingerprints of the items that a segment which exists could still serve."""
        return self._prints.keys[~self.settled[self._open[self._prints.rows]]]

    def rows_of(self, prints: Array) -> Array:
        return np.append(self._open, -1)[self._prints.exact(prints)]

    def add(self, segment: SegmentEntry, rows: Array) -> None:
        """Use a segment for those of the listing's rows that still need one. A row of -1 is not wanted."""
        useful = (rows >= 0) & ~self.settled[rows]
        self.members[rows[useful]] = members_of(len(rows), len(self.segments))[useful]
        self.settled[rows[useful]] = True
        self.segments.append(segment)


def ingest(run: Run, survey: Survey) -> Inventory:
    listing, comparison, previous = survey.listing, survey.comparison, run.trusted
    previous = previous if previous and interchangeable(previous.manifest.recipe, survey.recipe) else None
    plan = _Plan(survey, previous)
    if previous:
        _keep_skipping(plan, previous.skips())
    if len(plan.sought()):
        _adopt(run, plan, survey.recipe)
    size = run.request.chunk_size or listing.batch_rows(survey.extractor.most_rows if survey.extractor else None)
    decoded = _describe(run, plan, survey, size)

    listed, skips = plan.members[:, 0] >= 0, sorted(plan.skips)
    check_survivors(run, listed, comparison.known, skips)
    kept = slice(None) if listed.all() else listed
    known, old_rows = comparison.known[kept], comparison.old_rows[kept]
    counts = Counts(
        items=len(known),
        added=int(np.count_nonzero(~known)),
        changed=int(np.count_nonzero(known & (old_rows < 0))),
        removed=run.previous.manifest.items - int(np.count_nonzero(known)) if run.previous else 0,
        decoded=decoded if listing.item_shape is None else 0,
        skipped=len(skips),
    )
    segments, members = plan.segments, plan.members[kept]
    if previous and counts.changes:
        segments, members = compacted(run, survey.recipe, segments, members, size)
    if skips:
        log.warning("%d skipped, such as %r: %s. `lsml skipped` lists all.", len(skips), skips[0].id, skips[0].reason)
    left_out = np.flatnonzero(~listed)
    feedback = survey.feedback.renumbered(
        lambda rows: np.where(listed[rows], rows - np.searchsorted(left_out, rows), -1)
    )
    return Inventory(
        listed, listing.keys[kept], listing.stamps[kept], *pruned(segments, members), skips, feedback, old_rows, counts
    )


def _keep_skipping(plan: _Plan, skips: list[Skip]) -> None:
    """A file that could not be decoded is left alone until it changes."""
    lasting = [skip for skip in skips if skip.stamp]
    stamps = np.array([skip.stamp for skip in lasting], np.uint64)
    rows = plan.rows_of(fingerprints(keys_of(skip.id for skip in lasting), stamps))
    plan.skips += [skip for skip, row in zip(lasting, rows, strict=True) if row >= 0]
    plan.settled[rows[rows >= 0]] = True


def _adopt(run: Run, plan: _Plan, recipe: Recipe) -> None:
    """Use what other views, older generations or a killed run left. No commit may vouch for it, so it is checked."""

    def suits(segment: Segment) -> bool:
        with suppress(DamagedStore):  # unfinished, half deleted, or damaged: its items are simply described again
            return interchangeable(segment.manifest.recipe, recipe)
        return False

    excluded = {*run.head.condemned, *(segment.path for segment in plan.segments)}
    segments = [Segment(run.store.files, path) for path in run.store.folders(SEGMENTS) if path not in excluded]
    with ThreadPoolExecutor(REQUESTS) as pool:
        segments = list(compress(segments, pool.map(suits, segments)))
    if not segments:
        return
    segments.sort(key=lambda segment: -segment.manifest.created)  # an item that was decoded anew is in two
    jobs, sought = [segments[span] for span in spans(len(segments), 32)], run.workspace.share(plan.sought())
    for found in run.workspace.map("resume", _useful_segments, jobs, sought, run.head.forgotten_keys):
        for segment, prints in found:
            plan.add(segment, plan.rows_of(prints))


def _useful_segments(segments: list[Segment], sought: Table, forgotten: Array) -> list[tuple[SegmentEntry, Array]]:
    found, missing = [], sought[:]
    for segment in segments:
        with suppress(DamagedStore):
            prints = fingerprints(keys := segment[schema.KEYS][:], segment[schema.STAMPS][:])
            useful = (missing[np.searchsorted(missing, prints) % len(missing)] == prints).any()
            if useful and not np.isin(keys, forgotten).any() and not any(segment.faults()):
                found.append((segment.entry, prints))
    return found


def _describe(run: Run, plan: _Plan, survey: Survey, size: int) -> int:
    batches, count = survey.listing.batches(plan.missing(), size), 0
    shared = run.store, survey.extractor, survey.recipe, run.request.decode_timeout or DEFAULT_DECODE_TIMEOUT
    results = run.workspace.map("decode", _ingest, [batch for _, batch in batches], *shared)
    for (rows, _), (segment, kept, skips) in zip(batches, results, strict=True):
        if segment:
            plan.add(segment, rows[kept])
        plan.skips += skips
        count += len(kept)
    return count


def _ingest(batch: Batch, store: Store, extractor: Extractor | None, recipe: Recipe, timeout: float) -> _Ingested:
    items = describe(batch, extractor, timeout)
    if not items.ids:
        return _Ingested(None, items.kept, items.skips)
    columns = items.ids, items.keys, items.stamps, items.locations, items.pixels, items.descriptors
    present = {spec: data for spec, data in zip(schema.SEGMENT, columns, strict=True) if data is not None}
    return _Ingested(write_segment(store, recipe, present), items.kept, items.skips)
