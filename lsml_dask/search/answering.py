"""The steps that answer every query: filter, retrieve, refine, obey the marks, and group."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from lsml_dask.arrays import Array, Table
from lsml_dask.feedback.feedback import NO_ROWS
from lsml_dask.index.stored import StoredIndex
from lsml_dask.search.filtering import Filter, Filters, Scope
from lsml_dask.search.query import Query, Ranking
from lsml_dask.search.refining import POOL, Examples

if TYPE_CHECKING:
    from lsml_dask.index.columns import Metadata

_SPARE, _COMMON = 128, 64  # results that are fetched to be dropped; a value is common if one item in so many has it
_NARROW_FROM, _MAX_DEPTH = 1024, 16384  # of the search for distinct groups


@dataclass(frozen=True)
class Bound:
    """What one query's results must hold, and must not."""

    kept: Array  # rows
    banned: Array
    kept_lead: bool = False  # otherwise they stand at their own distances


@dataclass(frozen=True)
class Subjects:
    """What is searched for."""

    points: Array
    rows: Array  # -1 for one that is not indexed
    bounds: dict[int, Bound] = field(default_factory=dict)  # by place, for those that have any

    def __getitem__(self, places: Array) -> "Subjects":
        bounds = {at: self.bounds[own] for at, own in enumerate(places.tolist()) if own in self.bounds}
        return Subjects(self.points[places], self.rows[places], bounds)


_FREE = Bound(NO_ROWS, NO_ROWS)


class Searchable:
    """One space, and what queries on it share. Each part is opened when a query first needs it."""

    def __init__(self, space: StoredIndex, vectors: Callable[[], Table], metadata: Callable[[], "Metadata"]) -> None:
        self.space, self._open_vectors, self.metadata = space, vectors, metadata

    @cached_property
    def vectors(self) -> Table:
        """By row."""
        return self._open_vectors()

    @cached_property
    def filters(self) -> Filters:
        return Filters(self.space, self.metadata())


