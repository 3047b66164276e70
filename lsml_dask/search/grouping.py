"""Find the nearest groups of items, and the best item of each, for many points at once."""

from dataclasses import dataclass, replace

import numpy as np

from lsml_dask.arrays import Array, spans
from lsml_dask.feedback.feedback import NO_ROWS
from lsml_dask.search.filtering import Filter
from lsml_dask.search.query import Ranking
from lsml_dask.search.retrieving import Candidates

_DEEPER = 4  # each search for more groups fetches so many times the results of the last
_MAX_DEPTH = 16384
_RESULTS_AT_ONCE = 1 << 20
_LONG_LIST = 1024  # lists this long are quicker to find one at a time
_MOST_HUGE_GROUPS = 128


def first_of_each(codes: Array) -> Array:
    """Tell which items are the first of their group, along the last axis. An item with no value is a group alone."""
    order = np.argsort(codes, axis=-1, kind="stable")
    ordered = np.take_along_axis(codes, order, -1)
    is_first = np.empty(codes.shape, bool)
    np.put_along_axis(is_first, order, (np.diff(ordered, prepend=-1) != 0) | (ordered < 0), -1)
    return is_first


@dataclass(frozen=True)
class Grouping:
    """A search for one result from each of the `k` nearest values of a column."""

    column: str
    k: int

    def leaders(self, candidates: Candidates, points: Array, rows: Array) -> Ranking:
        """Find the best item of each of the nearest groups, nearest first.

        A huge group would fill any list of nearest items. So where the first list has too few groups, each huge group
        is searched in an index of its own, and the other items in an index without them.
        """
        depth = _DEEPER * self.k
        found, lacking = self._leaders_of_nearest(candidates, points, rows, depth)
        if len(lacking):
            points = points[lacking]
            rows = rows[lacking]
            huge = self._huge_groups(candidates)
            pieces = [self._only(candidates, code).nearest(points, rows, 1) for code in huge.tolist()]
            others = self._deepened(self._without(candidates, huge), points, rows, _DEEPER * depth)
            found[lacking, :] = self._best_of(Ranking.joined(*pieces, others))
        return found

    def _deepened(self, candidates: Candidates, points: Array, rows: Array, depth: int) -> Ranking:
        """Search ever deeper, for as long as a point has too few groups and more items are left."""
        found = Ranking.empty(len(rows), self.k)
        for span in spans(len(rows), _RESULTS_AT_ONCE // depth if depth < _LONG_LIST else 1):
            found[span, :], lacking = self._leaders_of_nearest(candidates, points[span], rows[span], depth)
            if not len(lacking):
                continue
            lacking += span.start
            if depth < _MAX_DEPTH:
                found[lacking, :] = self._deepened(candidates, points[lacking], rows[lacking], _DEEPER * depth)
            else:  # deeper lists would be too long, so the groups that were found leave the index
                rest = self._without(candidates, self._codes(candidates, found.rows[lacking]).ravel())
                further = self._deepened(rest, points[lacking], rows[lacking], depth)
                found[lacking, :] = self._best_of(Ranking.joined(found[lacking], further))
        return found

    def _leaders_of_nearest(
        self, candidates: Candidates, points: Array, rows: Array, depth: int
    ) -> tuple[Ranking, Array]:
        """Return the leaders among each point's `depth` nearest, and the points for which a deeper search has more."""
        near = candidates.nearest(points, rows, depth)
        is_filled = near.rows >= 0
        leaders = near.first(self.k, is_filled & first_of_each(self._codes(candidates, near.rows)))
        found = Ranking.empty(len(rows), self.k)
        found[:, : leaders.rows.shape[1]] = leaders
        return found, np.flatnonzero((found.rows[:, -1] < 0) & (is_filled.sum(axis=1) == depth))

    def _best_of(self, found: Ranking) -> Ranking:
        """Keep the `k` nearest distinct items for each point."""
        order = np.lexsort((found.rows, found.distances))
        found = found[np.arange(len(found))[:, None], order]
        return found.first(self.k, (found.rows >= 0) & first_of_each(found.rows))

    def _codes(self, candidates: Candidates, rows: Array) -> Array:
        return np.where(rows < 0, -1, candidates.within.metadata().coded(self.column).codes[rows])

    def _huge_groups(self, candidates: Candidates) -> Array:
        column = candidates.within.metadata().coded(self.column)
        if column.has_lists:  # a filter on one list passes all that share an element with it, so it makes no group
            return NO_ROWS
        return np.flatnonzero(column.counts > max(len(column.codes) // _MOST_HUGE_GROUPS, _LONG_LIST))

    def _only(self, candidates: Candidates, code: int) -> Candidates:
        wanted = candidates.filter or Filter((), (), ())
        narrowed = wanted._replace(same=((self.column, code), *wanted.same))
        return replace(candidates, scope=candidates.within.filters.scope(narrowed))

    def _without(self, candidates: Candidates, codes: Array) -> Candidates:
        if not len(codes):
            return candidates
        return replace(candidates, scope=candidates.within.filters.without(candidates.scope, self.column, codes))
