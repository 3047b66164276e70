"""Give every listed item a row in a segment: one that exists if possible, else a new one."""

import logging
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from lsml_dask.arrays import Array, spans
from lsml_dask.compute.tables import Table
from lsml_dask.errors import DamagedStore
from lsml_dask.features.describe import describe
from lsml_dask.features.extractor import Extractor
from lsml_dask.feedback.feedback import Feedback
from lsml_dask.ids import Lookup, fingerprints, keys_of
from lsml_dask.settings import DEFAULT_DECODE_TIMEOUT
from lsml_dask.sources.listing import Batch
from lsml_dask.stages.gathered import Gathered
from lsml_dask.stages.run import Run
from lsml_dask.stages.survey import Survey, check_survivors
from lsml_dask.storage import schema
from lsml_dask.storage.generations import Skip
from lsml_dask.storage.manifests import Counts, Recipe, SegmentEntry
from lsml_dask.storage.segments import Segment, write_segment
from lsml_dask.storage.store import SEGMENTS, Store

log = logging.getLogger(__name__)

MAX_SMALL_SEGMENTS = 8


@dataclass(frozen=True)
class Inventory:
    """The items of the next generation, by row."""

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


class _Ingested(NamedTuple):
    segment: SegmentEntry | None
    kept: Array  # the positions in its batch of the segment's items
    skips: list[Skip]


class _Plan:
    """Which segment holds each listed item so far."""

    def __init__(self, survey: Survey) -> None:
        listing = survey.listing
        self.wanted = Lookup.of(fingerprints(listing.keys, listing.stamps))
        self.members = np.full((len(listing.keys), 2), -1, np.int32)
        self.settled = listing.stamps == 0
        self.segments: list[SegmentEntry] = []
        self.skips = list(listing.skips)

    def missing(self) -> Array:
        return np.flatnonzero(~self.settled).astype(np.int32)

    def add(self, segments: list[SegmentEntry], rows: Array, members: Array) -> None:
        """Take these members for those of the listing's rows that still need one. A row of -1 is no longer listed."""
        useful = (rows >= 0) & ~self.settled[rows]
        self.members[rows[useful]] = members[useful] + np.array([len(self.segments), 0], np.int32)
        self.settled[rows[useful]] = True
        self.segments += segments


def _members_of(count: int) -> Array:
    """Those of a whole segment, numbered 0."""
    return np.column_stack([np.zeros(count, np.int32), np.arange(count, dtype=np.int32)])


def ingest(run: Run, survey: Survey) -> Inventory:
    listing, plan, previous = survey.listing, _Plan(survey), run.trusted
    old_rows, known = np.full(len(listing.keys), -1, np.int32), np.zeros(len(listing.keys), bool)
    if previous:
        old_keys = previous[schema.KEYS][:]
        rows = plan.wanted.exact(fingerprints(old_keys, previous[schema.STAMPS][:]))
        old_rows[rows[rows >= 0]], known = np.flatnonzero(rows >= 0), Lookup.of(old_keys).exact(listing.keys) >= 0
        if previous.manifest.recipe == survey.recipe:
            plan.add(previous.manifest.segments, rows, previous[schema.MEMBERS][:])
            _keep_skipping(plan, previous.skips())
    if len(plan.missing()):
        _adopt(run, plan, survey.recipe)
    size = run.request.chunk_size or listing.batch_rows(survey.extractor.most_rows if survey.extractor else None)
    decoded = _describe(run, plan, survey, size)

    kept = plan.members[:, 0] >= 0
    keys, skips = listing.keys[kept], sorted(plan.skips)
    if not kept.all():
        check_survivors(run, keys, replace(listing, skips=skips))
    new_row = np.where(kept, np.cumsum(kept, dtype=np.int32) - 1, -1)
    counts = Counts(
        items=len(keys),
        added=int((kept & ~known).sum()),
        changed=int((kept & known & (old_rows < 0)).sum()),
        removed=previous.manifest.items - int((kept & known).sum()) if previous else 0,
        decoded=decoded if listing.item_shape is None else 0,
        skipped=len(skips),
    )
    segments, members = plan.segments, plan.members[kept]
    if previous and (counts.added or counts.changed or counts.removed):
        segments, members = _compact(run, survey.recipe, segments, members, size)
    used, members[:, 0] = np.unique(members[:, 0], return_inverse=True)
    if skips:
        log.warning("%d skipped, such as %r: %s. `lsml skipped` lists all.", len(skips), skips[0].id, skips[0].reason)
    segments, feedback = [segments[number] for number in used], survey.feedback.renumbered(new_row.take)
    return Inventory(keys, listing.stamps[kept], segments, members, skips, feedback, old_rows[kept], counts)


