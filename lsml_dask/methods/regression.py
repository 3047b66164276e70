"""Kernel ridge regression from a table's rows to classes. Landmarks bound its size, however many rows it learns.

It cannot tell apart many more classes than it has landmarks. So a class's score is the regression's output plus the
kernel's value at the class's mean, which decides where the outputs are all near 0.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy

from lsml_dask.arrays import Array, Table, as_slice, block_rows, spans
from lsml_dask.features.projection import squared_distances

RIDGE = 0.03
JITTER = 1e-3  # lets two landmarks be copies
_FAR = 100  # widths. The kernel is 0 there, and no square overflows.

Blocks = Iterator[tuple[slice, Array]]


@dataclass(frozen=True)
class Scaled:
    """A table's rows from their centre, in units of the kernel's width: twice their median distance from there."""

    table: Table
    centre: Array
    width: float

    @classmethod
    def of(cls, table: Table, sample: Array) -> Self:
        centre = np.median(points := table[sample].astype(np.float64), axis=0)
        lengths = np.linalg.norm(points - centre, axis=1)
        return cls(table, centre, 2 * float(np.median(lengths[lengths > 0])) if lengths.any() else 1)

    def take(self, rows: Array) -> Array:
        return ((self.table[as_slice(rows)] - self.centre) / self.width).clip(-_FAR, _FAR).astype(np.float32)

    def blocks(self, rows: Array, columns: int) -> Blocks:
        """As many rows at a time as can be given so many values each."""
        for span in spans(len(rows), block_rows(len(self.centre))):
            points = self.take(rows[span])
            for own in spans(len(points), block_rows(columns)):
                yield slice(span.start + own.start, span.start + own.stop), points[own]


class Kernel:
    """exp(−‖x − l‖) for each l of some points. With so long a tail, the width matters little."""

    def __init__(self, points: Array) -> None:
        self.points, self._norms = points, np.einsum("ij,ij->i", points, points)

    def __call__(self, block: Array) -> Array:
        out = (-2 * block) @ self.points.T
        out += np.einsum("ij,ij->i", block, block)[:, None]
        out += self._norms
        np.sqrt(np.maximum(out, 0, out=out), out=out)
        return np.exp(np.negative(out, out=out), out=out)


@dataclass(frozen=True)
class Scorer:
    scaled: Scaled
    landmarks: Kernel
    means: Kernel
    sizes: Array  # of the classes
    weights: Array  # landmarks × classes
    root: Array  # of the inverse of the normal equations' matrix

    def scores(self, rows: Array) -> Blocks:
        for span, points in self.scaled.blocks(rows, max(self.weights.shape)):
            yield span, self.landmarks(points) @ self.weights + self.means(points)

    def left_out(self, rows: Array, classes: Array) -> Blocks:
        """The scores of labelled rows, each exactly as a fit without its own label would give them."""
        for span, points in self.scaled.blocks(rows, max(self.weights.shape)):
            own, sizes = (np.arange(len(points)), classes[span]), self.sizes[classes[span]]
            outputs, nearness = (values := self.landmarks(points)) @ self.weights, self.means(points)
            leverages = np.square(values @ self.root).sum(axis=1)
            outputs[own] -= leverages
            # Without it, the mean of its class is n / (n − 1) times as far.
            nearness[own] = np.where(sizes > 1, nearness[own] ** (sizes / (sizes - 1).clip(1)), 0)
            yield span, outputs / (1 - leverages[:, None]) + nearness


class Regression:
    """The normal equations (KᵀK + ridge · K of the landmarks) weights = KᵀY, summed a block at a time."""

    def __init__(self, table: Table, landmarks: Array, rows: Array, classes: Array) -> None:
        self._scaled, self._sizes = Scaled.of(table, landmarks), np.bincount(classes)
        self._landmarks = Kernel(points := self._scaled.take(landmarks))
        self._matrix = RIDGE * (np.exp(-np.sqrt(squared_distances(points, points))) + JITTER * np.eye(len(points)))
        self._sums = np.zeros((len(self._sizes), len(points)))
        means = np.zeros((len(self._sizes), table.shape[1]), np.float32)
        for span, block in self._scaled.blocks(rows, len(points)):
            present, own = np.unique(classes[span], return_inverse=True)
            members = scipy.sparse.csr_array((np.ones(len(own)), (own, np.arange(len(own)))))
            self._sums[present] += members @ self._added(block, 1)
            means[present] += members @ block / self._sizes[present, None]
        self._means = Kernel(means)

    def add_shares(self, rows: Array, shares: Array, weight: float) -> None:
        """Rows that belong to every class in part. They move no mean."""
        for span, block in self._scaled.blocks(rows, len(self._matrix)):
            self._sums += shares[span].T @ (weight * self._added(block, weight)).astype(shares.dtype)

    def _added(self, block: Array, weight: float) -> Array:
        values = self._landmarks(block).astype(np.float64)
        self._matrix += weight * (values.T @ values)
        return values

    def solved(self) -> Scorer:
        root = scipy.linalg.lapack.dtrtri(np.linalg.cholesky(self._matrix), lower=True)[0].T
        weights = np.empty(self._sums.shape, np.float32)
        for span in spans(len(weights), block_rows(len(root))):
            weights[span] = self._sums[span] @ root @ root.T
        return Scorer(self._scaled, self._landmarks, self._means, self._sizes, weights.T, root.astype(np.float32))
