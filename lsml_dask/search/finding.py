"""Find one item by its id, reading only the chunks that could hold its key."""

from bisect import bisect_left, bisect_right
from functools import cached_property

import numpy as np

from lsml_dask.ids import SPELLING_MASK, escape, keys_of, respelt
from lsml_dask.storage import schema
from lsml_dask.storage.folders import StoredArray
from lsml_dask.storage.generations import Generation


def spellings(name: str, root: str) -> list[str]:
    """What a user may have meant, in order of preference."""
    return list(dict.fromkeys([name, escape(name), respelt(name, root)]))


class Finder:
    def __init__(self, generation: Generation) -> None:
        self._generation = generation

    @cached_property
    def _lookups(self) -> list[tuple[StoredArray, StoredArray]]:
        return [
            (layer.cached(schema.LOOKUP_KEYS), layer.cached(schema.LOOKUP_ROWS)) for layer in self._generation.layers
        ]

    def row(self, name: str) -> int:
        """-1 if there is no such item."""
        for spelling in spellings(name, self._generation.manifest.root):
            key, alike = int(keys_of([spelling])[0]), dict[int, int]()
            for keys, slots in self._lookups:
                if (span := _alike(keys, key)).stop > span.start:
                    found = zip(keys[span].tolist(), self._generation.slots.rows_of(slots[span]).tolist(), strict=True)
                    alike |= {own: row for own, row in found if row >= 0}
                if key in alike:
                    return alike[key]
            if len(alike) == 1:
                return alike.popitem()[1]
        return -1


def _alike(keys: StoredArray, key: int) -> slice:
    """Where the key and the other spellings of its id stand."""
    chunks, size = range(0, len(keys), keys.chunk_rows), keys.chunk_rows
    low, high = np.uint64(key) & ~SPELLING_MASK, np.uint64(key) | SPELLING_MASK
    first = max(bisect_left(chunks, low, 1, key=lambda at: keys[at : at + 1][0]) - 1, 0)
    stop = bisect_right(chunks, high, first + 1, min(first + 2, len(chunks)), key=lambda at: keys[at : at + 1][0])
    block = keys[first * size : stop * size]
    return slice(first * size + int(block.searchsorted(low)), first * size + int(block.searchsorted(high, "right")))
