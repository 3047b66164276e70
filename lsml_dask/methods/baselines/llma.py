"""Locally linear metric adaptation (Chang and Yeung, 2004), as an in-memory baseline. See docs/methods.md."""

import numpy as np
import scipy

from lsml_dask.arrays import Array
from lsml_dask.features.projection import squared_distances
from lsml_dask.methods.baselines.options import LlmaOptions

MAX_ITEMS = 4000
_MAJORISATIONS = 3


def adapted(points: Array, pairs: Array, options: LlmaOptions) -> Array:
    """Move the points by Gaussian-weighted translations centred on the anchors.

    Each round minimises Σ_pairs q² + λ Σ_ij N_ij (q_ij − d_ij)², where q are the new distances, d the distances at the
    start of the round, and N a narrow Gaussian of d. Both Gaussians shrink from round to round.
    """
    laplacian = scipy.sparse.csgraph.laplacian
    points = points.astype(np.float64)
    size = len(points)
    anchors = np.unique(pairs)
    linked = scipy.sparse.coo_array((np.ones(len(pairs)), tuple(pairs.T)), shape=(size, size)).toarray()
    attraction = laplacian(linked + linked.T)
    for number in range(1, options.n_rounds + 1):
        squared = squared_distances(points, points)
        distances = np.sqrt(squared)
        reach = options.reach * distances.mean() / np.sqrt(number)
        if not reach:
            break
        to_anchors = squared[:, anchors]
        influence = np.exp((to_anchors.min(axis=1, keepdims=True) - to_anchors) / (2 * (reach / 2) ** 2))
        influence /= influence.sum(axis=1, keepdims=True)
        springs = np.exp(-squared / reach**2)
        np.fill_diagonal(springs, 0)
        springs *= options.lam * len(pairs) / (springs.sum() or 1)  # λ weighs the two terms, whatever their counts
        stiffness = attraction + laplacian(springs)
        system = influence.T @ stiffness @ influence
        solver = np.linalg.pinv(system, 1e-6, hermitian=True) @ influence.T
        moved = points
        for _ in range(_MAJORISATIONS):
            new = np.sqrt(squared_distances(moved, moved))
            restoring = laplacian(springs * np.divide(distances, new, np.zeros_like(new), where=new > 0))
            moved = points + influence @ (solver @ (restoring @ moved - stiffness @ points))
        points = moved
    return points
