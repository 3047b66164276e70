"""The neighbour graph of a few thousand points, and spreading values over it."""

from functools import cached_property

import numpy as np
import scipy

from lsml_dask.arrays import Array
from lsml_dask.neighbors.nearest import as_points, exact_nearest

_NEIGHBORS = 10
_ONE_SIDED = 0.15  # the weight of an edge that only one of its ends lists. Such edges would swamp a rare kind.
_SPREAD = 0.85  # the share of a value that comes from the neighbours, in each round
_ROUNDS = 10


class Graph:
    def __init__(self, points: Array) -> None:
        self.points = as_points(points)
        count = min(_NEIGHBORS, round(len(points) ** 0.5 / 2))  # in a tiny archive, ten would be of every kind
        near = exact_nearest(self.points, self.points, min(count + 1, len(points)))
        self.near = near.rows  # each point, and its neighbours
        self.others = near.without(np.arange(len(points))).rows

    def spread(self, values: Array) -> Array:
        """Let a value for each point flow along the edges."""
        spread = values
        for _ in range(_ROUNDS):
            spread = _SPREAD * (self._averaging @ spread) + (1 - _SPREAD) * values
        return spread

    @cached_property
    def _averaging(self) -> "scipy.sparse.csr_array":
        """A matrix that averages over each point's neighbours, with more weight for the near and the mutual ones."""
        size, count = self.others.shape
        weights = np.tile(np.arange(1, count + 1, dtype=np.float32) ** -0.5, size)
        listed = scipy.sparse.csr_array((weights, self.others.ravel(), np.arange(size + 1) * count), (size, size))
        edges = listed.minimum(listed.T) + _ONE_SIDED * (listed + listed.T)
        return (scipy.sparse.diags_array(1 / edges.sum(axis=1).clip(_ONE_SIDED)) @ edges).astype(np.float32)
