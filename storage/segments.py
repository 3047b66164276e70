"""Segments: what ingest computed for a chunk of items. They are immutable, and shared between generations."""

import time
from typing import Any

import numpy as np

from lsml_dask.arrays import Array, Table
from lsml_dask.storage import schema
from lsml_dask.storage.commits import SEGMENTS
from lsml_dask.storage.contents import content_columns
from lsml_dask.storage.earlier import missing_column
from lsml_dask.storage.folders import Folder
from lsml_dask.storage.manifests import Recipe, SegmentEntry, SegmentManifest
from lsml_dask.storage.store import Store


class Segment(Folder[SegmentManifest]):
    declared = SegmentManifest

    @property
    def columns(self) -> list[schema.Spec]:
        """List the arrays that `column` gives."""
        hashes = content_columns(self.manifest.recipe)
        return [spec for spec in schema.SEGMENT if spec in self or spec in hashes]

    def column(self, spec: schema.Spec) -> Table:
        is_missing = spec in (schema.DIGESTS, schema.CONTENTS) and spec not in self
        return missing_column(spec, self.column) if is_missing else self[spec]

    def contents(self) -> Array:
        """Return a row for each item, with the hashes that tell it whatever it is called."""
        return np.column_stack([self.column(spec)[:] for spec in content_columns(self.manifest.recipe)])

    def rows_with(self, keys: Array, contents: Array) -> Array:
        """Return the rows that have one of these keys or contents, and have not been erased."""
        stored_keys = self[schema.KEYS][:]
        is_found = np.isin(stored_keys, keys)
        if len(contents):
            is_found |= np.isin(self.contents(), contents).any(axis=1)
        return np.flatnonzero(is_found & (stored_keys != 0))

    @property
    def entry(self) -> SegmentEntry:
        return SegmentEntry(path=self.path, rows=self.manifest.rows, longest_id=self.manifest.longest_id)


def write_segment(store: Store, recipe: Recipe, columns: dict[schema.Spec, Any]) -> SegmentEntry:
    store.establish()
    draft = store.draft(SEGMENTS)
    draft.write_all(columns)
    rows = len(columns[schema.IDS])
    longest = max(len(name.encode()) for name in columns[schema.IDS])
    draft.seal(SegmentManifest(recipe=recipe, rows=rows, longest_id=longest, created=time.time()))
    return SegmentEntry(path=draft.path, rows=rows, longest_id=longest)
