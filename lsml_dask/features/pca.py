"""Principal components from moments that are taken block by block and merged."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy

from lsml_dask.arrays import Array
from lsml_dask.errors import check_limit
from lsml_dask.features.projection import Projection

MAX_WIDTH = 4096  # of anything whose square matrix is formed: 128 MiB in float64
_RANK_TOLERANCE = 1e-13


@dataclass(frozen=True)
class Moments:
    """Count, mean, and scatter about the mean: the whole matrix, or only its diagonal."""

    count: int
    mean: Array
    scatter: Array

    @classmethod
    def of(cls, block: Array, *, full: bool = True) -> Self:
        centred = block - block[0].astype(np.float64)  # makes a constant column exactly zero
        shift = centred.mean(axis=0)
        centred -= shift
        scatter = centred.T @ centred if full else np.einsum("ij,ij->j", centred, centred)
        return cls(len(block), block[0] + shift, scatter)

    def __add__(self, other: "Moments") -> "Moments":
        count = self.count + other.count
        shift = other.mean - self.mean
        between = np.outer(shift, shift) if self.scatter.ndim == 2 else shift**2
        scatter = self.scatter + other.scatter + between * (self.count * other.count / count)
        return Moments(count, self.mean + shift * (other.count / count), scatter)

    @property
    def covariance(self) -> Array:
        return self.scatter / self.count

    @property
    def variance(self) -> float:
        return float(self.scatter.trace() if self.scatter.ndim == 2 else self.scatter.sum()) / self.count


def principal_axes(covariance: Array, count: int) -> tuple[Array, Array]:
    """Return variances and axes, largest first: no more than the rank, at least one, and each with a fixed sign."""
    varying = np.flatnonzero(covariance.diagonal() > 0)
    if not len(varying):
        return np.zeros(1), np.eye(len(covariance), 1)
    top = (max(0, len(varying) - count), len(varying) - 1)
    variances, vectors = scipy.linalg.eigh(covariance[np.ix_(varying, varying)], subset_by_index=top)
    real = np.flatnonzero(variances > _RANK_TOLERANCE * variances[-1])[::-1]
    axes = np.zeros((len(covariance), len(real)))
    axes[varying] = vectors[:, real]
    return variances[real], axes * np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(len(real))])


def leading_axes(centred: Array, count: int, seed: int) -> Array:
    """Estimate the first principal axes of a wide sample, as columns, without forming a square matrix."""
    from sklearn.utils.extmath import randomized_svd

    return randomized_svd(centred.astype(np.float32), count, n_iter=2, random_state=seed)[2].T


def check_pca(width: int) -> None:
    check_limit(width, MAX_WIDTH, "dimensions for PCA", "Reduce them first, or use --dim 0.")


def pca(moments: Moments, dim: int) -> Projection:
    """Return the map onto the first `dim` principal axes."""
    return Projection(moments.mean, principal_axes(moments.covariance, dim)[1])


def recentring(moments: Moments) -> Projection:
    """Return the identity, or subtract the mean if it lies so far out that float32 would lose the differences."""
    far = moments.mean @ moments.mean > 1e4 * moments.variance
    return Projection(moments.mean if far else np.zeros_like(moments.mean))
