"""Segments: what ingest computed for a chunk of items. They are immutable, and shared between generations."""

from typing import Any

from lsml_dask.storage import schema
from lsml_dask.storage.folders import Folder
from lsml_dask.storage.manifests import Checksums, Recipe, SegmentEntry, SegmentManifest
from lsml_dask.storage.store import SEGMENTS, Store


class Segment(Folder[SegmentManifest]):
    declared = SegmentManifest

    @property
    def entry(self) -> SegmentEntry:
        return SegmentEntry(path=self.path, rows=self.manifest.rows, longest_id=self.manifest.longest_id)


def write_segment(store: Store, recipe: Recipe, columns: dict[schema.Spec, Any]) -> SegmentEntry:
    store.establish()
    draft, written = store.draft(SEGMENTS), Checksums()
    for spec, data in columns.items():
        written |= draft.write(spec, data)
    rows, longest = len(columns[schema.IDS]), max(len(name.encode()) for name in columns[schema.IDS])
    draft.seal(written, SegmentManifest(recipe=recipe, rows=rows, longest_id=longest))
    return SegmentEntry(path=draft.path, rows=rows, longest_id=longest)
