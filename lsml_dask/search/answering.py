"""The steps that answer every query by an item: filter, retrieve, refine, obey the marks, and group."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from lsml_dask.arrays import Array
from lsml_dask.feedback.feedback import NO_ROWS
from lsml_dask.search.filtering import Scope
from lsml_dask.search.grouping import Grouping, first_of_each
from lsml_dask.search.query import Query, Ranking
from lsml_dask.search.refining import Refiner
from lsml_dask.search.retrieving import SPARE, Candidates, Searchable

_COMMON = 64  # a value is common if one item in so many has it


@dataclass(frozen=True)
class Bound:
    """The rows that one query's results must hold, and those that they must not."""

    required: Array
    banned: Array
    required_lead: bool = False  # otherwise they stand at their distances


@dataclass(frozen=True)
class Subjects:
    """What is searched for."""

    points: Array
    rows: Array  # -1 for one that is not indexed
    bounds: dict[int, Bound] = field(default_factory=dict)  # by place, for those that have any
    descriptors: Array | None = None  # if they are not indexed

    def __getitem__(self, places: Array) -> "Subjects":
        bounds = {new: self.bounds[old] for new, old in enumerate(places.tolist()) if old in self.bounds}
        descriptors = None if self.descriptors is None else self.descriptors[places]
        return Subjects(self.points[places], self.rows[places], bounds, descriptors)


@dataclass(frozen=True)
class Search:
    """One query in one space, ready to be asked for any subjects."""

    within: Searchable
    query: Query
    refiner: Refiner | None = None  # if the query has examples

    def answer(self, subjects: Subjects) -> Ranking:
        """Return a row of results for each subject.

        Items that must differ from it are dropped from its results. That is cheaper than an index without them, which
        it gets only if they are common, or turn out to fill its results.
        """
        common = max(SPARE, len(self.within.space.index) // _COMMON)
        found = self._answer(subjects, common)
        if self.query.different:
            sharing = self.within.count_sharing(subjects.rows, self.query.different)
            is_crowded = (sharing * (sharing <= common)).sum(axis=0) > SPARE
            again = np.flatnonzero(is_crowded & (found.rows[:, -1] < 0))
            if len(again):
                found[again, :] = self._answer(subjects[again], SPARE // len(sharing))
        return found

    @property
    def _k(self) -> int:
        return min(self.query.k, len(self.within.space.index))

    def _answer(self, subjects: Subjects, few: int) -> Ranking:
        """Answer together the subjects that have one filter and neither marks nor examples, and the others alone."""
        found = Ranking.empty(len(subjects.rows), self._k)
        is_plain = np.full(len(subjects.rows), self.refiner is None)
        is_plain[list(subjects.bounds)] = False
        for candidates, places in self._candidates(subjects.rows, few):
            if len(plain := places[is_plain[places]]):
                together = self._nearest(candidates, subjects.points[plain], subjects.rows[plain])
                found[plain, : together.rows.shape[1]] = together
            for at in places[~is_plain[places]].tolist():
                alone = self._alone(candidates, subjects[np.array([at])])
                found[at, : len(alone)] = alone
        return found

    def _candidates(self, rows: Array, few: int) -> Iterator[tuple[Candidates, Array]]:
        """Yield what each filter leaves to search among, with the places of the subjects that have this filter."""
        query = self.query
        if not (query.where or query.same or query.different):
            yield Candidates(self.within, Scope(self.within.space.index)), np.arange(len(rows))
            return
        for wanted, places in self.within.filters.of(query, rows, few):
            yield Candidates(self.within, self.within.filters.scope(wanted), wanted, query.different), places

    def _nearest(self, candidates: Candidates, points: Array, rows: Array) -> Ranking:
        if self.query.group_by:
            return Grouping(self.query.group_by, self._k).leaders(candidates, points, rows)
        return candidates.nearest(points, rows, self._k)

    def _nearest_one(self, candidates: Candidates, point: Array, row: int) -> Ranking:
        return self._nearest(candidates, point[None], np.array([row]))[0].filled()

    def _alone(self, candidates: Candidates, subject: Subjects) -> Ranking:
        """Answer one subject that has marks or examples."""
        bound = subject.bounds.get(0, Bound(NO_ROWS, NO_ROWS))
        required = bound.required[candidates.admit(bound.required, subject.rows)]
        left_out = np.concatenate([bound.banned, required])
        point = subject.points[0]
        if self.refiner:
            required = required[~np.isin(required, self.refiner.unliked)]
            left_out = np.concatenate([left_out, self.refiner.liked, self.refiner.unliked])
        candidates = replace(candidates, left_out=left_out)

        (row,) = subject.rows.tolist()
        if self.refiner and self.refiner.adds_to(row):
            refinement = self.refiner.of(point, row, subject.descriptors)
            point = refinement.centre
            others = refinement.ahead_of(self._nearest_one(candidates, point, row), candidates, subject.rows)
        else:
            others = self._nearest_one(candidates, point, row)

        leading = Ranking.of(required, np.linalg.norm(self.within.vectors[required] - point, axis=1))
        found = Ranking.joined(leading if bound.required_lead else leading.sorted(), others)
        if self.query.group_by:
            found = found[first_of_each(self.within.metadata().coded(self.query.group_by).codes[found.rows])]
        return found[: self._k].capped() if bound.required_lead else found[: self._k].sorted()
