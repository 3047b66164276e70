"""The parameters of `contrastive`."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from lsml_dask.methods.options import Weight


@dataclass(kw_only=True, eq=False, repr=False)
class ContrastiveOptions:
    """
    temperature : float, default=0.3
        Of the softmax that sets a similar pair against random items. A lower one looks only at the nearest of them.
    stiffness : float or None, default=None
        The weight of ‖W − I‖². None means 60 over the number of judgements, kept between 0.02 and 0.1.
    n_steps : int, default=50
        Adam's steps, each on 256 pairs and 256 triplets.
    """

    temperature: Annotated[float, Field(ge=0.02, allow_inf_nan=False)] = 0.3
    stiffness: Weight | None = None
    n_steps: Annotated[int, Field(ge=1, le=2000)] = 50
