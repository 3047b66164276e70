import weakref

import numpy as np
from cachetools import LRUCache

from lsml_dask.storage import cache


def test_one_budget_serves_every_array_and_the_least_recently_used_goes(monkeypatch):
    monkeypatch.setattr(cache, "_recent", LRUCache(300, cache._recent.getsizeof))
    loads = []
    a, b = (cache.ChunkCache(lambda n, name=name: loads.append(f"{name}{n}") or np.full(1, n), 100) for name in "ab")
    for array, number in [(a, 0), (a, 1), (b, 0), (a, 0), (b, 1), (a, 0), (b, 0), (a, 1)]:
        assert array(number) == number
    assert loads == ["a0", "a1", "b0", "b1", "a1"]


def test_a_chunk_larger_than_the_budget_is_served_all_the_same():
    assert len(cache.ChunkCache(np.ones, cache.BUDGET_BYTES + 1)(3)) == 3


def test_chunks_are_freed_with_their_array():
    array = cache.ChunkCache(np.ones, 8)
    chunk = weakref.ref(array(1))
    assert chunk() is not None
    del array
    assert chunk() is None
