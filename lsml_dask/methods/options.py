"""The kinds of value that a method's parameters take.

Each method declares its parameters once, as a dataclass in its own `options.py`. Its estimator inherits its constructor
from that class, and the Parameters of its docstring too. `--set METHOD.KEY=VALUE` is checked against it.
"""

from typing import Annotated, Literal

from pydantic import Field

Weight = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Share = Annotated[float, Field(ge=0, le=1)]
Mode = Literal["default", "paper"]
