"""The fitted chain of a generation, read back as the steps that it was."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from lsml_dask.arrays import Array, Table
from lsml_dask.compute.tables import Mapped
from lsml_dask.errors import InputError
from lsml_dask.features.projection import Projection
from lsml_dask.features.reduction import Reduction
from lsml_dask.features.steps import FittedRows, Step
from lsml_dask.index.gathered import of_segments
from lsml_dask.index.stored import StoredIndex
from lsml_dask.neighbors.nearest import as_points
from lsml_dask.storage import schema
from lsml_dask.storage.generations import Generation


@dataclass(frozen=True)
class _Group:
    generation: Generation
    name: str

    def __contains__(self, spec: schema.Spec) -> bool:
        return spec.under(self.name) in self.generation

    def array(self, spec: schema.Spec) -> Array | None:
        return self.generation[spec.under(self.name)][:] if spec in self else None

    def table(self, spec: schema.Spec) -> Table:
        return self.generation.cached(spec.under(self.name))


@dataclass(frozen=True)
class _StepReader(_Group):
    inputs: Callable[[], StoredIndex]

    def fitted_rows(self) -> FittedRows:
        outputs = self.table(schema.OUTPUTS) if schema.OUTPUTS in self else self.generation.cached(schema.EMBEDDINGS)
        return FittedRows(self.inputs().index, self.inputs().rows, outputs)


class StoredChain:
    """The steps from descriptors to embeddings. Each is read when first used."""

    def __init__(self, generation: Generation) -> None:
        self.generation = generation.fitted
        self._indexes: dict[int, StoredIndex] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.generation,)

    def index(self, number: int) -> StoredIndex:
        """Return the search index of the space that step `number` starts from, as the fit left it."""
        if number not in self._indexes:
            self._indexes[number] = StoredIndex(self.generation, number)
        return self._indexes[number]

    @cached_property
    def reduction(self) -> Reduction:
        """The step from descriptors to features, which no feedback has touched."""
        manifest = self.generation.manifest
        return Reduction.load(self._reader(schema.REDUCTION, 0), manifest.reduction, list(manifest.recipe.columns))

    def facets(self, descriptors: Array) -> dict[str, Array]:
        """Reduce each facet of some descriptors, and scale all alike, whatever their shares."""
        return self.reduction.facets(descriptors)

    @cached_property
    def steps(self) -> list[Step]:
        """The steps from features to embeddings: the learned shares, if there are any, and then each method's."""
        from lsml_dask.methods.registry import METHODS  # a query by id needs none of them
        from lsml_dask.methods.shares import SHARES

        kinds = {SHARES: Projection} | {name: method.step for name, method in METHODS.items()}
        manifest = self.generation.manifest
        steps = []
        for number, (name, facts) in enumerate(zip(manifest.method.split(","), manifest.steps, strict=False)):
            if name not in kinds:
                raise InputError(f"This index was learned with {name!r}, which this release does not have.")
            steps.append(kinds[name].load(self._reader(schema.step_group(number), number), facts))
        return steps

    def embed(self, features: Array) -> Array:
        """Place rows of features in the learned space."""
        for step in self.steps:
            features = as_points(step.apply(features))
        return features

    def _reader(self, group: str, number: int) -> _StepReader:
        return _StepReader(self.generation, group, partial(self.index, number))


def stored_features(generation: Generation) -> Table:
    """Return the features by row. They are stored only by cell, so these are computed from the descriptors."""
    descriptors = of_segments(generation, schema.DESCRIPTORS, cached=True)
    reduction = StoredChain(generation).reduction
    return Mapped(descriptors, reduction.apply, reduction.width, np.dtype(np.float32))
