"""Learn how much of "similar" each facet makes up.

A logistic regression explains each verdict by the pair's squared distance under each facet, with no negative weight.
Choosing pairs by their distance, as a list of results does, does not bias it.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import scipy
from pydantic import TypeAdapter, ValidationError

from lsml_dask.arrays import Array, groups
from lsml_dask.errors import InputError
from lsml_dask.methods.options import Share

SHARES = "shares"  # the scope of `--set` that fixes them, and the name of the step that applies learned ones

_PENALTY = 1.0  # on the weights' squared distance from the prior, which steadies the shares on a few verdicts
_TEST_PENALTY = 0.1  # the same, in the fits that are only compared with each other
_EVIDENCE = 3.0  # a gain in log likelihood that chance seldom gives
_LEAST_ORDER = 0.7  # someone who marks only mistakes makes any other facet look a little better than the one in use
_LEAST_SHARE = 0.05  # a smaller one would widen every embedding, and change few results


class Verdicts(NamedTuple):
    """Judged pairs, a row each."""

    distances: Array  # squared, with a column for each facet
    is_similar: Array
    weights: Array
    sources: Array  # numbers the ways in which pairs were drawn, since each has its own odds of a similar one

    @classmethod
    def of(cls, distances: Array, is_similar: Array, weights: Array | float = 1.0, source: int = 0) -> "Verdicts":
        count = len(is_similar)
        return cls(distances, is_similar, np.full(count, weights), np.full(count, source))

    def under(self, shares: Array) -> "Verdicts":
        """Return the same verdicts with one distance, in which the facets have these shares."""
        return self._replace(distances=(self.distances @ shares)[:, None])

    def informative(self) -> "Verdicts":
        """Drop each source that has only one of the two verdicts, and centre the distances of each other one."""
        distances = self.distances.astype(np.float64)
        is_mixed = np.zeros(len(distances), bool)
        for _, rows in groups(self.sources):
            distances[rows] -= distances[rows].mean(axis=0)
            is_mixed[rows] = self.is_similar[rows].any() and not self.is_similar[rows].all()
        return Verdicts(*(column[is_mixed] for column in self._replace(distances=distances)))


def fit_shares(squared_distances: Array, verdicts: Array, prior: Array) -> Array:
    """Return the facets' shares, or `prior` itself unless others explain the verdicts clearly better.

    `squared_distances` has a row for each pair and a column for each facet. `verdicts` is true for a similar pair.
    """
    return learn_shares(Verdicts.of(squared_distances, verdicts), prior)


def learn_shares(verdicts: Verdicts, prior: Array) -> Array:
    """Return the shares that explain the verdicts, or `prior` itself unless they do so clearly better."""
    verdicts = verdicts.informative()
    if not len(verdicts.weights) or _loss(verdicts.under(prior)) - _loss(verdicts) < _EVIDENCE:
        return prior
    # Results hardly differ in the distance that listed them, so a few marks say little of it, and the prior must.
    # Squaring favours the leading facets. A weak one helps to explain verdicts more than it helps to rank results.
    shares = _regression(verdicts, _PENALTY, prior)[0] ** 2
    shares[shares < min(_LEAST_SHARE * shares.sum(), shares.max())] = 0
    if not shares.any() or _in_order(verdicts.under(shares)) < _LEAST_ORDER:
        return prior
    return shares / shares.sum()


def explains(verdicts: Verdicts, shares: Array) -> bool:
    """Tell whether similar pairs are the nearer ones under these shares, beyond what chance gives."""
    mixed = verdicts.informative().under(shares)
    if not len(mixed.weights):
        return False
    return _loss(mixed._replace(distances=0 * mixed.distances)) - _loss(mixed) >= _EVIDENCE


def _loss(verdicts: Verdicts) -> float:
    return _regression(verdicts, _TEST_PENALTY)[1]


def _regression(verdicts: Verdicts, penalty: float, prior: Array | float = 0.0) -> tuple[Array, float]:
    """Fit the log odds of a similar pair as b − distances·w, with w ≥ 0 and a b for each source.

    Return w and the negative log likelihood.
    """
    facets = verdicts.distances.shape[1]
    intercepts = verdicts.sources[:, None] == np.unique(verdicts.sources)
    design = np.where(verdicts.is_similar, 1, -1)[:, None] * np.hstack([-verdicts.distances, intercepts])

    def loss(parameters: Array) -> float:
        return float(verdicts.weights @ np.logaddexp(0, -design @ parameters))

    def objective(parameters: Array) -> tuple[float, Array]:
        change = parameters[:facets] - prior
        slope = -(verdicts.weights * scipy.special.expit(-design @ parameters)) @ design
        slope[:facets] += penalty * change
        return loss(parameters) + penalty * float(change @ change) / 2, slope

    bounds = [(0, None)] * facets + [(None, None)] * intercepts.shape[1]
    best = scipy.optimize.minimize(objective, np.zeros(len(bounds)), jac=True, bounds=bounds).x
    return best[:facets], loss(best)


def _in_order(verdicts: Verdicts) -> float:
    """Return how often a similar pair is nearer than a dissimilar one of the same source, by the one distance."""
    shares = []
    sizes = []
    for _, rows in groups(verdicts.sources):
        distances = verdicts.distances[rows, 0]
        similar = np.sort(distances[verdicts.is_similar[rows]])
        shares.append(np.searchsorted(similar, distances[~verdicts.is_similar[rows]]).mean() / len(similar))
        sizes.append(len(rows))
    return float(np.average(shares, weights=sizes))


def fixed_shares(values: Mapping[str, Any]) -> dict[str, float]:
    """Check the values of `--set shares.FACET=X`. One that is None is learned, like one that was never set."""
    fixed = {}
    for name, value in values.items():
        try:
            if value is not None:
                fixed[name] = TypeAdapter(Share).validate_python(value)
        except ValidationError:
            raise InputError(f"--set shares.{name}={value}: a share is a number from 0 to 1.") from None
    if sum(fixed.values()) > 1 + 1e-6:
        given = ", ".join(f"shares.{name}={share:g}" for name, share in fixed.items())
        raise InputError(f"The shares add up to more than 1: {given}. Lower one, or drop it with --unset shares.FACET.")
    return fixed
