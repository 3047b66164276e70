"""The search indexes and the fitted chain of a generation, as the objects that they were before they were stored."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from lsml_dask.arrays import Array
from lsml_dask.compute.tables import Table
from lsml_dask.errors import InputError
from lsml_dask.features.projection import Projection
from lsml_dask.features.steps import FittedRows, Step
from lsml_dask.feedback.feedback import Feedback
from lsml_dask.ids import Lookup
from lsml_dask.methods.interpolation import NEIGHBORS
from lsml_dask.neighbors.index import DISTRICT_PROBES, CellIndex
from lsml_dask.neighbors.nearest import Neighbors, as_points
from lsml_dask.storage import schema
from lsml_dask.storage.generations import Generation


def taught_feedback(generation: Generation) -> Feedback:
    """What the chain was taught, without weights, by this generation's rows."""
    fitted = generation.fitted
    feedback = Feedback.of(*(fitted[spec][:] for spec in schema.TAUGHT if spec in fitted))
    if generation.refitted:
        return feedback
    lookup = Lookup(generation[schema.LOOKUP_KEYS][:], generation[schema.LOOKUP_ROWS][:])
    return feedback.renumbered(lambda rows: lookup.exact(fitted[schema.KEYS][rows]))


class _Remembering(CellIndex):
    """Keeps its last answer, since a query is searched for its original and a local step then asks the same."""

    _last: tuple[Array, Neighbors] | None = None

    def nearest(self, queries: Array, k: int, probes: int | None = None) -> Neighbors:
        if probes or k != NEIGHBORS:
            return super().nearest(queries, k, probes)
        if (last := self._last) is None or last[0] is not queries:
            self._last = last = queries, super().nearest(queries, k)
        return last[1]


class StoredIndex:
    """The search index of one space. It reads the cells that queries probe, and keeps the latest."""

    def __init__(self, generation: Generation, number: int) -> None:
        group = _Group(generation, schema.space_group(number))
        centres, districts, centroids = group.array(schema.CENTROIDS), group.array(schema.DISTRICTS), None
        if centres is not None:
            centroids = CellIndex.exact(centres)
        if centres is not None and districts is not None:
            starts = group.table(schema.DISTRICT_STARTS)[:]
            centroids = CellIndex(centres, starts, CellIndex.exact(districts), DISTRICT_PROBES)
        vectors, self.rows, self.names = map(group.table, (schema.VECTORS, schema.ROWS, schema.NAMES))
        starts = generation[schema.STARTS.under(group.name)][:]
        self.index: CellIndex = _Remembering(vectors, starts, centroids, generation.manifest.probes[number])

    def others(self, queries: Array, own_rows: Array, k: int) -> Neighbors:
        """Positions of the k nearest to items of the index, without each item itself."""
        near = self.index.nearest(queries, k + 1)
        is_own = self.rows[near.rows] == own_rows[:, None]
        return near.without(np.where(is_own, near.rows, -1).max(axis=1))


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
        if number not in self._indexes:
            self._indexes[number] = StoredIndex(self.generation, number)
        return self._indexes[number]

    @cached_property
    def reduction(self) -> Projection:
        return Projection.load(self._reader(schema.REDUCTION, 0), {})

    @cached_property
    def steps(self) -> list[Step]:
        from lsml_dask.methods.registry import METHODS  # a query by id needs none of them

        manifest, steps = self.generation.manifest, []
        for number, (name, facts) in enumerate(zip(manifest.method.split(","), manifest.steps, strict=False)):
            if name not in METHODS:
                raise InputError(f"This index was learned with {name!r}, which this release does not have.")
            steps.append(METHODS[name].step.load(self._reader(schema.step_group(number), number), facts))
        return steps

    def embed(self, features: Array) -> Array:
        for step in self.steps:
            features = as_points(step.apply(features))
        return features

    def _reader(self, group: str, number: int) -> _StepReader:
        return _StepReader(self.generation, group, partial(self.index, number))
