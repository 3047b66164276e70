"""Keep the segments few and full, however many nights go by."""

from itertools import compress

import numpy as np

from lsml_dask.arrays import Array
from lsml_dask.index.gathered import Segments, whole_segments
from lsml_dask.numbering import Numbering
from lsml_dask.run.context import Run
from lsml_dask.storage import schema
from lsml_dask.storage.manifests import Recipe, SegmentEntry
from lsml_dask.storage.segments import write_segment
from lsml_dask.storage.store import Store

MAX_SMALL_SEGMENTS = 8


def _live_rows(segments: list[SegmentEntry], members: Numbering) -> Array:
    firsts, lengths = members.numbers().runs.T
    return np.bincount(firsts >> 32, lengths, len(segments))


def compacted(
    run: Run, recipe: Recipe, segments: list[SegmentEntry], members: Numbering, size: int
) -> tuple[list[SegmentEntry], Numbering]:
    """Copy the live rows of mostly dead segments, and of small ones once they are many, into full segments."""
    live, (firsts, lengths) = _live_rows(segments, members), members.runs.T
    small = (live > 0) & (4 * live < size)
    wasteful = (2 * live < [segment.rows for segment in segments]) | (small & (small.sum() > MAX_SMALL_SEGMENTS))
    rows = Numbering.of_runs(members.bounds[:-1], lengths * wasteful[firsts >> 32])
    jobs, opened = members.take(rows).batches(size), Segments.of(run.store.files, segments)
    merged = run.workspace.run("compact", _merge, jobs, run.store, opened, recipe)
    return segments + merged, members.put(rows, whole_segments(merged, len(segments)))


def _merge(members: Numbering, store: Store, segments: Segments, recipe: Recipe) -> SegmentEntry:
    specs = [spec for spec in schema.SEGMENT if spec in segments.open(members.firsts[0] >> 32)]
    return write_segment(store, recipe, {spec: segments.gathered(members, spec)[:] for spec in specs})


def pruned(segments: list[SegmentEntry], members: Numbering) -> tuple[list[SegmentEntry], Numbering]:
    """Without the segments that hold no item."""
    used, firsts = _live_rows(segments, members) > 0, members.firsts
    dropped = np.append(np.cumsum(~used), 0)[firsts >> 32]  # before each run's own; the last entry serves none
    return list(compress(segments, used)), Numbering(firsts - (dropped << 32), members.bounds)
