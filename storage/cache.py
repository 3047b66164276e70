"""The chunks that were read most recently, within one budget for the whole process."""

import os
import threading
import weakref
from collections import OrderedDict
from collections.abc import Callable
from functools import lru_cache, partial
from itertools import count
from typing import TypeVar

from lsml_dask.arrays import Array

T = TypeVar("T")

BUDGET_BYTES = int(os.environ.get("LSML_CACHE_MIB", 1024)) << 20


class _Ledger:
    """Every cached chunk, least recently used first. Those of a cache that has died count until their turn comes."""

    def __init__(self) -> None:
        self.lock, self.total = threading.Lock(), 0
        self.entries: OrderedDict[tuple[int, int], tuple[weakref.ref[ChunkCache], int]] = OrderedDict()


_ledger, _serials = _Ledger(), count()


class ChunkCache:
    """One array's share of the budget. Its chunks are freed with it, so a finished task leaves none behind."""

    def __init__(self, load: Callable[[int], Array], chunk_bytes: int) -> None:
        self._load, self._chunk_bytes, self._serial = load, chunk_bytes, next(_serials)
        self._chunks: dict[int, Array] = {}

    def __call__(self, number: int) -> Array:
        key = self._serial, number
        with _ledger.lock:
            if number in self._chunks:
                _ledger.entries.move_to_end(key)
                return self._chunks[number]
        chunk = self._load(number)
        with _ledger.lock:
            if number not in self._chunks:
                self._chunks[number], _ledger.entries[key] = chunk, (weakref.ref(self), self._chunk_bytes)
                _ledger.total += self._chunk_bytes
            while _ledger.total > BUDGET_BYTES:
                (_, oldest), (owner, size) = _ledger.entries.popitem(last=False)
                _ledger.total -= size
                if cache := owner():
                    del cache._chunks[oldest]
        return chunk


def remembering(method: Callable[..., T], size: int | None = None) -> Callable[..., T]:
    """A bound method with a cache. It makes no cycle, so its object and that one's chunks are freed at once."""
    function, owner = method.__func__, weakref.proxy(method.__self__)  # type: ignore[attr-defined]
    return lru_cache(size)(partial(function, owner))
