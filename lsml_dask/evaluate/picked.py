"""Find the pairs that were picked from lists of results, which plain distance ranks first by construction."""

import numpy as np

from lsml_dask.arrays import Array
from lsml_dask.neighbors.index import CellIndex

# A query's near pairs are a list of results if there are this many, and if they are this share of its pairs.
_MIN_LIST = 3
_LIST_SHARE = 0.75


def nearness(index: CellIndex, pairs: Array) -> tuple[Array, Array]:
    """Say which pairs of positions are near among these items, and which of those look picked from results."""
    # A pair is near if one end ranks the other this high. In a small collection, that is a page of results.
    depth = min(max(len(index) // 10, min(len(index) // 4, 20), 1), 100)
    ends, end_numbers = np.unique(pairs.ravel(), return_inverse=True)
    end_numbers = end_numbers.reshape(-1, 2)
    results = index.nearest(index.vectors[ends], depth + 1).rows

    def within(count: int) -> Array:
        """Say of each pair whether either end is among the other's first results."""
        listed = np.arange(len(ends))[:, None] << 32 | results[:, : count + 1]
        return np.logical_or(*np.isin(end_numbers << 32 | pairs[:, ::-1], listed).T)

    is_near = within(depth)
    queries = end_numbers[:, 0]
    is_list = np.bincount(queries, is_near) >= np.maximum(_MIN_LIST, _LIST_SHARE * np.bincount(queries))
    return is_near, (is_near & is_list[queries]) | within(depth // 10)
