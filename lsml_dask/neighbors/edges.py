"""Edge lists of a block of items: row i holds the other ends of item i's edges, and -1 for none."""

import numpy as np

from lsml_dask.arrays import Array
from lsml_dask.compute.kernels import kernel, reads


def pair_codes(pairs: Array) -> Array:
    """Return a code for each pair in each direction, sorted."""
    a, b = pairs.astype(np.int64).T
    return np.sort(np.concatenate([a << 32 | b, b << 32 | a]))


def among(items: Array, others: Array, codes: Array) -> Array:
    """Tell which of the edges from `items[i]` to `others[i, j]` are among the coded pairs."""
    found = np.zeros(others.shape, bool)
    if len(codes):
        touched = np.flatnonzero(np.isin(items, codes >> 32))
        found[touched] = np.isin(items[touched, None].astype(np.int64) << 32 | others[touched], codes)
    return found


def repeated(items: Array, neighbors: Array, their_neighbors: Array) -> Array:
    """Tell which edges also stand in an earlier item's list. Without them, each undirected edge appears once."""
    return (neighbors < items[:, None]) & (their_neighbors == items[:, None, None]).any(axis=2)


def compact(rows: Array) -> tuple[Array, Array]:
    """Return what to read from a table to cover `rows`, and where each then stands in what was read."""
    low, high = (int(rows.min()), int(rows.max()) + 1) if rows.size else (0, 0)
    if high - low > 16 * rows.size:
        distinct, places = np.unique(rows, return_inverse=True)
        return distinct, places.astype(np.int32).reshape(rows.shape)
    rows = rows - low
    wanted = np.zeros(high - low, bool)
    place = np.empty(high - low, np.int32)
    wanted[rows] = True
    distinct = np.flatnonzero(wanted)
    place[distinct] = np.arange(len(distinct))
    return distinct + low, place[rows]


@kernel((reads("uint32", 2),))
def _hash_words(words: Array) -> Array:
    hashes = np.empty(len(words), np.uint64)
    for i in range(len(words)):
        state = np.uint64(0xCBF29CE484222325)
        for word in words[i]:
            state = (state ^ np.uint64(word)) * np.uint64(0x9E3779B97F4A7C15)
            state ^= state >> np.uint64(29)
        hashes[i] = state
    return hashes


def row_hashes(block: Array) -> Array:
    """Return a hash of each row, which is equal for identical rows."""
    return _hash_words(np.ascontiguousarray(block + 0.0).view(np.uint32))  # adding 0 turns -0 into 0
