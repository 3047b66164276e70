"""Choose the pairs most worth judging."""

from collections.abc import Iterator, Mapping
from functools import cached_property

import numpy as np

from lsml_dask.arrays import Array
from lsml_dask.feedback.feedback import Feedback
from lsml_dask.ids import keys_of
from lsml_dask.index.taught import published_feedback
from lsml_dask.methods.shares import fit_shares, fixed_shares
from lsml_dask.search.facets import pair_distances, squared_lengths
from lsml_dask.search.query import Query
from lsml_dask.search.searcher import Searcher
from lsml_dask.settings import Settings

Question = tuple[str, list[str]]  # an item, and the candidates to judge against it
Verdicts = Mapping[tuple[str, str], bool]

CANDIDATES = 4
_FIRST_RANK = 20  # results before it are near already, so judging them teaches little
_LAST_RANK = 100

CANDIDATES_A_FACET = 2
_NEAREST = 20
# Between these numbers of answers, the shares are settled once they hardly depend on which answers were given.
FEWEST_ANSWERS = 30
MOST_ANSWERS = 200
_RESAMPLES = 20
_SETTLED = 0.15  # the mean part of the shares that moves to other facets when the answers are drawn again


class Questions:
    """What to ask about one generation. Threads may share it."""

    def __init__(self, searcher: Searcher) -> None:
        self._searcher = searcher

    def ask(self, count: int, marks: Verdicts, seed: int | None = None) -> list[Question]:
        """Offer up to `count` items, each with a few candidates that nobody has judged against it.

        `marks` are verdicts by pair of ids. They count beside those that the generation was published with.
        """
        rng = np.random.default_rng(seed)
        judged = self._judged(marks)
        are_settled = self._are_shares_settled(judged)
        offers = self._from_deep_in_lists(count, rng) if are_settled else self._where_facets_disagree(count, rng)
        asked = set(judged)
        questions: list[Question] = []
        for row, choices in offers:
            candidates: list[int] = []
            for pool, wanted in choices:
                fresh = [other for other in pool.tolist() if _pair(row, other) not in asked]
                chosen = [fresh[at] for at in np.sort(rng.permutation(len(fresh))[:wanted])]
                asked.update(_pair(row, other) for other in chosen)
                candidates += chosen
            if candidates:
                name, *others = self._searcher.ids([row, *candidates])
                questions.append((name, others))
            if len(questions) == count:
                break
        return questions

    def _where_facets_disagree(
        self, count: int, rng: np.random.Generator
    ) -> Iterator[tuple[int, list[tuple[Array, int]]]]:
        """Yield random items of the sample, each with its nearest under each facet alone."""
        rows, facets = self._searcher.facets.sample
        for place in rng.choice(len(rows), min(2 * count, len(rows)), replace=False).tolist():
            orders = (np.argsort(squared_lengths(facet - facet[place]), kind="stable") for facet in facets)
            yield int(rows[place]), [(rows[order[order != place][:_NEAREST]], CANDIDATES_A_FACET) for order in orders]

    def _from_deep_in_lists(
        self, count: int, rng: np.random.Generator
    ) -> Iterator[tuple[int, list[tuple[Array, int]]]]:
        """Yield random items, each with its results from further down.

        Twice as many are drawn as are wanted, and those whose results lie farthest away come first. The others sit
        in tight groups already, and have less to teach.
        """
        searcher = self._searcher
        rows = rng.choice(len(searcher), min(2 * count, len(searcher)), replace=False).astype(np.int32)
        found = searcher.rank_rows(rows, Query(k=_LAST_RANK))
        filled = np.count_nonzero(found.rows >= 0, axis=1)
        first = filled * _FIRST_RANK // _LAST_RANK
        for at in np.argsort(-found.distances[np.arange(len(rows)), first], kind="stable").tolist():
            yield int(rows[at]), [(found.rows[at, first[at] : filled[at]], CANDIDATES)]

    @cached_property
    def _published(self) -> Feedback:
        return published_feedback(self._searcher.generation)

    def _judged(self, marks: Verdicts) -> dict[tuple[int, int], bool]:
        """Return every verdict on two items of this generation, by their rows."""
        published = {True: self._published.similar, False: self._published.dissimilar}
        judged = {(a, b): verdict for verdict, pairs in published.items() for a, b in pairs.tolist()}
        rows = self._searcher.generation.rows_of(keys_of([name for pair in marks for name in pair]))
        for (a, b), verdict in zip(rows.reshape(-1, 2).tolist(), marks.values(), strict=True):
            if a >= 0 and b >= 0:
                judged[_pair(a, b)] = verdict
        return judged

    def _are_shares_settled(self, judged: dict[tuple[int, int], bool]) -> bool:
        manifest = self._searcher.generation.manifest
        fixed = fixed_shares(Settings(**manifest.settings).overrides.get("shares", {}))
        answers = len(judged) + len(self._published.labelled) + len(self._published.triplets)
        if len(manifest.recipe.facets) - len(fixed) < 2 or sum(fixed.values()) >= 1 or answers >= MOST_ANSWERS:
            return True
        if len(judged) < FEWEST_ANSWERS:
            return False
        pairs = np.array(list(judged))
        rows, places = np.unique(pairs, return_inverse=True)
        distances = pair_distances(self._searcher.facets.of_rows(rows), places.reshape(-1, 2))
        return _moved_share(distances, np.array(list(judged.values()))) < _SETTLED


def _moved_share(distances: Array, verdicts: Array) -> float:
    """Measure how far the fitted shares move, on average, when the answers are drawn again from those given."""
    first_facet = np.eye(distances.shape[1])[0]
    draws = np.random.default_rng(0).integers(len(verdicts), size=(_RESAMPLES, len(verdicts)))
    shares = np.array([fit_shares(distances[draw], verdicts[draw], first_facet) for draw in draws])
    return float(np.abs(shares - shares.mean(axis=0)).sum(axis=1).mean() / 2)


def _pair(a: int, b: int) -> tuple[int, int]:
    return min(a, b), max(a, b)
