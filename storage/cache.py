"""The chunks that were read most recently, within one budget for the whole process."""

import os
import threading
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, TypeVar

from cachetools import LRUCache, cached

from lsml_dask.arrays import Array

T = TypeVar("T")

BUDGET_BYTES = int(os.environ.get("LSML_CACHE_MIB", 1024)) << 20


@dataclass(eq=False)
class _Held:
    chunk: Any
    size: int


_recent = LRUCache[Any, _Held](BUDGET_BYTES, getsizeof=lambda held: held.size)
_lock = threading.Lock()


class ChunkCache:
    """One array's share of the budget. Its chunks are freed with it, so a finished task leaves none behind."""

    def __init__(self, load: Callable[[int], Array], chunk_bytes: int) -> None:
        mine = self._mine = weakref.WeakSet[_Held]()
        identity = object()

        @cached(_recent, key=lambda number: (identity, number), lock=_lock)
        def held(number: int) -> _Held:
            loaded = _Held(load(number), chunk_bytes)
            mine.add(loaded)
            return loaded

        self._held = held

    def __call__(self, number: int) -> Array:
        return self._held(number).chunk

    def __del__(self) -> None:
        for held in self._mine:  # emptied and not removed, since a finalizer must not take the lock
            held.chunk = None


def remembering(method: Callable[..., T], size: int | None = None) -> Callable[..., T]:
    """Give a bound method a cache. It makes no cycle, so its object and that one's chunks are freed at once."""
    owner = weakref.proxy(method.__self__)  # type: ignore[attr-defined]
    return lru_cache(size)(partial(method.__func__, owner))  # type: ignore[attr-defined]
