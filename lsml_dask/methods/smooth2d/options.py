"""The parameters of 2DSML and its family."""

from dataclasses import dataclass
from typing import Literal

from lsml_dask.methods.options import Mode, Positive, Weight


@dataclass(kw_only=True, eq=False, repr=False)
class MahalanobisOptions:
    mode: Mode = "default"
    prior: Literal["covariance", "identity"] = "covariance"
    sigma: Positive = 1e-6
    normalize: bool = False


@dataclass(kw_only=True, eq=False, repr=False)
class LrmlOptions(MahalanobisOptions):
    gamma: Weight | None = None
    gamma_s: Weight | None = None
    gamma_d: Weight | None = None


@dataclass(kw_only=True, eq=False, repr=False)
class SparseOptions(LrmlOptions):
    sparsity: Weight = 0.01


@dataclass(kw_only=True, eq=False, repr=False)
class TwoDsmlOptions(LrmlOptions):
    zeta: Weight | Literal["cv"] | None = None
    graph: Literal["neighbors", "pairs", "propagated"] = "neighbors"
    sparsity: Weight = 0.0
