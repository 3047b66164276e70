"""The search indexes of a generation, as the objects that they were before they were stored."""

from collections.abc import Callable

import numpy as np

from lsml_dask.arrays import Array, Table
from lsml_dask.index.merged import Interleaving, Merged
from lsml_dask.methods.interpolation import NEIGHBORS
from lsml_dask.neighbors.index import DISTRICT_PROBES, CellIndex
from lsml_dask.neighbors.nearest import Neighbors
from lsml_dask.storage import schema
from lsml_dask.storage.generations import Generation


def stored_centroids(base: Generation, number: int) -> CellIndex | None:
    """Return the centres of one space's cells, if it is large enough to have cells."""
    return centroids_in(base, schema.space_group(number))


def centroids_in(base: Generation, group: str) -> CellIndex | None:
    """Return the centres of the search index in a group, if it is large enough to have cells."""
    specs = (schema.CENTROIDS, schema.DISTRICTS, schema.DISTRICT_STARTS)
    in_space = (spec.under(group) for spec in specs)
    centres, districts, starts = (base[spec][:] if spec in base else None for spec in in_space)
    if centres is None or districts is None or starts is None:
        return None if centres is None else CellIndex.exact(centres)
    return CellIndex(centres, starts, CellIndex.exact(districts), DISTRICT_PROBES)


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
        group = schema.space_group(number)
        layers = generation.layers
        starts = [layer[schema.STARTS.under(group)][:] for layer in layers]
        interleaving = None
        if len(generation.slots):
            gone = generation[schema.GONE.under(group)][:]
            interleaving = Interleaving(starts, [gone[gone[:, 0] == layer, 1] for layer in range(len(layers))])

        def table(spec: schema.Spec, finish: Callable[[Array], Array] = np.asarray) -> Table:
            tables = [layer.cached(spec.under(group)) if cached else layer[spec.under(group)] for layer in layers]
            return Merged(interleaving, tables, finish, cached) if interleaving else tables[0]

        self.rows = table(schema.ROWS, generation.slots.rows_of)
        self.names = table(schema.NAMES)
        self.index: CellIndex = _Remembering(
            table(schema.VECTORS),
            interleaving.starts if interleaving else starts[0],
            stored_centroids(generation.base, number),
            generation.base.manifest.probes[number],
        )
