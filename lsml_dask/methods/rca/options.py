"""The parameters of RCA."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from lsml_dask.methods.options import Positive
from lsml_dask.settings import Count


@dataclass(kw_only=True, eq=False, repr=False)
class RcaOptions:
    shrinkage: Positive = 0.1


@dataclass(kw_only=True, eq=False, repr=False)
class KernelRcaOptions:
    shrinkage: Positive = 1.0
    n_landmarks: Annotated[int, Field(ge=1, le=4096)] = 1000
    n_components: Count = 60
    bandwidth: Positive = 1.0
