"""The parameters of RCA."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from lsml_dask.methods.options import Positive
from lsml_dask.settings import Count


@dataclass(kw_only=True, eq=False, repr=False)
class RcaOptions:
    """
    shrinkage : float, default=0.1
        A ridge on the scatter within groups, relative to its mean diagonal.
    """

    shrinkage: Positive = 0.1


@dataclass(kw_only=True, eq=False, repr=False)
class KernelRcaOptions:
    """
    shrinkage : float, default=1.0
        A ridge on the scatter of the pairs, relative to its mean diagonal.
    n_landmarks : int, default=1000
        How many k-means centres stand for the data in the kernel; at most half the rows.
    n_components : int, default=60
        How many axes to keep.
    bandwidth : float, default=1.0
        The RBF's width, in units of the total variance.
    """

    shrinkage: Positive = 1.0
    n_landmarks: Annotated[int, Field(ge=1, le=4096)] = 1000
    n_components: Count = 60
    bandwidth: Positive = 1.0
