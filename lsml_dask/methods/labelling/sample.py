"""A bounded random sample that stands in for the archive. It does not depend on the labels, so it serves many fits."""

from functools import cached_property

import numpy as np
import scipy

from lsml_dask.arrays import Array, Table, sample_rows
from lsml_dask.features.projection import unit_rows
from lsml_dask.methods.labelling.regression import Scale
from lsml_dask.neighbors.nearest import Neighbors, as_points, exact_nearest

MAX_VALUES = 1 << 24  # in any one matrix: with many classes or wide descriptors, the sample is smaller
MIN_ROWS = 64
MAX_ROWS = 8192

_NEIGHBORS = 10
_ONE_SIDED = 0.15  # the weight of an edge that only one of its ends lists. Such edges would swamp a rare kind.
_SPREAD = 0.85  # the share of a value that comes from the neighbours, in each round
_ROUNDS = 10
_SMOOTHED_SHARE = 0.7  # the rest stays the item's own, since its neighbours may be near for another reason
_SURROUNDINGS = 192
_REACHED = 0.02  # of what an item would get if the sources were spread evenly


def sample_size(width: int, classes: int) -> int:
    return min(MAX_ROWS, max(MIN_ROWS, MAX_VALUES // max(width, classes)))


class Sample:
    """Its attributes are computed when first used. `descriptors` and `embeddings` are the whole archive's."""

    def __init__(self, descriptors: Table, embeddings: Table, size: int) -> None:
        self.descriptors = descriptors
        self.embeddings = embeddings
        self.rows = sample_rows(embeddings.shape[0], size, 0)

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def scaled(self) -> tuple[Scale, Array]:
        """The scale of the descriptors, and the sample's descriptors in that scale."""
        block = self.descriptors[self.rows]
        scale = Scale.of(block)
        return scale, scale.apply(block)

    def smoothed(self, values: Array) -> Array:
        """Blend a value for each sampled item with those of the items around it in the learned space."""
        return (1 - _SMOOTHED_SHARE) * values + _SMOOTHED_SHARE * self._spread(values)

    def agreement(self, classes: Array) -> float:
        """Return the share of the sampled items' neighbours that are of the same class as they are."""
        edges = self._graph.tocoo()
        return float(edges.data[classes[edges.row] == classes[edges.col]].sum() / len(self))

    def reached_from(self, rows: Array) -> Array:
        """Tell which sampled items the graph joins closely to any of these items."""
        entries = exact_nearest(self.embeddings[rows] - self._centre, self._centred, 1).rows[:, 0]
        sources = np.bincount(entries, minlength=len(self)) * (len(self) / len(rows))
        return self._spread(sources) > _REACHED

    def directions_of(self, rows: Array) -> Array:
        """Return where any items lie once smoothed, as unit vectors from the archive's centre."""
        centred = as_points(self.embeddings[rows] - self._centre)
        return self._directions(centred, exact_nearest(centred, self._centred, self._near.rows.shape[1]).rows)

    @cached_property
    def directions(self) -> Array:
        return self._directions(self._centred, self._near.rows)

    @cached_property
    def surroundings(self) -> Neighbors:
        """For each sampled item, the nearest directions in the sample."""
        return exact_nearest(self.directions, self.directions, min(_SURROUNDINGS, len(self)))

    def _directions(self, centred: Array, near: Array) -> Array:
        around = sum(self._spread_embeddings[column] for column in near.T) / near.shape[1]
        return as_points(unit_rows((1 - _SMOOTHED_SHARE) * centred + _SMOOTHED_SHARE * around))

    def _spread(self, values: Array) -> Array:
        spread = values
        for _ in range(_ROUNDS):
            spread = _SPREAD * (self._graph @ spread) + (1 - _SPREAD) * values
        return spread

    @cached_property
    def _embeddings(self) -> Array:
        return self.embeddings[self.rows]

    @cached_property
    def _centre(self) -> Array:
        return np.median(self._embeddings, axis=0)

    @cached_property
    def _centred(self) -> Array:
        return as_points(self._embeddings - self._centre)

    @cached_property
    def _spread_embeddings(self) -> Array:
        return self._spread(self._centred)

    @cached_property
    def _near(self) -> Neighbors:
        """Each item and its neighbours. In a tiny archive there are fewer, or they would be of every kind."""
        count = min(_NEIGHBORS, round(len(self) ** 0.5 / 2))
        return exact_nearest(self._centred, self._centred, count + 1)

    @cached_property
    def _graph(self) -> "scipy.sparse.csr_array":
        """A matrix that averages over each item's neighbours, with more weight for the near and the mutual ones."""
        others = self._near.without(np.arange(len(self))).rows
        size, count = others.shape
        weights = np.tile(np.arange(1, count + 1, dtype=np.float32) ** -0.5, size)
        listed = scipy.sparse.csr_array((weights, others.ravel(), np.arange(size + 1) * count), (size, size))
        edges = listed.minimum(listed.T) + _ONE_SIDED * (listed + listed.T)
        return (scipy.sparse.diags_array(1 / edges.sum(axis=1).clip(_ONE_SIDED)) @ edges).astype(np.float32)
