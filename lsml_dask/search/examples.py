"""Rank some candidates by a few examples of what is wanted and what is not."""

from dataclasses import dataclass

import numpy as np

from lsml_dask.arrays import Array
from lsml_dask.methods.interpolation import COPY_RATIO

# The graph over which verdicts are spread.
_NEIGHBORS = 8
_ROUNDS = 20
_SPREAD = 0.95
# The whitening's ridge, in mean variances of an axis. Axes past the first so many are too slight to count in the mean.
_RIDGE = 4
_MAIN_AXES = 60
# The regression, in which a liked example counts 1.
_NOISE = 0.02
_UNLIKED = -0.3


@dataclass(frozen=True)
class Examples:
    liked: Array  # vectors, the query's among them
    unliked: Array

    @property
    def centre(self) -> Array:
        """Return where to search: the mean of the liked, pushed away from the others by half their share."""
        mean = self.liked.mean(axis=0)
        share = len(self.unliked) / (len(self.liked) + len(self.unliked))
        return mean + share / 2 * (mean - self.unliked.mean(axis=0)) if share else mean

    def order(self, candidates: Array) -> Array:
        """Order the candidates by the sum of two ranks. One follows their shape, and the other heeds each example."""
        if len(candidates) < 2:
            return np.arange(len(candidates))
        likes = len(self.liked)
        distances = self._without_crossed_copies(
            _whitened_distances(np.concatenate([self.liked, self.unliked, candidates]))
        )
        given = len(distances) - len(candidates)
        counts = [likes, given - likes]
        spread = _spread(distances, np.repeat([1 / likes, -1 / max(counts)], counts))
        regressed = _regressed(distances, np.repeat([1, _UNLIKED], counts))
        return np.argsort(ranks_of(spread[given:]) + ranks_of(regressed[given:]), kind="stable")

    def _without_crossed_copies(self, distances: Array) -> Array:
        """Drop the unliked examples that are near copies of a liked one. They would cancel it, and say nothing more."""
        likes = len(self.liked)
        given = likes + len(self.unliked)
        nearest_candidate = distances[given:, :likes].min(axis=0)
        is_copy = (distances[likes:given, :likes] < COPY_RATIO**2 * nearest_candidate).any(axis=1)
        remaining = np.delete(np.arange(len(distances)), likes + np.flatnonzero(is_copy))
        return distances[remaining][:, remaining]


def ranks_of(scores: Array) -> Array:
    """Number the scores from 0, for the highest."""
    return np.argsort(np.argsort(-scores, kind="stable"))


def _whitened_distances(points: Array) -> Array:
    """Return squared distances, in units of their median. Directions in which all these items vary count for less."""
    points = (points - points.mean(axis=0)).astype(np.float64)
    axes = min(points.shape[1], _MAIN_AXES)
    if points.shape[1] > len(points):
        points = np.transpose(np.linalg.qr(points.T, "r"))
    scatter = points.T @ points
    scatter += np.eye(len(scatter)) * (_RIDGE * np.trace(scatter) / axes or 1)
    products = (points @ np.linalg.solve(scatter, points.T)).astype(np.float32)
    distances = np.maximum(products.diagonal() + products.diagonal()[:, None] - 2 * products, 0)
    return distances / (np.median(distances[::8]) or 1)


def _spread(distances: Array, verdicts: Array) -> Array:
    """Spread the first items' verdicts over the symmetric neighbour graph, whose weights A are scaled locally.

    It repeats f ← f₀ + 0.95 D^-½ A D^-½ f, and returns D^-½ f.
    """
    count = min(_NEIGHBORS, len(distances) - 1)
    rows = np.arange(len(distances))[:, None]
    near = np.argpartition(distances + np.diag(np.full(len(rows), np.inf, np.float32)), count - 1)[:, :count]
    reach = np.sqrt(distances[rows, near].max(axis=1)) + 1e-3
    edges = np.zeros_like(distances)
    edges[rows, near] = np.exp(-2 * distances[rows, near] / (reach[:, None] * reach[near]))
    edges = np.maximum(edges, edges.T)
    scales = 1 / np.sqrt(edges.sum(axis=1) + 1e-9)
    given = np.pad(verdicts.astype(np.float32), (0, len(rows) - len(verdicts)))
    scores = given
    for _ in range(_ROUNDS):
        scores = given + _SPREAD * scales * (edges @ (scales * scores))
    return scales * scores


def _regressed(distances: Array, verdicts: Array) -> Array:
    """Return the mean of a Gaussian process through the first items' verdicts, with the kernel exp(−distance)."""
    kernel = np.exp(-np.sqrt(distances[:, : len(verdicts)]))
    return kernel @ np.linalg.solve(kernel[: len(verdicts)] + _NOISE * np.eye(len(verdicts)), verdicts)
