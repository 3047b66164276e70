"""The chance that a guess is right, from its signs.

Three logistic models give the chance that the guess is the right one of the taught kinds; that every kind has been
taught; and, if not, that the item is of a taught one. `python -m benchmarks.confidence` fits their weights.
"""

import numpy as np
from scipy.special import expit

from lsml_dask.arrays import Array
from lsml_dask.methods.labelling.signs import Signs, log_odds
from lsml_dask.methods.labelling.trial import Trial

RIGHT = {
    "pull": 2.81,
    "odds": 0.28,
    "tried odds": 0.17,
    "score": -0.18,
    "size": -0.54,
    "cohesion": 0.28,
    "labels": -0.1,
    "mean score": -1.3,
    "agreement": 0.55,
    "low labels": 0.37,
    "one": -4.52,
}
ALL_TAUGHT = {
    "label rank": -1.28,
    "mean reach": -1.79,
    "spread of reach": -5.03,
    "spread of score": 6.12,
    "mean pull": 4.64,
    "mean lead": 4.7,
    "mean size": -7.73,
    "classes": 1.21,
    "single class": -6.38,
    "one": -3.98,
}
TAUGHT = {
    "reach": 0.74,
    "standard score": 0.55,
    "mean pull": 1.67,
    "label rank": -0.47,
    "labelled": 0.11,
    "one": -0.63,
}

_TRIAL_WORTH = 40  # so many left-out labels count as much as the weights do
_LEAVING_COST = 0.7  # in log odds, over the root of the labels a class


def confidences(signs: Signs, shift: float) -> Array:
    """Return the lower of the two chances. They count some of the same errors, so their product would be too low."""
    return np.minimum(expit(_weighed(RIGHT, signs) + shift), _taught(signs)).astype(np.float32)


def shift_for(signs: Signs, trial: Trial, class_count: int) -> float:
    """Return the log odds to add, so that with many labels the confidence follows the share of them that is right.

    A class of few labels loses much when one is left out, so such a trial counts for less, and is allowed for.
    """
    if class_count == 1:
        return np.inf
    expected = np.average(expit(_weighed(RIGHT, signs)), weights=_taught(signs) + 1e-9)
    seen, supposed = log_odds(np.array([(trial.right + 1) / (trial.tried + 2), expected]), 0.01)
    seen += _LEAVING_COST / trial.labels_each**0.5
    count = trial.tried * (1 - 1 / trial.labels_each) ** 4
    return float((seen - supposed) * count / (count + _TRIAL_WORTH))


def _taught(signs: Signs) -> Array:
    chances = 1 - expit(-_weighed(ALL_TAUGHT, signs)) * expit(-_weighed(TAUGHT, signs))
    return np.minimum(chances, signs["ceiling"])


def _weighed(weights: dict[str, float], signs: Signs) -> Array:
    return np.sum([weight * signs[name] for name, weight in weights.items()], axis=0)
