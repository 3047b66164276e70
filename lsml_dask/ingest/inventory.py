"""Give every listed item a row in a segment: one that exists if possible, else a new one."""

import logging
from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lsml_dask.arrays import Table
from lsml_dask.errors import InputError
from lsml_dask.features.describe import describe
from lsml_dask.features.extractor import Extractor
from lsml_dask.features.registry import interchangeable
from lsml_dask.feedback.feedback import Feedback
from lsml_dask.index.gathered import Segments, stored_members, whole_segments
from lsml_dask.ingest.adoption import adopt
from lsml_dask.ingest.compaction import compacted, pruned
from lsml_dask.numbering import Numbering
from lsml_dask.run.context import Run
from lsml_dask.run.survey import Survey, check_survivors
from lsml_dask.settings import DEFAULT_DECODE_TIMEOUT
from lsml_dask.sources.images.formats import NO_DECODER
from lsml_dask.sources.images.isolated import NOT_FETCHED
from lsml_dask.sources.listing import Batch
from lsml_dask.storage import schema
from lsml_dask.storage.generations import Generation, Skip
from lsml_dask.storage.manifests import Counts, Recipe, SegmentEntry
from lsml_dask.storage.segments import write_segment
from lsml_dask.storage.store import Store

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Inventory:
    """The items of the next generation, in the source's order."""

    listed: Numbering  # which item each of the listing's rows is, if any
    segments: list[SegmentEntry]
    members: Numbering
    skips: list[Skip]
    feedback: Feedback
    old_rows: Numbering  # in the previous generation; none for an item that is new or has changed
    counts: Counts

    def gathered(self, run: Run, *specs: schema.Spec) -> list[Table]:
        """Arrays of the segments, for tasks to read."""
        segments, members = Segments.of(run.store.files, self.segments), run.workspace.share(self.members)
        segments = segments._replace(paths=run.workspace.share(segments.paths))
        return [segments.gathered(members, spec) for spec in specs]


class _Ingested(NamedTuple):
    segment: SegmentEntry | None
    kept: Numbering  # the positions in its batch of the segment's items
    skips: list[Skip]


class _Plan:
    """Which segment holds each listed item so far."""

    def __init__(self, survey: Survey, previous: Generation | None) -> None:
        self.members, self.segments = Numbering.none(len(survey.listing)), list[SegmentEntry]()
        self.skips, self._wanted = list(survey.listing.skips), survey.comparison.wanted
        if previous:
            self.members = Numbering.of(stored_members(previous)).take(survey.comparison.old_rows)
            self.segments += previous.manifest.segments
            self._keep_skipping(survey)

    def _keep_skipping(self, survey: Survey) -> None:
        """A file that could not be decoded is left alone until it changes."""
        skipped = survey.comparison.skipped
        rows = np.array(list(skipped), np.int64)
        stamps = survey.listing.hashes(Numbering.of(rows))[:]["stamp"]
        is_same = (stamps != 0) & (stamps == np.array([skip.stamp for skip in skipped.values()], np.uint64))
        rows = rows[is_same & (self._wanted.without(survey.comparison.redecoded)[rows] >= 0)]
        self.skips += [skipped[row] for row in rows.tolist()]
        self._wanted = self._wanted.without(Numbering.of(rows))

    def missing(self, but: Numbering | None = None) -> Numbering:
        return (self._wanted.without(but) if but else self._wanted).take(self.members.missing()).numbers()

    def add(self, segments: list[SegmentEntry], rows: Numbering, members: Numbering) -> None:
        """`members` numbers these segments from 0."""
        firsts = np.where(members.firsts < 0, -1, members.firsts + (len(self.segments) << 32))
        self.members = self.members.put(rows, Numbering(firsts, members.bounds))
        self.segments += segments


def ingest(run: Run, survey: Survey) -> Inventory:
    listing, comparison, previous = survey.listing, survey.comparison, run.trusted
    previous = previous if previous and interchangeable(previous.manifest.recipe, survey.recipe) else None
    plan = _Plan(survey, previous)
    if sought := plan.missing(but=comparison.redecoded):
        adopted, members = adopt(run, listing.hashes(sought), survey.recipe, [own.path for own in plan.segments])
        plan.add(adopted, sought, members)
    size = run.request.chunk_size or listing.batch_rows(survey.extractor.most_rows if survey.extractor else None)
    decoded = _describe(run, plan, survey, size)

    kept, skips = plan.members.present(), sorted(plan.skips)
    known, old_rows = comparison.known.take(kept), comparison.old_rows.take(kept)
    _check_fetched(run, survey, skips)
    check_survivors(run, known, skips)
    counts = Counts(
        items=len(kept),
        added=len(known.missing()),
        changed=len(known.present()) - len(old_rows.present()),
        removed=run.previous.manifest.items - len(known.present()) if run.previous else 0,
        decoded=decoded if listing.item_shape is None else 0,
        skipped=len(skips),
    )
    segments, members, listed = plan.segments, plan.members.take(kept), kept.inverse(len(listing))
    if previous and counts.changes:
        segments, members = compacted(run, survey.recipe, segments, members, size)
    for reason, count in Counter(skip.reason for skip in skips if skip.reason.startswith(NO_DECODER)).items():
        run.note(f"{count:,} file{'s were' if count > 1 else ' was'} skipped, with {reason}.")
    if skips:
        log.warning("%d skipped, such as %r: %s. `lsml skipped` lists all.", len(skips), skips[0].id, skips[0].reason)
    feedback = survey.feedback.renumbered(listed.__getitem__)
    return Inventory(listed, *pruned(segments, members), skips, feedback, old_rows, counts)


def _check_fetched(run: Run, survey: Survey, skips: list[Skip]) -> None:
    """A server that is away, or refuses us, must not leave an index of the few pictures that came."""
    listed, accepted = len(survey.listing), {skip.id for skip in survey.comparison.skipped.values()}
    failed = [skip for skip in skips if skip.reason.startswith(NOT_FETCHED) and skip.id not in accepted]
    if 2 * len(failed) > listed and not run.request.allow_removal:
        raise InputError(
            f"{len(failed):,} of the {listed:,} pictures of {run.source} were not fetched, such as {failed[0].id!r}: "
            f"{failed[0].reason}. Run again when the server allows it, or add --allow-removal to index the rest."
        )


def _describe(run: Run, plan: _Plan, survey: Survey, size: int) -> int:
    batches = survey.listing.batches(plan.missing(), size)
    shared = run.store, survey.extractor, survey.recipe, run.request.decode_timeout or DEFAULT_DECODE_TIMEOUT
    results = run.workspace.run("decode", _ingest, [batch for _, batch in batches], *shared)
    segments = [own.segment for own in results if own.segment]
    rows = Numbering.joined(rows.take(own.kept) for (rows, _), own in zip(batches, results, strict=True))
    plan.add(segments, rows, whole_segments(segments))
    plan.skips += [skip for own in results for skip in own.skips]
    return len(rows)


def _ingest(batch: Batch, store: Store, extractor: Extractor | None, recipe: Recipe, timeout: float) -> _Ingested:
    items = describe(batch, extractor, timeout)
    if not items.ids:
        return _Ingested(None, Numbering.none(0), items.skips)
    columns = items.ids, items.keys, items.stamps, items.locations, items.pixels, items.descriptors
    present = {spec: data for spec, data in zip(schema.SEGMENT, columns, strict=True) if data is not None}
    return _Ingested(write_segment(store, recipe, present), Numbering.of(items.kept), items.skips)
