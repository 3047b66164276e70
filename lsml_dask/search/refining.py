"""Improve one search from a few examples of what is wanted and what is not. Nothing is learned or stored."""

from dataclasses import dataclass

import numpy as np

from lsml_dask.arrays import Array

POOL = 500  # the candidates that are ranked anew
NEIGHBORS, ROUNDS, SPREAD = 10, 20, 0.9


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
        """Best first, for candidates that come by distance from the centre.

        The examples' verdicts spread over the neighbour graph, as f ← f₀ + 0.9 W f. Either that rank or the one by
        distance is worse alone than their sum.
        """
        liked, unliked = len(self.liked), len(self.unliked)
        weights, degrees = _graph(np.concatenate([self.liked, self.unliked, candidates]) - self.centre)
        verdicts = np.array([1 / liked, -1 / max(liked, unliked), 0], np.float32)
        scores = given = verdicts.repeat([liked, unliked, len(candidates)])
        for _ in range(ROUNDS):
            scores = given + SPREAD * (weights @ scores)
        by_graph = np.argsort(-(scores / np.sqrt(degrees))[liked + unliked :], kind="stable")
        return np.argsort(np.argsort(by_graph) + np.arange(len(candidates)), kind="stable")


def _graph(points: Array) -> tuple[Array, Array]:
    """The symmetric neighbour graph as D^-½ A D^-½, and its degrees."""
    distances = np.einsum("id,id->i", points, points) - 2 * points @ points.T  # less a constant in each row
    np.fill_diagonal(distances, np.inf)
    count, edges = min(NEIGHBORS, len(points) - 1), np.zeros(distances.shape, np.float32)
    np.put_along_axis(edges, np.argpartition(distances, count, axis=1)[:, :count], 1, axis=1)
    edges = np.maximum(edges, edges.T)
    degrees = np.maximum(edges.sum(axis=1), 1)
    return edges / np.sqrt(np.outer(degrees, degrees)), degrees
