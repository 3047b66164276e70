"""Find the nearest items that a query may return, for many points at once."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from lsml_dask.arrays import Array, Table
from lsml_dask.feedback.feedback import NO_ROWS
from lsml_dask.index.stored import StoredIndex
from lsml_dask.search.filtering import Filter, Filters, Scope
from lsml_dask.search.query import Ranking

if TYPE_CHECKING:
    from lsml_dask.index.columns import Metadata

SPARE = 128  # at most so many results are fetched only to be dropped for sharing a value with the query


class Searchable:
    """One space, and what queries on it share. Each part is opened when a query first needs it."""

    def __init__(self, space: StoredIndex, vectors: Callable[[], Table], metadata: Callable[[], "Metadata"]) -> None:
        self.space = space
        self.metadata = metadata
        self._open_vectors = vectors

    @cached_property
    def vectors(self) -> Table:
        """Return the items' vectors in this space, by row."""
        return self._open_vectors()

    @cached_property
    def positions(self) -> Array:
        """Return each row's position in this space's index."""
        rows = self.space.rows[:]
        positions = np.empty(len(rows), np.int32)
        positions[rows] = np.arange(len(rows), dtype=np.int32)
        return positions

    @cached_property
    def filters(self) -> Filters:
        return Filters(self.space, self.metadata())

    def count_sharing(self, rows: Array, names: Iterable[str]) -> Array:
        """For each of these columns and rows, count the items that have the row's value."""
        return np.array([column.counts[column.codes[rows]] for column in map(self.metadata().coded, names)])


@dataclass(frozen=True)
class Candidates:
    """The items that a search may return."""

    within: Searchable
    scope: Scope  # an index of the items that pass the filter
    filter: Filter | None = None
    different: tuple[str, ...] = ()  # the columns in which a result must differ from the item that is searched for
    left_out: Array = field(default_factory=NO_ROWS.copy)

    def nearest(self, points: Array, rows: Array, count: int) -> Ranking:
        """Find up to `count` for each point. `rows` are the items that the points stand for, which are left out."""
        unfiltered = [name for name in self.different if name not in self.scope.rid_of]
        spare = 1 + len(self.left_out)
        if unfiltered:
            spare += min(int(self.within.count_sharing(rows, unfiltered).sum(axis=0).max()), SPARE)
        near = self.scope.nearest(points, count + spare)
        found = Ranking(self.within.space.rows[near.rows], np.sqrt(near.distances), near.rows)
        return found.first(count, self._allowed(found.rows, rows))

    def admit(self, found: Array, row: Array) -> Array:
        """Tell which of some items, not found through the index, may be results for one subject."""
        allowed = self._allowed(found[None], row)[0]
        return allowed & self.within.filters.admits(self.filter, found) if self.filter else allowed

    def _allowed(self, found: Array, rows: Array) -> Array:
        allowed = found != rows[:, None]
        if len(self.left_out):
            allowed &= ~np.isin(found, self.left_out)
        for name in self.different:
            codes = self.within.metadata().coded(name).codes
            allowed &= (codes[found] != codes[rows, None]) | (codes[found] < 0)
        return allowed
