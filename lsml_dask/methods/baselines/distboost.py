"""DistBoost (Hertz, Bar-Hillel and Weinshall, 2004), as an in-memory baseline. See docs/methods.md."""

from dataclasses import dataclass

import numpy as np
import scipy

from lsml_dask.arrays import Array
from lsml_dask.features.projection import squared_distances
from lsml_dask.feedback.feedback import Feedback
from lsml_dask.methods.baselines.options import DistBoostOptions
from lsml_dask.neighbors.cells import group_means

MAX_ITEMS = 4000
_EM_ROUNDS = 10
_SHRINKAGE = 0.1


@dataclass(frozen=True)
class Mixture:
    """Gaussians that share one covariance, given in the coordinates that whiten it."""

    whitening: Array
    means: Array
    log_priors: Array

    def log_likelihoods(self, points: Array) -> Array:
        return -squared_distances(points @ self.whitening, self.means) / 2

    def beliefs(self, points: Array) -> tuple[Array, Array]:
        """Return each point's likeliest component, and how likely it is."""
        posterior = scipy.special.softmax(self.log_likelihoods(points) + self.log_priors, axis=1)
        return posterior.argmax(axis=1), posterior.max(axis=1)

    def vote(self, a: Array, b: Array) -> Array:
        """Return the weak hypothesis: the product of two confidences, negative if the components differ."""
        (component_a, sure_a), (component_b, sure_b) = self.beliefs(a), self.beliefs(b)
        return np.where(component_a[:, None] == component_b, 1, -1) * np.outer(sure_a, sure_b)


def _constrained_em(points: Array, chunklets: Array, weights: Array, count: int, rng: np.random.Generator) -> Mixture:
    """Fit a mixture by weighted EM, in which all the points of a chunklet come from one component."""
    sizes = np.bincount(chunklets)
    identity = np.eye(points.shape[1])
    seeds = points[rng.choice(len(points), count, p=weights)]
    shares = np.eye(count)[squared_distances(points, seeds).argmin(axis=1)]
    for _ in range(_EM_ROUNDS):
        mass = shares * weights[:, None]
        priors = mass.sum(axis=0) + 1e-12
        means = mass.T @ points / priors[:, None]
        covariance = (points.T * weights) @ points - (means.T * priors) @ means
        covariance += _SHRINKAGE * max(covariance.diagonal().mean(), 1e-12) * identity
        whitening = np.linalg.inv(np.linalg.cholesky(covariance)).T
        mixture = Mixture(whitening, means @ whitening, np.log(priors))
        joint = group_means(mixture.log_likelihoods(points), chunklets, len(sizes)) * sizes[:, None]
        shares = scipy.special.softmax(joint + mixture.log_priors, axis=1)[chunklets]
    return mixture


def fit_distboost(
    points: Array, feedback: Feedback, options: DistBoostOptions, seed: int
) -> list[tuple[float, Mixture]]:
    """Boost mixtures on the pairs, and return each with its weight. `points` are centred, at unit scale."""
    rng = np.random.default_rng(seed)
    similar = feedback.all_similar()[0]
    pairs = np.concatenate([similar, feedback.dissimilar])
    signs = np.concatenate([np.ones(len(similar)), -np.ones(len(feedback.dissimilar))])
    chunklets = np.arange(len(points)) + len(points)
    chunklets[feedback.anchors] = feedback.groups()
    chunklets = np.unique(chunklets, return_inverse=True)[1]
    pair_weights = np.ones(len(pairs))
    unlabelled_weight = float(len(points))
    ensemble = []
    for _ in range(options.n_rounds):
        weights = unlabelled_weight + np.bincount(pairs.ravel(), pair_weights.repeat(2), len(points))
        mixture = _constrained_em(points, chunklets, weights / weights.sum(), options.n_components, rng)
        component, sure = mixture.beliefs(points)
        margins = signs * np.where(np.equal(*component[pairs].T), 1, -1) * sure[pairs].prod(axis=1)
        edge = min(pair_weights @ margins / pair_weights.sum(), 0.99) if len(pairs) else 0.5
        if edge > 0:
            alpha = float(np.arctanh(edge))
            ensemble.append((alpha, mixture))
            pair_weights *= np.exp(-alpha * margins)
            unlabelled_weight *= np.exp(-alpha)  # pairs with no label fade like one that is always right
    return ensemble or [(1.0, mixture)]
