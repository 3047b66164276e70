"""Large-margin nearest neighbour (Weinberger, Blitzer and Saul), as an in-memory baseline."""

import numpy as np
import scipy

from lsml_dask.arrays import Array
from lsml_dask.features.projection import squared_distances
from lsml_dask.methods.baselines.options import LmnnOptions

MAX_ANCHORS = 4000
MAX_WIDTH = 1024


def target_neighbors(points: Array, groups: Array, count: int) -> tuple[Array, Array]:
    """Return each point's nearest points of its own group, and which of those places are real."""
    distances = np.where(groups[:, None] == groups, squared_distances(points, points), np.inf)
    np.fill_diagonal(distances, np.inf)
    targets = np.argsort(distances, axis=1, kind="stable")[:, :count]
    return targets, np.isfinite(np.take_along_axis(distances, targets, 1))


def loss_and_gradient(
    matrix: Array, points: Array, groups: Array, targets: Array, real: Array, push: float
) -> tuple[float, Array]:
    """Return the loss of the map x ↦ x @ matrix, and its gradient.

    The loss is (1 − push) Σ d²(i, target) + push Σ [1 + d²(i, target) − d²(i, impostor)]₊.
    """
    mapped = points @ matrix
    distances = squared_distances(mapped, mapped)
    foreign = groups[:, None] != groups
    rows = np.arange(len(points))
    weights = np.zeros_like(distances)
    violations = 0
    for target, is_real in zip(targets.T, real.T, strict=True):
        active = foreign & (distances < np.where(is_real, 1 + distances[rows, target], 0)[:, None])
        weights -= push * active
        weights[rows, target] += is_real * (1 - push) + push * active.sum(axis=1)
        violations += int(active.sum())
    loss = np.vdot(weights, distances) + push * violations
    weights += weights.T.copy()
    return float(loss), 2 * points.T @ (weights.sum(axis=1)[:, None] * mapped - weights @ mapped)


def linear_map(points: Array, groups: Array, options: LmnnOptions) -> Array:
    """Fit the linear map by L-BFGS from the identity. Stopping early is the only regulariser."""
    points = points - points.mean(axis=0, dtype=np.float64)
    targets, real = target_neighbors(points, groups, options.n_neighbors)
    reach = ((points[:, None] - points[targets]) ** 2).sum(axis=2)[real].mean()
    points /= np.sqrt(reach) or 1  # so that a margin of 1 means the same for any data
    width = points.shape[1]

    def objective(flat: Array) -> tuple[float, Array]:
        loss, gradient = loss_and_gradient(flat.reshape(width, width), points, groups, targets, real, options.push)
        return loss, gradient.ravel()

    limits = {"maxiter": options.n_rounds}
    found = scipy.optimize.minimize(objective, np.eye(width).ravel(), jac=True, method="L-BFGS-B", options=limits)
    return found.x.reshape(width, width)
