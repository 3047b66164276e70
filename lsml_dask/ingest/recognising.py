"""Recognise items by their content: those that were touched, renamed or moved since an earlier generation.

Marks follow a rename, so a doubtful one is never assumed. Where several items have the same content, as placeholders
do, only the name of the file can tell which is which.
"""

import posixpath
from dataclasses import dataclass
from typing import Any

import numpy as np

from lsml_dask.arrays import Array, Table
from lsml_dask.compute.keys import sort_keys
from lsml_dask.compute.tables import Derived
from lsml_dask.compute.workspace import Workspace
from lsml_dask.ids import fingerprints, keys_of
from lsml_dask.index.editions import Inventory, Lineage
from lsml_dask.index.gathered import of_segments
from lsml_dask.ingest.comparing import rows_in
from lsml_dask.numbering import Numbering
from lsml_dask.sources.listing import as_hashes
from lsml_dask.storage import schema
from lsml_dask.storage.contents import content_columns
from lsml_dask.storage.generations import Generation
from lsml_dask.storage.manifests import Recipe


@dataclass(frozen=True)
class Changes:
    """How the items of an inventory came from those of an earlier generation."""

    lineage: Lineage
    old_rows: Numbering  # of each item there, even if its content has changed; none for a new item
    renamed: Numbering  # the items that had another id
    old_count: int
    returned: int = 0  # how many of the added items had left since the last fit

    @classmethod
    def all_new(cls, count: int) -> "Changes":
        none = Numbering.none(count)
        return cls(Lineage(none, none), none, Numbering.none(0), 0)

    @property
    def counts(self) -> dict[str, Any]:
        remaining = len(self.old_rows.present())
        return {
            "items": len(self.old_rows),
            "added": len(self.old_rows) - remaining,
            "changed": remaining - len(self.lineage.recognised.present()),
            "removed": self.old_count - remaining,
            "renamed": len(self.renamed),
        }


def recognise(
    workspace: Workspace,
    earlier: Generation,
    inventory: Inventory,
    recipe: Recipe,
    same_id: Numbering,
    unchanged: Numbering,
    candidates: Numbering,
) -> Changes:
    """Find the earlier row of each item. `candidates` are those of the other items that may be known by content."""
    count = earlier.manifest.items
    departed = unchanged.inverse(count).missing()
    items = rows = np.empty(0, np.int64)
    if len(candidates) and len(departed) and recipe.item_shape == earlier.manifest.recipe.item_shape:
        items, rows = _Matching(workspace, earlier, inventory, candidates, departed).pairs(recipe, same_id)
    recognised = unchanged.put(Numbering.of(items), Numbering.of(rows))

    # An id keeps its past unless that has moved on to another id.
    unclaimed = Numbering.counting(count).without(recognised.numbers()).take(same_id)
    old_rows = recognised.put(recognised.missing(), unclaimed.take(recognised.missing()))
    return Changes(Lineage(unchanged, recognised), old_rows, Numbering.of(items[same_id[items] != rows]), count)


def changes_since(
    workspace: Workspace, earlier: Generation, inventory: Inventory, recipe: Recipe, *, by_content: bool = True
) -> Changes:
    """Find the items of an inventory in any earlier generation: by id and stamp, and perhaps by content."""
    keys, stamps = inventory.gathered(workspace, schema.KEYS, schema.STAMPS)
    lookup = sort_keys(workspace, keys).lookup
    same_id, unchanged = rows_in(workspace, earlier, lookup, Derived(as_hashes, keys, stamps))
    candidates = unchanged.missing() if by_content else Numbering.none(0)
    return recognise(workspace, earlier, inventory, recipe, same_id, unchanged, candidates)


