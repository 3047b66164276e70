"""The parameters of LSML."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field

from lsml_dask.methods.options import Mode, Positive, Share, Weight


@dataclass(kw_only=True, eq=False, repr=False)
class LocalOptions:
    """
    n_neighbors : int or None, default=30
        Each item follows the earlier items among this many neighbours. None means all, for up to 2,500 items.
    n_anchors : int, default=32
        How many of its nearest anchors each item follows.
    lam : float or None, default=None
        The weight of the earlier items against the anchors. None means 1, and 0.5 in the paper's mode.
    pull : float or None, default=None
        The share of the way to its target that an anchor moves. None means 0.99, and 1 in the paper's mode.
    smoothing : float or None, default=None
        The strength of the final smoothing over the neighbour graph. None means 0.8, and 0 in the paper's mode.
    """

    n_neighbors: Annotated[int, Field(ge=1, le=256)] | None = 30
    n_anchors: Annotated[int, Field(ge=1, le=256)] = 32
    lam: Weight | None = None
    pull: Share | None = None
    smoothing: Annotated[float, Field(ge=0, lt=1)] | None = None


@dataclass(kw_only=True, eq=False, repr=False)
class LsmlOptions(LocalOptions):
    """
    mode : {"default", "paper"}, default="default"
        "paper" is the algorithm as published.
    """

    mode: Mode = "default"


@dataclass(kw_only=True, eq=False, repr=False)
class KernelLsmlOptions(LocalOptions):
    """
    kernel : {"rbf", "linear"}, default="rbf"
        The kernel of each local fit.
    bandwidth : float, default=4.0
        The RBF's width, in units of the weighted mean squared distance from an item to its support.
    """

    kernel: Literal["rbf", "linear"] = "rbf"
    bandwidth: Positive = 4.0
