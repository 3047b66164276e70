"""Which items a search may return. They get an index of their own, so it finds k however rare or far they are."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from lsml_dask.arrays import Array, groups, stable_order
from lsml_dask.index.stored import StoredIndex
from lsml_dask.neighbors.index import CellIndex
from lsml_dask.neighbors.nearest import Neighbors
from lsml_dask.neighbors.subsets import subset
from lsml_dask.search.query import Query
from lsml_dask.storage.cache import remembering

if TYPE_CHECKING:
    from lsml_dask.index.columns import Metadata

_REMEMBERED_POSITIONS = 1 << 26

Values = tuple[tuple[str, int], ...]  # columns, each with the code of a value


class Filter(NamedTuple):
    where: tuple[str, ...]
    same: Values
    different: Values


@dataclass(frozen=True)
class Scope:
    """An index of the items that pass a filter."""

    index: CellIndex
    positions: Array | None = None  # of its vectors in the whole space, unless it is that
    rid_of: tuple[str, ...] = ()  # the columns in which none of its items has the value that must differ

    def nearest(self, points: Array, k: int) -> Neighbors:
        near = self.index.nearest(points, k)
        return near if self.positions is None else Neighbors(self.positions[near.rows], near.distances)


class Filters:
    """The filters on one space. The latest are remembered, since a site asks with the same few again and again."""

    def __init__(self, space: StoredIndex, metadata: "Metadata") -> None:
        self._space = space
        self._metadata = metadata
        self.scope = remembering(self._scope, min(max(_REMEMBERED_POSITIONS // len(space.index), 2), 256))
        self.by_value = remembering(self._sorted, 4)

    @cached_property
    def _rows(self) -> Array:
        return self._space.rows[:]

    def of(self, query: Query, rows: Array, few: int) -> Iterator[tuple[Filter, Array]]:
        """Yield the filters that a query means for these items, each with the positions of the items that share it.

        A value that must differ is left out of them if no more than `few` items have it: they are dropped afterwards.
        """
        codes = [self._metadata.coded(name).codes[rows] for name in query.same]
        for column in map(self._metadata.coded, query.different):
            values = column.codes[rows]
            codes.append(values if column.has_lists else np.where(column.counts[values] > few, values, -1))
        alike = [np.arange(len(rows))]
        for values in codes if len(rows) > 1 else []:
            alike = [at[inner] for at in alike for _, inner in groups(values[at] + 1)]
        for at in alike:
            shared = tuple(zip((*query.same, *query.different), (int(values[at[0]]) for values in codes), strict=True))
            different = tuple((name, code) for name, code in shared[len(query.same) :] if code >= 0)
            yield Filter(query.where, shared[: len(query.same)], different), at

    def admits(self, wanted: Filter, rows: Array) -> Array:
        """Tell which of these items pass a filter."""
        passed = self._metadata.passing(wanted.where)[rows] if wanted.where else np.ones(len(rows), bool)
        for name, code in wanted.same:
            passed &= self._metadata.coded(name).sharing(code, rows)
        for name, code in wanted.different:
            passed &= ~self._metadata.coded(name).sharing(code, rows)
        return passed

    def _sorted(self, name: str) -> tuple[Array, Array]:
        """Sort the positions by the code of their value, and say where each code starts. No value comes first."""
        codes = self._metadata.coded(name).codes[self._rows] + 1
        return stable_order(codes).astype(np.int32), np.append(0, np.cumsum(np.bincount(codes)))

    def _scope(self, wanted: Filter) -> Scope:
        if not any(wanted):
            return Scope(self._space.index)
        if single := [(name, code) for name, code in wanted.same if not self._metadata.coded(name).has_lists]:
            name, code = single[0]
            order, starts = self.by_value(name)
            positions = order[starts[code + 1] : starts[code + 2]] if code >= 0 else order[:0]
            positions = positions[self.admits(wanted, self._rows[positions])]
        else:
            positions = np.flatnonzero(self.admits(wanted, self._rows)).astype(np.int32)
        return Scope(subset(self._space.index, positions), positions, tuple(name for name, _ in wanted.different))

    def without(self, scope: Scope, name: str, codes: Array) -> Scope:
        """Narrow a scope by leaving out the items that have one of these values."""
        positions = np.arange(len(self._rows), dtype=np.int32) if scope.positions is None else scope.positions
        positions = positions[~np.isin(self._metadata.coded(name).codes[self._rows[positions]], codes[codes >= 0])]
        return Scope(subset(self._space.index, positions), positions, scope.rid_of)
