"""The parameters of LSML."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field

from lsml_dask.methods.options import Mode, Positive, Share, Weight


@dataclass(kw_only=True, eq=False, repr=False)
class LocalOptions:
    n_neighbors: Annotated[int, Field(ge=1, le=256)] | None = 30
    n_anchors: Annotated[int, Field(ge=1, le=256)] = 32
    lam: Weight | None = None
    pull: Share = 1.0
    smoothing: Annotated[float, Field(ge=0, lt=1)] | None = None


@dataclass(kw_only=True, eq=False, repr=False)
class LsmlOptions(LocalOptions):
    mode: Mode = "default"


@dataclass(kw_only=True, eq=False, repr=False)
class KernelLsmlOptions(LocalOptions):
    kernel: Literal["rbf", "linear"] = "rbf"
    bandwidth: Positive = 4.0
