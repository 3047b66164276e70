"""Learn how much of "similar" each facet makes up.

A logistic regression explains each verdict by the pair's squared distance under each facet, with no negative weight.
Choosing pairs by their distance, as a list of results does, does not bias it.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy
from pydantic import TypeAdapter, ValidationError

from lsml_dask.arrays import Array
from lsml_dask.errors import InputError
from lsml_dask.methods.options import Share

_PENALTY = 0.3  # on the squared weights
_EVIDENCE = 3.0  # in log likelihood, which coin flips reach about once in fifty times
_LEAST_SHARE = 0.05  # a smaller one would widen every embedding, and change few results


def fit_shares(squared_distances: Array, verdicts: Array, prior: Array) -> Array:
    """Return the facets' shares, or `prior` itself unless others explain the verdicts better than chance would.

    `squared_distances` has a row for each pair and a column for each facet. `verdicts` is true for a similar pair.
    """
    if verdicts.all() or not verdicts.any():
        return prior
    centred = squared_distances - squared_distances.mean(axis=0)
    weights, loss = _regression(centred, verdicts)
    prior_loss = _regression((centred @ prior)[:, None], verdicts)[1]
    if prior_loss - loss < _EVIDENCE:
        return prior
    shares = weights**2 / (weights**2).sum()
    shares[shares < min(_LEAST_SHARE, shares.max())] = 0
    return shares / shares.sum()


def _regression(distances: Array, verdicts: Array) -> tuple[Array, float]:
    """Fit the log odds of a similar pair as b − distances·w, with w ≥ 0. Return w and the negative log likelihood."""
    signs = np.where(verdicts, 1.0, -1.0)
    design = signs[:, None] * np.column_stack([-distances, np.ones(len(signs))])
    penalties = np.append(np.full(distances.shape[1], _PENALTY), 0)

    def objective(parameters: Array) -> tuple[float, Array]:
        margins = design @ parameters
        loss = np.logaddexp(0, -margins).sum() + penalties @ parameters**2 / 2
        return loss, penalties * parameters - scipy.special.expit(-margins) @ design

    bounds = [(0, None)] * distances.shape[1] + [(None, None)]
    best = scipy.optimize.minimize(objective, np.zeros(len(bounds)), jac=True, bounds=bounds).x
    return best[:-1], float(np.logaddexp(0, -design @ best).sum())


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
