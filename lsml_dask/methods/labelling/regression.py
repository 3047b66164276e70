"""Kernel ridge regression from descriptors to classes. Landmarks bound its size, however many rows it learns.

It cannot tell apart many more classes than it has landmarks. So as the classes grow in number, a class's score takes
in more of the kernel's value at the class's mean, which decides where the regression's outputs are all near 0.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy

from lsml_dask.arrays import Array, Table, block_rows, spans
from lsml_dask.features.projection import squared_distances

MAX_LANDMARKS = 2048
RIDGE = 0.03
JITTER = 1e-3  # lets two landmarks be copies
_FAR = 100  # widths. The kernel is 0 there, and no square overflows.


@dataclass(frozen=True)
class Scale:
    """Measures descriptors from their centre, in units of the kernel's width: twice their median distance from it."""

    centre: Array
    width: float

    @classmethod
    def of(cls, descriptors: Array) -> Self:
        few = descriptors[:: -(-len(descriptors) // MAX_LANDMARKS)].astype(np.float64)
        centre = np.median(few, axis=0)
        lengths = np.linalg.norm(few - centre, axis=1)
        return cls(centre, 2 * float(np.median(lengths[lengths > 0])) if lengths.any() else 1)

    def apply(self, descriptors: Array) -> Array:
        points = np.empty(descriptors.shape, np.float32)
        for span in spans(len(points), block_rows(len(self.centre))):
            points[span] = ((descriptors[span] - self.centre) / self.width).clip(-_FAR, _FAR)
        return points


class Kernel:
    """exp(−‖x − l‖) for each l of some points. With so long a tail, the width matters little."""

    def __init__(self, points: Array) -> None:
        self.points = points
        self._norms = np.einsum("ij,ij->i", points, points)

    def __call__(self, block: Array) -> Array:
        out = (-2 * block) @ self.points.T
        out += np.einsum("ij,ij->i", block, block)[:, None]
        out += self._norms
        np.sqrt(np.maximum(out, 0, out=out), out=out)
        return np.exp(np.negative(out, out=out), out=out)


@dataclass(frozen=True)
class Scorer:
    """A fitted regression."""

    landmarks: Kernel
    means: Kernel
    weights: Array  # landmarks × classes

    @property
    def mean_share(self) -> float:
        return min(1.0, self.weights.shape[1] / MAX_LANDMARKS)

    def scores(self, points: Array, values: Array | None = None) -> Array:
        """Return each class's score. `values` are the kernel's at the landmarks, if they are at hand."""
        values = self.landmarks(points) if values is None else values
        return values @ self.weights + self.mean_share * self.means(points)


class Regression:
    """The normal equations (KᵀK + ridge · K of the landmarks) weights = KᵀY, summed a block at a time."""

    def __init__(self, landmarks: Array, points: Table, classes: Array, trust: Array) -> None:
        """`points` are the labelled items, and `trust` is the weight of each one's label."""
        self.landmarks = Kernel(landmarks)
        self._points = points
        self._classes = classes
        self._trust = trust
        self._sizes = np.bincount(classes)
        self.blocks = spans(len(classes), block_rows(max(*landmarks.shape, len(self._sizes))))

        wide = landmarks.astype(np.float64)
        self._matrix = RIDGE * (np.exp(-np.sqrt(squared_distances(wide, wide))) + JITTER * np.eye(len(wide)))
        self._sums = np.zeros((len(self._sizes), len(landmarks)))
        means = np.zeros((len(self._sizes), landmarks.shape[1]), np.float32)
        for span in self.blocks:
            block = points[span]
            present, numbers = np.unique(classes[span], return_inverse=True)
            members = scipy.sparse.csr_array((np.ones(len(numbers)), (numbers, np.arange(len(numbers)))))
            values = self.landmarks(block).astype(np.float64)
            rooted = values * np.sqrt(trust[span, None])
            self._matrix += rooted.T @ rooted
            self._sums[present] += members @ (values * trust[span, None])
            means[present] += members @ block / self._sizes[present, None]
        self._means = Kernel(means)
        self._solve()

    def add_shares(self, values: Array, shares: Array, weight: float) -> None:
        """Also learn from items that belong to each class in part, given the kernel's values. They move no mean."""
        for span in spans(len(values), block_rows(values.shape[1])):
            block = values[span].astype(np.float64)
            self._matrix += weight * (block.T @ block)
            self._sums += weight * (shares[span].T @ block)
        self._solve()

    def _solve(self) -> None:
        root = scipy.linalg.lapack.dtrtri(np.linalg.cholesky(self._matrix), lower=True)[0].T
        weights = np.empty(self._sums.shape, np.float32)
        for span in spans(len(weights), block_rows(len(root))):
            weights[span] = self._sums[span] @ root @ root.T
        self._root = root.astype(np.float32)  # of the inverse of the matrix
        self.scorer = Scorer(self.landmarks, self._means, weights.T)

    def left_out_among(self, labels: Array, values: Array, scores: Array) -> tuple[Array, Array]:
        """Return each of these labels' score for its class when it is left out, and a column of other rows' scores.

        The other rows are given by the kernel's `values`, and their `scores` with no label left out.
        """
        classes = self._classes[labels]
        left_out = self.left_out(labels)[np.arange(len(labels)), classes]
        influence = values @ (self._root @ (self.landmarks(self._points[labels]) @ self._root).T)
        residuals = ((1 - left_out) * self._trust[labels]).astype(np.float32)
        return left_out, scores[:, classes] - influence * residuals

    def left_out(self, labels: Array) -> Array:
        """Return the scores of some labelled items, each exactly as a fit without its own label would give them."""
        points = self._points[labels]
        given = np.arange(len(labels)), self._classes[labels]
        values = self.landmarks(points)
        leverages = np.square(values @ self._root).sum(axis=1) * self._trust[labels].astype(np.float32)
        outputs = values @ self.scorer.weights
        outputs[given] -= leverages

        # Without the item, the mean of its class is n / (n − 1) times as far.
        sizes = self._sizes[self._classes[labels]]
        nearness = self._means(points)
        nearness[given] = np.where(sizes > 1, nearness[given] ** (sizes / (sizes - 1).clip(1)), 0)
        return outputs / (1 - leverages[:, None]) + self.scorer.mean_share * nearness
