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
    "pull": 2.86,
    "odds": 0.26,
    "tried odds": 0.19,
    "size": -1.05,
    "mean size": -4.77,
    "cohesion": 0.36,
    "mean score": -0.79,
    "mean lead": 2.01,
    "low labels": 0.48,
    "classes, if labels are few": 0.33,
    "one": -4.38,
}
ALL_TAUGHT = {
    "label rank": -1.45,
    "mean reach": 0.79,
    "mean score": -1.16,
    "mean pull": 4.09,
    "labelled": 0.8,
    "classes": 0.7,
    "one": -0.54,
}
TAUGHT = {"reach": 0.69, "standard score": 0.42, "mean pull": 2.19, "label rank": -0.3, "labelled": 0.18, "one": -0.92}

_TRIAL_WORTH = 15  # so many left-out labels count as much as the weights do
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
