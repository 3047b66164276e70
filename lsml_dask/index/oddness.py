"""How odd an item is: its mean distance to its few nearest others, among the features.

It is computed from the features' search index when it is asked for. So a run pays nothing for it, and it is right for
every generation, whatever was placed or removed since the fit.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from lsml_dask.arrays import Array, spans
from lsml_dask.compute.tables import Held
from lsml_dask.index.stored import StoredIndex
from lsml_dask.neighbors.index import CellIndex
from lsml_dask.storage.generations import Generation

NEIGHBORS = 5  # so that a copy or two do not hide an odd picture
_PROBES = 3  # a neighbour that is missed is replaced by one that is hardly farther
_BLOCK_ROWS = 1 << 15


def oddness(index: CellIndex, features: Array) -> Array:
    """Return the oddness of items of the index, given their features. An item that is all alone has 0."""
    to_others = index.nearest(features, NEIGHBORS + 1, _PROBES).distances[:, 1:]
    return np.sqrt(to_others).sum(axis=1) / np.float32(max(to_others.shape[1], 1))


def oddness_of_all(generation: Generation) -> Iterator[tuple[Array, Array]]:
    """Yield rows and their oddness, a block at a time. A block is a run of nearby cells, so it reads few others."""
    stored = StoredIndex(generation, 0)
    for block in spans(len(stored.index), _BLOCK_ROWS):
        index = replace(stored.index, vectors=Held(stored.index.vectors, block))
        yield stored.rows[block], oddness(index, index.vectors[block])


def oddest(generation: Generation, count: int) -> tuple[Array, Array]:
    """Return the rows of the oddest items and their oddness, the oddest first."""
    rows = np.empty(0, np.int32)
    scores = np.empty(0, np.float32)
    for block_rows, block_scores in oddness_of_all(generation):
        rows = np.append(rows, block_rows)
        scores = np.append(scores, block_scores)
        best = np.lexsort((rows, -scores))[:count]
        rows = rows[best]
        scores = scores[best]
    return rows, scores
