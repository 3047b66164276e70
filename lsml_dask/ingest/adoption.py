"""Find rows for items in the segments that other views, older generations or a killed run left.

No commit may vouch for such a segment, so it is checked before it is used.
"""

from collections.abc import Callable, Collection
from contextlib import suppress
from itertools import chain, compress
from typing import Any

import numpy as np

from lsml_dask.arrays import Array, Table, spans
from lsml_dask.compute.keys import matched, sort_keys
from lsml_dask.compute.tables import Derived
from lsml_dask.errors import DamagedStore
from lsml_dask.features.registry import interchangeable
from lsml_dask.ids import fingerprints
from lsml_dask.index.gathered import Segments, whole_segments
from lsml_dask.ingest.compaction import pruned
from lsml_dask.numbering import Numbering
from lsml_dask.run.context import Run
from lsml_dask.storage import schema
from lsml_dask.storage.commits import SEGMENTS
from lsml_dask.storage.locations import is_url
from lsml_dask.storage.manifests import Recipe, SegmentEntry
from lsml_dask.storage.overlap import overlapped
from lsml_dask.storage.segments import Segment

_SEGMENTS_A_TASK = 32


def adopt(run: Run, hashes: Table, recipe: Recipe, in_use: Collection[str]) -> tuple[list[SegmentEntry], Numbering]:
    """The segments that hold any of these items, and the member of each item there."""
    workspace, files, excluded = run.workspace, run.store.files, {*run.head.condemned, *in_use}

    def each(function: Callable[..., Any], paths: list[str], *shared: Any) -> list[Any]:
        jobs = [[Segment(files, path) for path in paths[span]] for span in spans(len(paths), _SEGMENTS_A_TASK)]
        return list(chain.from_iterable(workspace.map("resume", _each_segment, jobs, function, *shared)))

    paths = [path for path in run.store.folders(SEGMENTS) if path not in excluded]
    dated = filter(None, each(_if_suitable, paths, recipe, run.head.forgotten_keys))
    segments = [entry for _, entry in sorted(dated, key=lambda own: -own[0])]  # an item that was decoded anew is in two
    sought = sort_keys(workspace, Derived(_fingerprints, hashes)).lookup if segments else None
    while sought and segments:
        members, opened = whole_segments(segments), Segments.of(files, segments)
        prints = Derived(fingerprints, *(opened.gathered(members, spec) for spec in (schema.KEYS, schema.STAMPS)))
        found = Numbering.of(matched(workspace, sought, sort_keys(workspace, prints).lookup.exact))
        useful, own = pruned(segments, members.take(found))
        is_whole = each(_is_whole, [entry.path for entry in useful])
        if all(is_whole):
            return useful, own
        damaged = {entry.path for entry in compress(useful, np.logical_not(is_whole))}
        segments = [entry for entry in segments if entry.path not in damaged]
    return [], Numbering.none(hashes.shape[0])


def _fingerprints(hashes: Array) -> Array:
    return fingerprints(hashes["key"], hashes["stamp"])


def _each_segment(segments: list[Segment], function: Callable[..., Any], *shared: Any) -> list[Any]:
    return overlapped(lambda segment: function(segment, *shared), segments, is_url(segments[0].files.url))


def _if_suitable(segment: Segment, recipe: Recipe, forgotten: Array) -> tuple[float, SegmentEntry] | None:
    with suppress(DamagedStore):  # unfinished, half deleted, or damaged: its items are simply described again
        if interchangeable(segment.manifest.recipe, recipe):
            keys, _ = segment[schema.KEYS][:], segment[schema.STAMPS][:]
            return None if np.isin(keys, forgotten).any() else (segment.manifest.created, segment.entry)
    return None


def _is_whole(segment: Segment) -> bool:
    return not any(segment.faults())
