"""A step is a fitted map from one space to the next. PCA is the first, and each method of a chain adds one."""

from dataclasses import dataclass
from typing import Any, Protocol, Self

from lsml_dask.arrays import Array, Table
from lsml_dask.neighbors.index import CellIndex
from lsml_dask.storage.schema import Spec

StepFacts = dict[str, Any]  # a few numbers that go in the manifest as JSON


@dataclass(frozen=True)
class FittedRows:
    """The rows that a step was fitted on, searchable, and where each of them went."""

    inputs: CellIndex
    rows: Table  # the row of `outputs` for each position in `inputs`
    outputs: Table


class StepWriter(Protocol):
    def array(self, spec: Spec, data: Array | None) -> None:
        """Store an array under the step's own group. None stores nothing."""

    def fitted_rows(self) -> None:
        """Store the step's `FittedRows`. What the generation holds anyway is not written twice."""


class StepReader(Protocol):
    def array(self, spec: Spec) -> Array | None: ...

    def fitted_rows(self) -> FittedRows: ...


class Step(Protocol):
    @property
    def width(self) -> int:
        """Return the width of the rows that `apply` returns."""

    def apply(self, block: Array) -> Array:
        """Map rows to the next space. No row's result may depend on the others in its block."""

    def save(self, writer: StepWriter) -> StepFacts: ...

    @classmethod
    def load(cls, reader: StepReader, facts: StepFacts) -> Self: ...