class _Matching:
    """Pairs items that have arrived with earlier rows that have departed."""

    def __init__(
        self, workspace: Workspace, earlier: Generation, inventory: Inventory, arrived: Numbering, departed: Numbering
    ) -> None:
        self._workspace = workspace
        self._earlier = earlier
        self._inventory = inventory
        self._items = arrived[:]
        self._rows = departed[:]
        self._row_of = np.full(len(arrived), -1)  # for each of the items, once it is paired
        self._is_free = np.ones(len(departed), bool)  # for each of the rows

    def pairs(self, recipe: Recipe, same_id: Numbering) -> tuple[Array, Array]:
        """Return the sorted items that were recognised, and their earlier rows."""
        for spec in content_columns(recipe):
            new = np.flatnonzero(self._row_of < 0)
            old = np.flatnonzero(self._is_free)
            if len(new) and len(old):
                self._pair_by(spec, new, old, same_id)
        return self._items[self._row_of >= 0], self._row_of[self._row_of >= 0]

    def _pair_by(self, spec: schema.Spec, new: Array, old: Array, same_id: Numbering) -> None:
        new_hashes = self._inventory.column(spec, Numbering.of(self._items[new]))[:]
        old_hashes = self._old_column(spec)[self._rows[old]]
        is_shared = np.isin(new_hashes, old_hashes) & (new_hashes != 0)
        new = new[is_shared]
        new_hashes = new_hashes[is_shared]

        rows_with_same_id = same_id[self._items[new]].astype(np.uint64)
        self._pair(
            new,
            fingerprints(new_hashes, rows_with_same_id),
            old,
            fingerprints(old_hashes, self._rows[old].astype(np.uint64)),
        )
        if (self._row_of[new] >= 0).all():
            return
        (column,) = self._inventory.gathered(self._workspace, spec)
        is_alone = ~np.isin(new_hashes, _repeated(self._workspace, column, np.unique(new_hashes)))
        self._pair(new[is_alone], new_hashes[is_alone], old, old_hashes)

        is_left = self._row_of[new] < 0
        new = new[is_left]
        new_hashes = new_hashes[is_left]
        is_left = self._is_free[old] & np.isin(old_hashes, new_hashes)
        old = old[is_left]
        old_hashes = old_hashes[is_left]
        if len(new) and len(old):
            new_names = _file_names(self._inventory.column(schema.IDS, Numbering.of(self._items[new]))[:])
            old_names = _file_names(self._earlier[schema.IDS][self._rows[old]])
            self._pair(new, fingerprints(new_hashes, new_names), old, fingerprints(old_hashes, old_names))

    def _old_column(self, spec: schema.Spec) -> Table:
        return self._earlier[spec] if spec == schema.STAMPS else of_segments(self._earlier, spec)

    def _pair(self, new: Array, new_codes: Array, old: Array, old_codes: Array) -> None:
        """Pair the free items and rows whose code stands just once on each side."""
        new, new_codes = _single(new[self._row_of[new] < 0], new_codes[self._row_of[new] < 0])
        old, old_codes = _single(old[self._is_free[old]], old_codes[self._is_free[old]])
        _, in_new, in_old = np.intersect1d(new_codes, old_codes, assume_unique=True, return_indices=True)
        self._row_of[new[in_new]] = self._rows[old[in_old]]
        self._is_free[old[in_old]] = False


def _single(places: Array, codes: Array) -> tuple[Array, Array]:
    """Keep the places whose code no other has."""
    distinct, first, counts = np.unique(codes, return_index=True, return_counts=True)
    return places[first[counts == 1]], distinct[counts == 1]


def _file_names(ids: Array) -> Array:
    return keys_of(map(posixpath.basename, ids.tolist()))


def _repeated(workspace: Workspace, column: Table, hashes: Array) -> Array:
    """Return those of these sorted hashes that stand more than once in a column."""
    found = workspace.run("recognise", _among, workspace.light_parts(column), column, workspace.share(hashes))
    distinct, counts = np.unique(np.concatenate(found), return_counts=True)
    return distinct[counts > 1]


def _among(part: slice, column: Table, hashes: Table) -> Array:
    values = column[part]
    return values[np.isin(values, hashes[:])]
