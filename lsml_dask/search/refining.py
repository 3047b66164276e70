"""Improve one search from a few examples of what is wanted and what is not. Nothing is learned or stored."""

from dataclasses import dataclass

import numpy as np

from lsml_dask.arrays import Array
from lsml_dask.methods.interpolation import COPY_RATIO
from lsml_dask.settings import DEFAULT_DIM

POOL = 500  # the candidates that are ranked anew
NEIGHBORS, ROUNDS, SPREAD = 8, 20, 0.95
RIDGE = 4  # of the whitening, in mean variances of an axis
NOISE, UNLIKED = 0.02, -0.3  # of the regression, in which a liked example counts 1


@dataclass(frozen=True)
class Examples:
    liked: Array  # vectors, the query's among them
    unliked: Array

    @property
    def centre(self) -> Array:
        """Where to search: the mean of the liked, pushed away from the others by half their share."""
        mean, share = self.liked.mean(axis=0), len(self.unliked) / (len(self.liked) + len(self.unliked))
        return mean + share / 2 * (mean - self.unliked.mean(axis=0)) if share else mean

    def order(self, candidates: Array) -> Array:
        """Best first, by the sum of two ranks. One follows the candidates' shape, and the other heeds each example."""
        if len(candidates) < 2:
            return np.arange(len(candidates))
        liked, given = len(self.liked), len(self.liked) + len(self.unliked)
        distances = _whitened_distances(np.concatenate([self.liked, self.unliked, candidates]))
        # To cross out a near copy of what is liked says nothing of the others, and would cancel it.
        is_copy = (distances[liked:given, :liked] < COPY_RATIO**2 * distances[given:, :liked].min(axis=0)).any(axis=1)
        kept = np.delete(np.arange(len(distances)), liked + np.flatnonzero(is_copy))
        distances, counts = distances[kept][:, kept], [liked, int(np.sum(~is_copy))]
        scores = _spread(distances, np.repeat([1 / counts[0], -1 / max(counts)], counts))
        fitted = _regressed(distances, np.repeat([1, UNLIKED], counts))
        ranks = (np.argsort(np.argsort(-own[sum(counts) :], kind="stable")) for own in (scores, fitted))
        return np.argsort(sum(ranks), kind="stable")


def _whitened_distances(points: Array) -> Array:
    """Squared, and in units of their median. The few directions in which all these near items vary count for less."""
    points = (points - points.mean(axis=0)).astype(np.float64)
    axes = min(points.shape[1], DEFAULT_DIM)
    if points.shape[1] > len(points):
        points = np.transpose(np.linalg.qr(points.T, "r"))
    scatter = points.T @ points
    scatter += np.eye(len(scatter)) * (RIDGE * np.trace(scatter) / axes or 1)
    products = (points @ np.linalg.solve(scatter, points.T)).astype(np.float32)
    distances = np.maximum(products.diagonal() + products.diagonal()[:, None] - 2 * products, 0)
    return distances / (np.median(distances[::8]) or 1)


def _spread(distances: Array, verdicts: Array) -> Array:
    """f ← f₀ + 0.95 D^-½ A D^-½ f, on the symmetric neighbour graph with locally scaled weights. Returns D^-½ f."""
    count, rows = min(NEIGHBORS, len(distances) - 1), np.arange(len(distances))[:, None]
    near = np.argpartition(distances + np.diag(np.full(len(rows), np.inf, np.float32)), count - 1)[:, :count]
    reach, edges = np.sqrt(distances[rows, near].max(axis=1)) + 1e-3, np.zeros_like(distances)
    edges[rows, near] = np.exp(-2 * distances[rows, near] / (reach[:, None] * reach[near]))
    edges = np.maximum(edges, edges.T)
    scales = 1 / np.sqrt(edges.sum(axis=1) + 1e-9)
    scores = given = np.pad(verdicts.astype(np.float32), (0, len(rows) - len(verdicts)))
    for _ in range(ROUNDS):
        scores = given + SPREAD * scales * (edges @ (scales * scores))
    return scales * scores


def _regressed(distances: Array, verdicts: Array) -> Array:
    """The mean of a Gaussian process through the examples' verdicts, with the kernel exp(−distance)."""
    kernel = np.exp(-np.sqrt(distances[:, : len(verdicts)]))
    return kernel @ np.linalg.solve(kernel[: len(verdicts)] + NOISE * np.eye(len(verdicts)), verdicts)
