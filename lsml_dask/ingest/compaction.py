"""Keep the segments few and full, however many nights go by."""

from dataclasses import replace

from lsml_dask.compute.workspace import Workspace
from lsml_dask.index.editions import Inventory
from lsml_dask.index.gathered import Segments, live_rows, pruned, whole_segments
from lsml_dask.ingest.segments import copy_rows
from lsml_dask.numbering import Numbering
from lsml_dask.storage.manifests import Recipe
from lsml_dask.storage.store import Store

MAX_SMALL_SEGMENTS = 8


def compacted(workspace: Workspace, store: Store, recipe: Recipe, inventory: Inventory, size: int) -> Inventory:
    """Copy the live rows of mostly dead segments, and of small ones once they are many, into segments of `size`."""
    segments = inventory.segments
    members = inventory.members
    live = live_rows(segments, members)
    is_small = (live > 0) & (4 * live < size)
    is_wasteful = 2 * live < [segment.rows for segment in segments]
    if is_small.sum() > MAX_SMALL_SEGMENTS:
        is_wasteful |= is_small
    firsts, lengths = members.runs.T
    items = Numbering.of_runs(members.bounds[:-1], lengths * is_wasteful[firsts >> 32])
    jobs = members.take(items).batches(size)
    merged = workspace.run("compact", copy_rows, jobs, store, Segments.of(store.files, segments), recipe)
    segments, members = pruned(segments + merged, members.put(items, whole_segments(merged, len(segments))))
    return replace(inventory, segments=segments, members=members)
