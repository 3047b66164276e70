"""A bounded random sample that stands in for the archive. It does not depend on the labels, so it serves many fits."""

from functools import cached_property

import numpy as np

from lsml_dask.arrays import Array, Table, sample_rows
from lsml_dask.features.projection import unit_rows
from lsml_dask.methods.labelling.graph import Graph
from lsml_dask.methods.labelling.regression import Scale
from lsml_dask.neighbors.nearest import Neighbors, as_points, exact_nearest

MAX_VALUES = 1 << 24  # in any one matrix: with many classes or wide descriptors, the sample is smaller
MIN_ROWS = 64
MAX_ROWS = 8192

_AXES = 96
_SMOOTHED_SHARE = 0.7  # the rest stays the item's, since its neighbours may be near for another reason
_SURROUNDINGS = 192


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

    @cached_property
    def axes(self) -> Array:
        """A basis of about the leading principal axes of the scaled descriptors, by subspace iteration."""
        points = self.scaled[1]
        axes = np.random.default_rng(0).standard_normal((points.shape[1], _AXES), np.float32)
        for _ in range(3):
            axes = np.linalg.qr(points.T @ (points @ axes))[0]
        return axes

    @cached_property
    def plain(self) -> Graph:
        """The graph of the descriptors along those axes. No label has had a say in it."""
        return Graph(self.scaled[1] @ self.axes)

    def smoothed(self, values: Array) -> Array:
        """Blend a value for each sampled item with those of the items around it in the learned space."""
        return (1 - _SMOOTHED_SHARE) * values + _SMOOTHED_SHARE * self._learned.spread(values)

    def directions_of(self, rows: Array) -> Array:
        """Return where any items lie once smoothed, as unit vectors from the archive's centre."""
        centred = as_points(self.embeddings[rows] - self._centre)
        return self._directions(centred, exact_nearest(centred, self._learned.points, self._learned.near.shape[1]).rows)

    @cached_property
    def directions(self) -> Array:
        return self._directions(self._learned.points, self._learned.near)

    @cached_property
    def surroundings(self) -> Neighbors:
        """For each sampled item, the nearest directions in the sample."""
        return exact_nearest(self.directions, self.directions, min(_SURROUNDINGS, len(self)))

    def _directions(self, centred: Array, near: Array) -> Array:
        around = sum(self._spread_embeddings[column] for column in near.T) / near.shape[1]
        return as_points(unit_rows((1 - _SMOOTHED_SHARE) * centred + _SMOOTHED_SHARE * around))

    @cached_property
    def _embeddings(self) -> Array:
        return self.embeddings[self.rows]

    @cached_property
    def _centre(self) -> Array:
        return np.median(self._embeddings, axis=0)

    @cached_property
    def _learned(self) -> Graph:
        return Graph(self._embeddings - self._centre)

    @cached_property
    def _spread_embeddings(self) -> Array:
        return self._learned.spread(self._learned.points)
