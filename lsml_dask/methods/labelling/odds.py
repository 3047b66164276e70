"""From a regression's scores to the odds among the taught classes."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy
from scipy.special import log_softmax

from lsml_dask.arrays import Array

_PRIOR_SPREAD = 0.3  # of the logarithm of the temperature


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


def temperature(left_out: Array, classes: Array, weights: Array, labels_each: float) -> float:
    """Return the factor from standard scores to log odds with which the left-out labels are likeliest.

    A few labels say little, and leave it near the factor that is usual for so many labels a class.
    """
    usual = np.log(1.2 * min(labels_each, 20) ** 0.25)

    def loss(log_factor: float) -> float:
        fits = log_softmax(float(np.exp(log_factor)) * left_out, axis=1)[np.arange(len(classes)), classes]
        return float((log_factor - usual) ** 2 / (2 * _PRIOR_SPREAD**2) - weights @ fits)

    return float(np.exp(scipy.optimize.minimize_scalar(loss, bounds=(-3, 5), options={"xatol": 0.01}).x))
