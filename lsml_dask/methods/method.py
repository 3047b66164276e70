"""What a method is, and what fitting one gives."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from lsml_dask.arrays import Array, Table
from lsml_dask.errors import check_limit
from lsml_dask.features.pca import MAX_WIDTH
from lsml_dask.features.projection import Projection
from lsml_dask.features.steps import FittedRows, Step
from lsml_dask.feedback.feedback import Feedback, Kind
from lsml_dask.methods.interpolation import RESIDUAL, Interpolation
from lsml_dask.neighbors.space import Space


@dataclass(frozen=True)
class Fit:
    """What fitting one method gave."""

    step: Step
    outputs: Table | None = None  # where the rows went, if fitting has already found that
    notes: list[str] = field(default_factory=list)  # what the user should hear
    attributes: dict[str, Any] = field(default_factory=dict)  # of the fitted estimator

    @classmethod
    def linear(cls, mean: Array, matrix: Array) -> Self:
        return cls(Projection(mean, matrix), attributes={"metric_": matrix @ matrix.T})

    @classmethod
    def local(cls, space: Space, outputs: Table, residual: float = RESIDUAL, **attributes: Any) -> Self:
        step = Interpolation(FittedRows(space.cells.index, space.cells.order, outputs), residual)
        return cls(step, outputs, attributes=attributes)


def check_width(length: int, width: int, feedback: Feedback, options: object, most: int = MAX_WIDTH) -> None:
    check_limit(width, most, "dimensions for this metric", "Use fewer (--dim, or --set pixels.size).")


@dataclass(frozen=True)
class Method:
    """An entry of the registry."""

    options: type  # a dataclass of its parameters
    fit: Callable[[Space, Feedback, Any], Fit]
    step: type[Step]  # loads what `fit` gave
    check: Callable[[int, int, Feedback, Any], None] = check_width  # refuses a length or width past its limits
    presets: Mapping[str, Any] = field(default_factory=dict)
    needs_grid: bool = False
    is_local: bool = False  # whether it moves each row by itself, and so keeps the rows that it was fitted on
    uses: Kind = Kind.SIMILAR  # the run warns of feedback that no method of its chain uses
