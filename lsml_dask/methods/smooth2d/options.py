"""The parameters of 2DSML and its family."""

from dataclasses import dataclass
from typing import Literal

from lsml_dask.methods.options import Mode, Positive, Weight

LEAST_SIGMA = 1e-6  # enough to make B definite, and no more


@dataclass(kw_only=True, eq=False, repr=False)
class FamilyOptions:
    """
    mode : {"default", "paper"}, default="default"
        "default" scales every term to unit trace, so that the weights mean the same for any data.
    prior : {"covariance", "identity"}, default="covariance"
        The inverse of the metric that is assumed before any feedback.
    normalize : bool, default=False
        Scale each output row to unit length.
    """

    mode: Mode = "default"
    prior: Literal["covariance", "identity"] = "covariance"
    normalize: bool = False


@dataclass(kw_only=True, eq=False, repr=False)
class MahalanobisOptions(FamilyOptions):
    """
    sigma : float, default=1e-6
        A ridge, relative to the mean diagonal.
    """

    sigma: Positive = LEAST_SIGMA


@dataclass(kw_only=True, eq=False, repr=False)
class LrmlOptions(FamilyOptions):
    """
    sigma : float or None, default=None
        A ridge, relative to the mean diagonal. None chooses it on held-out pairs, or from the spectrum if there are
        too few. In the paper's mode, or beside a smoothness term, None means 1e-6.
    gamma : float or None, default=None
        The weight of the whole graph. None means 0.2, and 1 in the paper's mode.
    gamma_s : float or None, default=None
        The weight of the similar pairs within it. None means 50, and 1 in the paper's mode.
    gamma_d : float or None, default=None
        The weight of the dissimilar pairs. None means 2.5, and 0.1 in the paper's mode.
    """

    sigma: Positive | None = None
    gamma: Weight | None = None
    gamma_s: Weight | None = None
    gamma_d: Weight | None = None


@dataclass(kw_only=True, eq=False, repr=False)
class SparseOptions(LrmlOptions):
    """
    sparsity : float, default=0.01
        The ℓ₁ penalty on the metric's entries off the diagonal, relative to the mean diagonal.
    """

    sparsity: Weight = 0.01


@dataclass(kw_only=True, eq=False, repr=False)
class TwoDsmlOptions(LrmlOptions):
    """
    zeta : float, "cv" or None, default=None
        The weight of smoothness. None means 3, and 1 in the paper's mode; "cv" chooses it on held-out pairs.
    graph : {"neighbors", "pairs", "propagated"}, default="neighbors"
        The graph of LRML, of SDML, or of S³ML.
    sparsity : float, default=0.0
        If positive, the ℓ₁ penalty of the paper's equation 23, relative to the mean diagonal.
    """

    zeta: Weight | Literal["cv"] | None = None
    graph: Literal["neighbors", "pairs", "propagated"] = "neighbors"
    sparsity: Weight = 0.0
