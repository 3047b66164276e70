"""The parameters of the baselines."""

from dataclasses import dataclass

from lsml_dask.methods.options import Positive, Share
from lsml_dask.settings import Count


@dataclass(kw_only=True, eq=False, repr=False)
class LmnnOptions:
    n_neighbors: Count = 3
    push: Share = 0.5
    n_rounds: Count = 30


@dataclass(kw_only=True, eq=False, repr=False)
class LlmaOptions:
    lam: Positive = 1.0
    reach: Positive = 0.5
    n_rounds: Count = 3


@dataclass(kw_only=True, eq=False, repr=False)
class DistBoostOptions:
    n_rounds: Count = 30
    n_components: Count = 10
