"""Find the nearest groups of items, and the best item of each, for many points at once."""

from dataclasses import dataclass, replace

import numpy as np

from lsml_dask.arrays import Array, spans
from lsml_dask.feedback.feedback import NO_ROWS
from lsml_dask.search.filtering import Filter
from lsml_dask.search.query import Ranking
from lsml_dask.search.retrieving import Candidates

_DEEPER = 4  # each search for more groups fetches so many times the results of the last
_POINTS_AT_ONCE = 1024
# A long list costs each point much, and setting groups aside costs them all together about as much as one does.
_FEW_POINTS = 16
_LONGEST_FOR_FEW = 16384
_LONGEST_FOR_MANY = 256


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
        """Find the best item of each of the nearest groups, nearest first."""
        found = Ranking.empty(len(rows), self.k)
        lacking = np.flatnonzero(self._extend(found, np.arange(len(rows)), candidates, points, rows, _DEEPER * self.k))
        # A filter on one list passes all that share an element with it, so a group of lists cannot be searched alone.
        together = 1 if candidates.within.metadata().coded(self.column).has_lists else _POINTS_AT_ONCE
        for span in spans(len(lacking), together):
            self._complete(found, lacking[span], candidates, points, rows)
        return found

    def _complete(self, found: Ranking, lacking: Array, candidates: Candidates, points: Array, rows: Array) -> None:
        """Search on for the points whose first list had too few groups.

        Small groups are passed by a longer list. Large ones would fill any list, so they are set aside: each is
        searched in an index of its own, and the other items in an index without them.
        """
        counts = candidates.within.metadata().coded(self.column).counts
        rest = candidates
        aside = NO_ROWS
        depth = _DEEPER * self.k
        while len(lacking):
            codes = self._codes(candidates, found.rows[lacking])
            is_in_the_way = (codes >= 0) & ~np.isin(codes, aside)
            in_the_way = np.where(is_in_the_way, counts[codes], 0).sum(axis=1).max()
            longest = _LONGEST_FOR_FEW if len(lacking) <= _FEW_POINTS else _LONGEST_FOR_MANY
            if not in_the_way or max(in_the_way, _DEEPER * depth) <= longest:
                depth *= _DEEPER
            else:
                groups = np.unique(codes[is_in_the_way])
                if len(lacking) > 1:  # a single point has its best of each already
                    bests = [self._only(candidates, code).nearest(points[lacking], rows[lacking], 1) for code in groups]
                    found[lacking, :] = self._best_of(candidates, Ranking.joined(found[lacking], *bests))
                rest = replace(rest, scope=rest.within.filters.without(rest.scope, self.column, groups))
                aside = np.append(aside, groups)
                depth = _DEEPER * self.k
            lacking = lacking[self._extend(found, lacking, rest, points, rows, depth)]

    def _extend(
        self, found: Ranking, which: Array, candidates: Candidates, points: Array, rows: Array, depth: int
    ) -> Array:
        """Add the leaders among some points' `depth` nearest, and tell for which a longer list could have better."""
        near = candidates.nearest(points[which], rows[which], depth)
        found[which, :] = self._best_of(candidates, Ranking.joined(found[which], near))
        if near.rows.shape[1] < depth:
            return np.zeros(len(which), bool)
        has_room = (found.rows[which, -1] < 0) | (found.distances[which, -1] > near.distances[:, -1])
        return has_room & (near.rows[:, -1] >= 0)

    def _best_of(self, candidates: Candidates, found: Ranking) -> Ranking:
        """Keep the nearest item of each of the `k` nearest groups, for each point."""
        found = found[np.arange(len(found))[:, None], np.lexsort((found.rows, found.distances))]
        is_leader = first_of_each(self._codes(candidates, found.rows)) & first_of_each(found.rows)
        return found.first(self.k, (found.rows >= 0) & is_leader)

    def _codes(self, candidates: Candidates, rows: Array) -> Array:
        return np.where(rows < 0, -1, candidates.within.metadata().coded(self.column).codes[rows])

    def _only(self, candidates: Candidates, code: int) -> Candidates:
        wanted = candidates.filter or Filter((), (), ())
        narrowed = wanted._replace(same=((self.column, int(code)), *wanted.same))
        return replace(candidates, scope=candidates.within.filters.scope(narrowed))
