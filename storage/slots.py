"""From slots to rows.

A search index names its vectors by slot, which never changes: a base's slots are its own rows, and each item that is
placed later takes the next number. A row changes when its item is moved from the end, to fill a gap.
"""

from dataclasses import dataclass

import numpy as np

from lsml_dask.arrays import Array


@dataclass(frozen=True)
class Slots:
    slots: Array  # sorted: all that are not their own row
    rows: Array  # -1 for an item that is gone

    def __len__(self) -> int:
        return len(self.slots)

    def rows_of(self, slots: Array) -> Array:
        return _translated(slots, self.slots, self.rows)

    def slots_of(self, rows: Array) -> Array:
        order = np.argsort(self.rows)
        return _translated(rows, self.rows[order], self.slots[order])

    def updated(self, slots: Array, rows: Array) -> "Slots":
        slots, latest = np.unique(np.concatenate([slots, self.slots]), return_index=True)
        return Slots(slots, np.concatenate([rows, self.rows])[latest])


def _translated(numbers: Array, known: Array, meanings: Array) -> Array:
    """Look each number up among the `known`. One that is not there means itself."""
    if not len(known):
        return numbers
    at = np.minimum(np.searchsorted(known, numbers.astype(known.dtype)), len(known) - 1)
    return np.where(known[at] == numbers, meanings[at], numbers)
