"""Find the pairs that were picked from lists of results, which plain distance ranks first by construction."""

import numpy as np

from lsml_dask.arrays import Array
from lsml_dask.neighbors.index import CellIndex

_MIN_LIST, _LIST_SHARE = 3, 0.75  # a query's near pairs are a list of results if they are this many, and this share


def nearness(index: CellIndex, pairs: Array) -> tuple[Array, Array]:
    """Which pairs of positions are near among these items, and which of those look picked from results."""
    # A pair is near if one end ranks the other this high. In a small collection, that is a page of results.
    depth = min(max(len(index) // 10, min(len(index) // 4, 20), 1), 100)
    ends, slots = np.unique(pairs.ravel(), return_inverse=True)
    slots, found = slots.reshape(-1, 2), index.nearest(index.vectors[ends], depth + 1).rows

    def within(count: int) -> Array:
        listed = np.arange(len(ends))[:, None] << 32 | found[:, : count + 1]
        return np.logical_or(*np.isin(slots << 32 | pairs[:, ::-1], listed).T)

    near, query = within(depth), slots[:, 0]
    listed = np.bincount(query, near) >= np.maximum(_MIN_LIST, _LIST_SHARE * np.bincount(query))
    return near, (near & listed[query]) | within(depth // 10)
