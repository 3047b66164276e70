"""The earlier ids of renamed items, by which their feedback follows them."""

from dataclasses import dataclass, field

import numpy as np

from lsml_dask.arrays import Array
from lsml_dask.ids import SPELLING_MASK

_MICROSECONDS = 1_000_000


@dataclass(frozen=True)
class Aliases:
    """A row for each rename: the key before it, the item's key now, and its time. They are sorted by key and time."""

    table: Array = field(default_factory=lambda: np.empty((0, 3), np.uint64))

    def __len__(self) -> int:
        return len(self.table)

    @property
    def earlier(self) -> Array:
        return self.table[:, 0]

    @property
    def present(self) -> Array:
        return self.table[:, 1]

    def renamed(self, before: Array, after: Array, when: float) -> "Aliases":
        """Add renames that happened together. The older aliases of those items then lead to their new keys."""
        if not len(before):
            return self
        times = np.full(len(before), int(when * _MICROSECONDS), np.uint64)
        added = Aliases(_sorted(np.column_stack([before, after, times])))
        older = self.table.copy()
        older[:, 1] = added.follow(self.present)
        return Aliases(_sorted(np.concatenate([older, added.table])))

    def where(self, mask: Array) -> "Aliases":
        return Aliases(self.table[mask])

    def follow(self, keys: Array, since: float | Array = 0.0) -> Array:
        """Return the present key of the item that had each of these keys at the time `since`."""
        times = (np.broadcast_to(since, keys.shape) * _MICROSECONDS).astype(np.uint64)
        first = np.searchsorted(self.earlier, keys)
        stop = np.searchsorted(self.earlier, keys, "right")
        while len(passed := np.flatnonzero(first < stop)):
            passed = passed[self.table[first[passed], 2] < times[passed]]
            if not len(passed):
                break
            first[passed] += 1
        followed = keys.copy()
        followed[first < stop] = self.present[first[first < stop]]
        return followed

    def last_bearer(self, keys: Array) -> Array:
        """Return the present key of the item that last gave up each id, in any spelling; or the key itself."""
        at = np.searchsorted(self.earlier, keys | SPELLING_MASK, "right") - 1
        found = at >= 0
        found[found] = self.earlier[at[found]] | SPELLING_MASK == keys[found] | SPELLING_MASK
        bearers = keys.copy()
        bearers[found] = self.present[at[found]]
        return bearers


def _sorted(table: Array) -> Array:
    return np.asfortranarray(table[np.lexsort([table[:, 2], table[:, 0]])])
