"""The parameters of the baselines."""

from dataclasses import dataclass

from lsml_dask.methods.options import Positive, Share
from lsml_dask.settings import Count


@dataclass(kw_only=True, eq=False, repr=False)
class LmnnOptions:
    """
    n_neighbors : int, default=3
        How many of its own group each item draws near.
    push : float, default=0.5
        The share of the loss that pushes other groups away.
    n_rounds : int, default=30
        L-BFGS steps. Stopping early is the only regulariser.
    """

    n_neighbors: Count = 3
    push: Share = 0.5
    n_rounds: Count = 30


@dataclass(kw_only=True, eq=False, repr=False)
class LlmaOptions:
    """
    lam : float, default=1.0
        The weight of keeping local distances, against drawing the pairs together.
    reach : float, default=0.5
        The width of the first round's Gaussians, in units of the mean distance.
    n_rounds : int, default=3
        How many times the points are moved, each time with narrower Gaussians.
    """

    lam: Positive = 1.0
    reach: Positive = 0.5
    n_rounds: Count = 3


@dataclass(kw_only=True, eq=False, repr=False)
class DistBoostOptions:
    """
    n_rounds : int, default=30
        How many mixtures are boosted.
    n_components : int, default=10
        Gaussians in each mixture.
    """

    n_rounds: Count = 30
    n_components: Count = 10
