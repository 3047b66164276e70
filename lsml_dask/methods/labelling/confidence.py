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
    "pull": 2.15,
    "odds": 0.29,
    "tried odds": 0.40,
    "size": -1.07,
    "mean size": -4.33,
    "cohesion": 0.31,
    "mean score": -1.5,
    "mean lead": 3.14,
    "low labels": 0.31,
    "labelled": 0.19,
    "one": -4.32,
}
ALL_TAUGHT = {
    "label rank": -1.69,
    "mean reach": 0.81,
    "mean score": -2.47,
    "mean pull": 8.65,
    "labelled": 0.99,
    "classes": 1.14,
    "one": -5.03,
}
TAUGHT = {
    "reach": 0.63,
    "standard score": 0.47,
    "mean pull": 1.99,
    "label rank": -0.29,
    "labelled": 0.18,
    "one": -0.87,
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
    seen, supposed = log_odds(np.array([(trial.right + 1) / (trial.count + 2), expected]), 0.01)
    seen += _LEAVING_COST / trial.labels_each**0.5
    count = trial.count * (1 - 1 / trial.labels_each) ** 4
    return float((seen - supposed) * count / (count + _TRIAL_WORTH))


def _taught(signs: Signs) -> Array:
    chances = 1 - expit(-_weighed(ALL_TAUGHT, signs)) * expit(-_weighed(TAUGHT, signs))
    return np.minimum(chances, signs["ceiling"])


def _weighed(weights: dict[str, float], signs: Signs) -> Array:
    return np.sum([weight * signs[name] for name, weight in weights.items()], axis=0)
