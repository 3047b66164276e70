"""How much better one space scores than another on the same queries, and how sure that is."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from lsml_dask.arrays import Array

# A score of some queries, given by number and with repeats. It is NaN if they lack what it needs.
Score = Callable[[Array], float]

LEAST_QUERIES = 5
_RESAMPLES = 400


class Difference(NamedTuple):
    """A difference of two scores, with its 95% interval."""

    gain: float
    low: float
    high: float

    @property
    def sign(self) -> int:
        """Return 1 if it is surely positive, -1 if it is surely negative, and otherwise 0."""
        return (self.low > 0) - (self.high < 0)


def mean_score(values: Array) -> Score:
    """Make the score that is the mean of a value for each query. NaN stands for a query that has none."""

    def score(queries: Array) -> float:
        known = values[queries][~np.isnan(values[queries])]
        return float(known.mean()) if len(known) else np.nan

    return score


def difference(score: Score, baseline: Score, queries: Array) -> Difference | None:
    """Subtract two scores, and find the error by resampling the queries. None stands for too few queries."""
    gain = score(queries) - baseline(queries)
    if len(queries) < LEAST_QUERIES or np.isnan(gain):
        return None
    rng = np.random.default_rng(0)
    draws = (rng.choice(queries, len(queries)) for _ in range(_RESAMPLES))
    spread = np.nanstd([score(draw) - baseline(draw) for draw in draws])
    freedom = len(queries) - 1
    margin = float(stdtrit(freedom, 0.975) * spread * np.sqrt(len(queries) / freedom))  # for means, Student's interval
    return Difference(gain, gain - margin, gain + margin)
