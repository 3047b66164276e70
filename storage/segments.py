"""Segments: what ingest computed for a chunk of items. They are immutable, and shared between generations."""

import time
from typing import Any

from lsml_dask.storage import schema
from lsml_dask.storage.commits import SEGMENTS
from lsml_dask.storage.folders import Folder
from lsml_dask.storage.manifests import Recipe, SegmentEntry, SegmentManifest
from lsml_dask.storage.overlap import overlapped
from lsml_dask.storage.store import Store


class Segment(Folder[SegmentManifest]):
    declared = SegmentManifest

    @property
    def entry(self) -> SegmentEntry:
        return SegmentEntry(path=self.path, rows=self.manifest.rows, longest_id=self.manifest.longest_id)


def write_segment(store: Store, recipe: Recipe, columns: dict[schema.Spec, Any]) -> SegmentEntry:
    store.establish()
    draft = store.draft(SEGMENTS)
    overlapped(lambda spec: draft.write(spec, columns[spec]), columns)
    rows, longest = len(columns[schema.IDS]), max(len(name.encode()) for name in columns[schema.IDS])
    draft.seal(SegmentManifest(recipe=recipe, rows=rows, longest_id=longest, created=time.time()))
    return SegmentEntry(path=draft.path, rows=rows, longest_id=longest)
