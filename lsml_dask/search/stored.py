"""The search indexes and the fitted chain of a generation, as the objects that they were before they were stored."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from lsml_dask.arrays import Array, Table
from lsml_dask.compute.tables import Mapped
from lsml_dask.errors import InputError
from lsml_dask.features.projection import Projection
from lsml_dask.features.steps import FittedRows, Step
from lsml_dask.feedback.feedback import Feedback
from lsml_dask.methods.interpolation import NEIGHBORS
from lsml_dask.neighbors.index import DISTRICT_PROBES, CellIndex
from lsml_dask.neighbors.nearest import Neighbors, as_points
from lsml_dask.search.gathered import of_segments
from lsml_dask.search.merged import Interleaving, Merged
from lsml_dask.storage import schema
from lsml_dask.storage.generations import Generation


def taught_feedback(generation: Generation, *, named: bool = False) -> Feedback:
    """What the chain was taught, without weights, by this generation's rows. An older store has no names to give."""
    fitted = generation.fitted
    names = fitted[schema.CLASS_NAMES][:].tolist() if named and schema.CLASS_NAMES in fitted else ()
    feedback = Feedback.of(*(fitted[spec][:] for spec in schema.TAUGHT if spec in fitted), names=names)
    if generation.refitted:
        return feedback
    taught = feedback.taught
    rows = generation.slots.rows_of(taught) if generation.base is fitted else np.full(len(taught), -1)
    lost = np.flatnonzero(rows < 0)  # an item that has changed has another slot, and keeps its feedback
    rows[lost] = generation.rows_of(fitted[schema.KEYS][taught[lost]])
    return feedback.renumbered(lambda own: rows[np.searchsorted(taught, own)])


def stored_centroids(base: Generation, number: int) -> CellIndex | None:
    """Those of one space, if it is large enough to have cells."""
    group = _Group(base, schema.space_group(number))
    centres, districts, starts = map(group.array, (schema.CENTROIDS, schema.DISTRICTS, schema.DISTRICT_STARTS))
    if centres is None or districts is None or starts is None:
        return None if centres is None else CellIndex.exact(centres)
    return CellIndex(centres, starts, CellIndex.exact(districts), DISTRICT_PROBES)


def stored_features(generation: Generation) -> Table:
    """By row. They are stored only by cell, so these are computed from the segments' descriptors."""
    descriptors = of_segments(generation, schema.DESCRIPTORS, cached=True)
    reduction = StoredChain(generation).reduction
    return Mapped(descriptors, reduction.apply, reduction.width, np.dtype(np.float32))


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

    def __init__(self, generation: Generation, number: int, *, cached: bool = True) -> None:
        group, layers = schema.space_group(number), generation.layers
        starts = [layer[schema.STARTS.under(group)][:] for layer in layers]
        interleaving = None
        if len(generation.slots):
            gone = generation[schema.GONE.under(group)][:]
            interleaving = Interleaving(starts, [gone[gone[:, 0] == layer, 1] for layer in range(len(layers))])

        def table(spec: schema.Spec, finish: Callable[[Array], Array] = np.asarray) -> Table:
            tables = [layer.cached(spec.under(group)) if cached else layer[spec.under(group)] for layer in layers]
            return Merged(interleaving, tables, finish, cached) if interleaving else tables[0]

        self.rows, self.names = table(schema.ROWS, generation.slots.rows_of), table(schema.NAMES)
        self.index: CellIndex = _Remembering(
            table(schema.VECTORS),
            interleaving.starts if interleaving else starts[0],
            stored_centroids(generation.base, number),
            generation.base.manifest.probes[number],
        )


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
