"""Keep the segments few and full, however many nights go by."""

from itertools import compress

import numpy as np

from lsml_dask.arrays import Array, spans
from lsml_dask.search.gathered import Gathered
from lsml_dask.stages.run import Run
from lsml_dask.storage import schema
from lsml_dask.storage.manifests import Recipe, SegmentEntry
from lsml_dask.storage.segments import write_segment
from lsml_dask.storage.store import Store

MAX_SMALL_SEGMENTS = 8


def members_of(count: int, number: int) -> Array:
    """Those of a whole segment."""
    return np.column_stack([np.full(count, number, np.int32), np.arange(count, dtype=np.int32)])


def compacted(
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
        members[own] = members_of(len(own), number)
    return segments + merged, members


def _merge(members: Array, store: Store, paths: list[str], recipe: Recipe) -> SegmentEntry:
    specs = [spec for spec in schema.SEGMENT if spec in store.folder(paths[members[0, 0]])]
    return write_segment(store, recipe, {spec: Gathered.of(store.files, paths, members, spec)[:] for spec in specs})


def pruned(segments: list[SegmentEntry], members: Array) -> tuple[list[SegmentEntry], Array]:
    """Without the segments that hold no item. `members` is renumbered in place."""
    used = np.bincount(members[:, 0], minlength=len(segments)) > 0
    if not used.all():
        members[:, 0] = (np.cumsum(used, dtype=np.int32) - 1)[members[:, 0]]
    return list(compress(segments, used)), members
