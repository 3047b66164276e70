"""Relevant component analysis, from accumulated scatter: plain, weighted, and on Nyström features."""

import numpy as np

from lsml_dask.arrays import Array
from lsml_dask.features.pca import principal_axes
from lsml_dask.methods.rca.kernel import rbf


def whitening(within: Array, shrinkage: float) -> Array:
    """Return the symmetric map that whitens the within-group scatter, plus `shrinkage` times its mean diagonal."""
    scale = within.diagonal().mean()
    if scale <= 0:
        return np.eye(len(within))
    variances, axes = np.linalg.eigh(within / scale)
    return axes / np.sqrt(np.maximum(variances, 0) + shrinkage) @ axes.T


def weighted_whitening(within: Array, covariance: Array, shrinkage: float, count: int) -> Array:
    """Whiten, then stretch each principal axis by its own deviation: groups differ along the axes that stay wide."""
    white = whitening(within, shrinkage)
    variances, axes = principal_axes(white @ covariance @ white, count)
    return white @ axes * np.sqrt(variances / (variances[0] or 1))


def nystrom_basis(landmarks: Array, gamma: float) -> Array:
    """Return the landmarks' K⁻¹ᐟ², which turns similarities to them into features whose products near the kernel."""
    variances, axes = np.linalg.eigh(rbf(landmarks, landmarks, gamma))
    return axes / np.sqrt(np.maximum(variances, 1e-9 * variances[-1]))