@dataclass(frozen=True)
class Search:
    within: Searchable
    query: Query
    liked: Array  # the rows of the query's examples
    unliked: Array

    def answer(self, subjects: Subjects) -> Ranking:
        """A row for each subject.

        Items that must differ from it are dropped from its results. That is cheaper than an index without them, which
        it gets only if they are common, or turn out to fill its results.
        """
        found = self._answer(subjects, common := max(_SPARE, len(self.within.space.index) // _COMMON))
        if self.query.different:
            equals = self._equals(subjects.rows, self.query.different)
            again = np.flatnonzero((found.rows[:, -1] < 0) & ((equals * (equals <= common)).sum(axis=0) > _SPARE))
            if len(again):
                found[again, :] = self._answer(subjects[again], _SPARE // len(equals))
        return found

    def _answer(self, subjects: Subjects, few: int) -> Ranking:
        """Those that need only retrieving are retrieved together."""
        query, whole, count = self.query, Scope(self.within.space.index), len(subjects.rows)
        k, is_filtered = min(query.k, len(whole.index)), query.where or query.same or query.different
        are_plain = not (query.like or query.unlike or query.group_by)
        if are_plain and not (is_filtered or subjects.bounds):
            return self._retrieved(whole, subjects.points, subjects.rows, k)
        found, is_plain = Ranking.empty(count, k), np.full(count, are_plain)
        is_plain[list(subjects.bounds)] = False
        shares = self.within.filters.of(query, subjects.rows, few) if is_filtered else [(None, np.arange(count))]
        for wanted, places in shares:
            scope = self.within.filters.scope(wanted) if wanted else whole
            if len(plain := places[is_plain[places]]):
                together = self._retrieved(scope, subjects.points[plain], subjects.rows[plain], k)
                found[plain, : together.rows.shape[1]] = together
            for at in places[~is_plain[places]].tolist():
                bound = subjects.bounds.get(at, _FREE)
                own = self._alone(scope, wanted, subjects.points[at], subjects.rows[at : at + 1], bound)
                found[at, : len(own)] = own
        return found

    def _alone(self, scope: Scope, wanted: Filter | None, point: Array, row: Array, bound: Bound) -> Ranking:
        vectors, examples = self.within.vectors, None
        if len(liked := self.liked[self.liked != row]) or len(self.unliked):
            examples = Examples(np.vstack([point, vectors[liked]]), vectors[self.unliked])
            point = examples.centre
        rows = bound.kept[~np.isin(bound.kept, self.unliked)]
        if wanted:
            rows = rows[self.within.filters.admits(wanted, rows) & self._differ(rows[None], row)[0]]
        kept = Ranking(rows, np.linalg.norm(vectors[rows] - point, axis=1), np.full(len(rows), -1))
        left_out = np.concatenate([bound.banned, self.liked, self.unliked])
        found = self._filled(kept if bound.kept_lead else kept.sorted(), scope, point, row, examples, left_out)
        return found.capped() if bound.kept_lead else found.sorted()

    def _filled(
        self, kept: Ranking, scope: Scope, point: Array, row: Array, examples: Examples | None, left_out: Array
    ) -> Ranking:
        """`kept`, and after it the best others, up to k. It searches deeper for as long as groups are lacking."""
        k, column = self.query.k, self.query.group_by
        depth = max(4 * k if column else k, POOL if examples else 0) + len(left_out)
        while True:
            pool = self._retrieved(scope, point[None], row, depth)[0]
            is_all = np.count_nonzero(pool.rows >= 0) < depth
            pool = pool[~np.isin(pool.rows, np.concatenate([[-1], left_out, kept.rows]))]
            found = Ranking.joined(kept, self._refined(pool, examples) if examples else pool)
            if not column:
                return found[:k]
            codes = self.within.metadata().coded(column).codes[found.rows]
            if len(found := found[first_of_each(codes)][:k]) == k or is_all:
                return found
            if depth >= _NARROW_FROM:  # a few large groups fill all the places, so they leave the index
                scope, kept, examples = self.within.filters.without(scope, column, codes), found, None
            depth = max(min(4 * depth, _MAX_DEPTH), depth)

    def _refined(self, pool: Ranking, examples: Examples) -> Ranking:
        head = pool[:POOL]
        order = examples.order(self.within.space.index.vectors[head.positions])
        return Ranking.joined(head[order], pool[POOL:]).capped()

    def _retrieved(self, scope: Scope, points: Array, rows: Array, count: int) -> Ranking:
        """The nearest to each point, without its own item and those that fail to differ from that."""
        lurking = [name for name in self.query.different if name not in scope.rid_of]
        spare = min(int(self._equals(rows, lurking).sum(axis=0).max()), _SPARE) if lurking else 0
        near = scope.nearest(points, count + 1 + spare)
        found = self.within.space.rows[near.rows]
        allowed = (found != rows[:, None]) & self._differ(found, rows)
        best = np.arange(len(rows))[:, None], np.argsort(~allowed, axis=1, kind="stable")[:, :count]
        return Ranking(np.where(allowed, found, -1)[best], np.sqrt(near.distances[best]), near.rows[best])

    def _equals(self, rows: Array, names: Iterable[str]) -> Array:
        """For each column and row, how many items have its value."""
        return np.array([own.counts[own.codes[rows]] for own in map(self.within.metadata().coded, names)])

    def _differ(self, found: Array, rows: Array) -> Array:
        allowed = np.ones(found.shape, bool)
        for codes in (self.within.metadata().coded(name).codes for name in self.query.different):
            allowed &= (codes[found] != codes[rows, None]) | (codes[found] < 0)
        return allowed


def first_of_each(codes: Array) -> Array:
    """An item with no value is a group of its own."""
    is_first = codes < 0
    is_first[np.unique(codes, return_index=True)[1]] = True
    return is_first