def _keep_skipping(plan: _Plan, skips: list[Skip]) -> None:
    """A file that could not be decoded is left alone until it changes."""
    lasting = [skip for skip in skips if skip.stamp]
    stamps = np.array([skip.stamp for skip in lasting], np.uint64)
    rows = plan.wanted.exact(fingerprints(keys_of(skip.id for skip in lasting), stamps))
    plan.skips += [skip for skip, row in zip(lasting, rows, strict=True) if row >= 0]
    plan.settled[rows[rows >= 0]] = True


def _adopt(run: Run, plan: _Plan, recipe: Recipe) -> None:
    """Use what older generations or a killed run left. No commit may vouch for it, so it is checked in full first."""
    excluded = {*run.head.condemned, *(segment.path for segment in plan.segments)}
    folders = [Segment(run.store.files, path) for path in run.store.folders(SEGMENTS) if path not in excluded]
    if not folders:
        return
    wanted = run.workspace.share(np.sort(plan.wanted.keys[~plan.settled[plan.wanted.rows]]))
    jobs = [folders[span] for span in spans(len(folders), 16)]
    for found in run.workspace.map("resume", _useful_segments, jobs, recipe, wanted):
        for segment, prints in found:
            plan.add([segment], plan.wanted.exact(prints), _members_of(segment.rows))


def _useful_segments(folders: list[Segment], recipe: Recipe, wanted: Table) -> list[tuple[SegmentEntry, Array]]:
    found, missing = [], wanted[:]
    for folder in folders:
        try:
            if folder.manifest.recipe != recipe:
                continue
            prints = fingerprints(folder[schema.KEYS][:], folder[schema.STAMPS][:])
        except DamagedStore:  # unfinished, half deleted, or damaged: its items are simply described again
            continue
        if (missing[np.searchsorted(missing, prints) % len(missing)] == prints).any() and not any(folder.faults()):
            found.append((folder.entry, prints))
    return found


def _describe(run: Run, plan: _Plan, survey: Survey, size: int) -> int:
    batches, count = survey.listing.batches(plan.missing(), size), 0
    shared = run.store, survey.extractor, survey.recipe, run.request.decode_timeout or DEFAULT_DECODE_TIMEOUT
    results = run.workspace.map("decode", _ingest, [batch for _, batch in batches], *shared)
    for (rows, _), (segment, kept, skips) in zip(batches, results, strict=True):
        plan.add([segment] if segment else [], rows[kept], _members_of(len(kept)))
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


def _compact(
    run: Run, recipe: Recipe, segments: list[SegmentEntry], members: Array, size: int
) -> tuple[list[SegmentEntry], Array]:
    """Copy the live rows of mostly dead segments, and of small ones once they are many, into full segments."""
    live = np.bincount(members[:, 0], minlength=len(segments))
    small = (live > 0) & (4 * live < size)
    wasteful = 2 * live < [segment.rows for segment in segments]
    rows = np.flatnonzero((wasteful | (small if small.sum() > MAX_SMALL_SEGMENTS else False))[members[:, 0]])
    runs, paths = [rows[span] for span in spans(len(rows), size)], [segment.path for segment in segments]
    merged = run.workspace.run("compact", _merge, [members[own] for own in runs], run.store, paths, recipe)
    for number, own in enumerate(runs, len(segments)):
        members[own] = _members_of(len(own)) + np.array([number, 0], np.int32)
    return segments + merged, members


def _merge(members: Array, store: Store, paths: list[str], recipe: Recipe) -> SegmentEntry:
    used, members = np.unique(members[:, 0], return_inverse=True), members.copy()
    paths, members[:, 0] = [paths[number] for number in used[0]], used[1]
    specs = [spec for spec in schema.SEGMENT if spec in store.folder(paths[0])]
    return write_segment(store, recipe, {spec: Gathered.of(store.files, paths, members, spec)[:] for spec in specs})
