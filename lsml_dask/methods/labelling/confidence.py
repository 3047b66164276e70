"""From a regression's scores to the odds among the taught classes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy
from scipy.special import log_softmax

from lsml_dask.arrays import Array

_PRIOR_SPREAD = 0.12  # of the logarithm of the temperature


@dataclass(frozen=True)
class Standard:
    """Each class's mean score over the archive, and its deviation.

    A class with many labels scores higher everywhere. In these units it has no such advantage.
    """

    means: Array
    deviations: Array

    @classmethod
    def of(cls, scores: Array, shares: Array) -> Self:
        """`shares` guess each item's class. Every class counts alike, so that a common one is at no disadvantage."""
        weights = shares @ (1 / (shares.sum(axis=0) + 1)) + 1e-9
        weights = (weights / weights.sum()).astype(np.float32)
        means = weights @ scores
        return cls(means, np.sqrt(weights @ np.square(scores - means)).clip(1e-4))

    def apply(self, scores: Array) -> Array:
        return (scores - self.means) / self.deviations

    def apply_left_out(self, scores: Array, classes: Array, sizes: Array) -> Array:
        """Standardise scores for which each item's class had one label less, and so a smaller mean and deviation."""
        given = np.arange(len(classes)), classes
        left = (1 - 1 / sizes[classes]).clip(0.5)
        standard = self.apply(scores)
        standard[given] = (scores[given] - left * self.means[classes]) / (np.sqrt(left) * self.deviations[classes])
        return standard


def usual_temperature(scores: Array, agreement: float, labels_each: float) -> float:
    """Return the factor from standard scores to log odds that is to be expected, before any label is checked.

    A lead means more where leads are wide, where neighbours get the same guess, and where classes have many labels.
    """
    if scores.shape[1] == 1:
        return 1.0
    second, best = np.partition(scores, -2, axis=1)[:, -2:].T
    lead = max(float(np.mean(best - second)), 1e-3)
    return 0.7 * (lead / (1.02 - agreement)) ** 0.4 * min(labels_each, 20) ** 0.25


def temperature(left_out: Array, classes: Array, weights: Array, usual: float) -> float:
    """Return the factor with which the left-out labels are likeliest. A few say little, and leave it near `usual`."""

    def loss(factor: float) -> float:
        fits = log_softmax(factor * left_out, axis=1)[np.arange(len(classes)), classes]
        return float(np.log(factor / usual) ** 2 / (2 * _PRIOR_SPREAD**2) - weights @ fits)

    return _best_factor(loss)


def matching_temperature(scores: Array, confidence: float) -> float:
    """Return the factor with which the best of these scores have this mean chance."""
    return _best_factor(lambda factor: abs(best_chances(factor * scores).mean() - confidence))


def best_chances(log_odds: Array) -> Array:
    return 1 / np.exp(log_odds - log_odds.max(axis=1, keepdims=True)).sum(axis=1)


def _best_factor(loss: Callable[[float], float]) -> float:
    found = scipy.optimize.minimize_scalar(lambda log: loss(2 ** float(log)), bounds=(-4, 7), options={"xatol": 0.02})
    return 2 ** float(found.x)
