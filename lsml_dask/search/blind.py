"""A blind check: a person judges results of two generations without knowing which gave which.

Most results of two generations are equally right, and judging those would tell nothing. So the check asks where the
two disagree most, by a rule that treats both alike.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from lsml_dask.arrays import Array, sample_rows
from lsml_dask.errors import InputError, plural
from lsml_dask.evaluate.blind import LEVEL, Share, Tally
from lsml_dask.index.taught import taught_feedback
from lsml_dask.search.counterparts import counterparts
from lsml_dask.search.query import Query
from lsml_dask.storage import schema
from lsml_dask.storage.clicks import Entry, Judgement, count_batches, last_words, read_batches
from lsml_dask.storage.generations import Generation
from lsml_dask.storage.store import Store

if TYPE_CHECKING:
    from lsml_dask.search.searcher import Searcher

RESULTS = 10  # a generation "returns" this many for a query
_DRAWN = 20  # queries that are searched for each one that is asked
_RANKED_AMONG = 2000  # random items, so that a rank means the same in an archive of any size
_DEEPEST_RANK = 300  # beyond which a result is simply far away
_MOST_DRAWS = 5  # before it is taken that no query is left to ask about
_LEAST_TO_ESTIMATE = 5  # queries, below which nothing can be said of how many more it will take
_LEAST_TO_GIVE_UP = 50  # and below which a tie may still be chance


class Question(NamedTuple):
    query: str
    candidates: list[str]  # one of each generation, in random order


def opponent(store: Store, generation: Generation) -> Generation | None:
    """Find the latest kept generation before this one that has another fit."""
    for kept in reversed(store.state().kept):
        if kept.generation < generation.manifest.generation:
            earlier = store.at(kept.path)
            if earlier.manifest.fit != generation.manifest.fit:
                return earlier
    return None


class _Dispute(NamedTuple):
    """A query on which two generations differ, by the rows of the first."""

    size: int  # the product of the two candidates' ranks, each in the generation that does not return it
    query: int
    candidates: tuple[int, int]


class _Side:
    """One of the generations, asked and answering by the rows of the first."""

    def __init__(self, searcher: "Searcher", first: Generation) -> None:
        self.number = searcher.generation.manifest.generation
        self._searcher = searcher
        self._rows = counterparts(first, searcher.generation)
        self._first_rows = counterparts(searcher.generation, first)
        self._taught = taught_feedback(searcher.generation).taught
        self._embeddings = searcher.generation.cached(schema.EMBEDDINGS)
        self._sample = self._embeddings[sample_rows(len(searcher), _RANKED_AMONG, 0)]

    def has(self, rows: Array) -> Array:
        return (rows >= 0) & (self._rows[rows] >= 0)

    def is_untaught(self, rows: Array) -> Array:
        return self.has(rows) & ~np.isin(self._rows[rows], self._taught)

    def results(self, queries: Array) -> Array:
        """Return each query's results, with -1 for one that the first generation lacks."""
        found = self._searcher.rank_rows(self._rows[queries], Query(k=RESULTS, obey=False)).rows
        return np.where(found >= 0, self._first_rows[found], -1)

    def most_disputed(self, query: int, results: Array, rivals: Array) -> tuple[int, int] | None:
        """Of a rival's results that this side does not return, find the one that it ranks lowest, and that rank.

        Distances would not do. A smoothed space stretches them, and would win even where its results are worse.
        """
        rivals = rivals[self.has(rivals) & ~np.isin(rivals, results)]
        if not len(rivals):
            return None
        points = self._embeddings[self._rows[[query, *rivals]]]
        distances = ((points[1:] - points[0]) ** 2).sum(axis=1)
        yardstick = np.sort(((self._sample - points[0]) ** 2).sum(axis=1))
        ranks = np.searchsorted(yardstick, distances).clip(1, _DEEPEST_RANK)
        return int(ranks.max()), int(rivals[ranks.argmax()])


@dataclass(frozen=True)
class BlindCheck:
    """Items go by the ids that they have in `one`."""

    one: "Searcher"
    other: "Searcher"

    @cached_property
    def _sides(self) -> tuple[_Side, _Side]:
        return _Side(self.one, self.one.generation), _Side(self.other, self.one.generation)

    def questions(self, count: int, seed: int | None, judged: Callable[[str], bool]) -> list[Question]:
        """Choose up to `count` queries that neither generation was taught, and that are not `judged` yet."""
        rng = np.random.default_rng(seed)
        disputes: dict[int, _Dispute] = {}
        for _ in range(_MOST_DRAWS):
            rows = sample_rows(len(self.one), _DRAWN * count, int(rng.integers(2**31)))
            fresh = rng.permutation(rows[[not judged(name) for name in self.one.ids(rows)]])
            disputes |= {dispute.query: dispute for dispute in self.disputes(fresh)}
            if len(disputes) >= count:
                break
        asked: list[_Dispute] = []
        for dispute in sorted(disputes.values(), key=lambda dispute: dispute.size, reverse=True):
            # An item that is shown as a result is no query too, or one pair could be asked from both ends.
            if len(asked) < count and not any(dispute.query in earlier.candidates for earlier in asked):
                asked.append(dispute)
        names = (self.one.ids([dispute.query, *rng.permutation(dispute.candidates)]) for dispute in asked)
        return [Question(query, candidates) for query, *candidates in names]

    def disputes(self, queries: Array) -> list[_Dispute]:
        """For each untaught query with different results, find each side's most disputed one."""
        one, other = self._sides
        queries = queries[one.is_untaught(queries) & other.is_untaught(queries)]
        if not len(queries):
            return []
        disputes = []
        for query, of_one, of_other in zip(queries.tolist(), one.results(queries), other.results(queries), strict=True):
            only_one = other.most_disputed(query, of_other, of_one)
            only_other = one.most_disputed(query, of_one, of_other)
            if only_one and only_other:
                disputes.append(_Dispute(only_one[0] * only_other[0], query, (only_one[1], only_other[1])))
        return disputes

    def answer(self, query: str, candidate: str, similar: bool | None) -> Judgement:
        """Make the record of an answer, which says whose result the candidate was."""
        rows = self.one.rows([query, candidate])
        if all(side.has(rows).all() for side in self._sides):
            returns = {rows[1] in side.results(rows[:1])[0]: side.number for side in self._sides}
            if len(returns) == 2:
                return Judgement(query, candidate, similar, shown_by=returns[True], against=returns[False])
        raise InputError(f"{candidate!r} is not a result for {query!r} that only one of the two generations returns.")


@dataclass(frozen=True)
class Outcome:
    """What the answers so far say of two generations."""

    generations: tuple[int, int]  # the later, and the earlier
    tally: Tally

    @property
    def answers(self) -> int:
        return 2 * int(self.tally.queries)

    @property
    def better(self) -> int | None:
        """Return the generation that is surely better, if there is one."""
        return None if self.tally.better is None else self.generations[self.tally.better]

    @property
    def is_settled(self) -> bool:
        return self.tally.is_settled

    @property
    def more_answers(self) -> int | None:
        """Estimate how many more would settle it. None means that it is too early, or that it would take thousands."""
        queries = self.tally.queries_to_settle() if self.tally.queries >= _LEAST_TO_ESTIMATE else None
        return None if queries is None else 2 * queries

    @property
    def sentence(self) -> str:
        later, earlier = self.generations
        if not self.answers:
            return f"Nobody has compared generations {later} and {earlier} in a blind check yet."
        shares = dict(zip(self.generations, map(_in_words, self.tally.shares), strict=True))
        check = f"In a blind check of {plural(self.answers, 'answer')}"
        if self.better:
            worse = earlier if self.better == later else later
            return (
                f"{check}, generation {self.better} was better than generation {worse}: where they disagree most, "
                f"{shares[self.better]} of its results were right, against {shares[worse]}."
            )
        right = f"where they disagree most, {shares[later]} and {shares[earlier]} of their results were right"
        if self.is_settled:
            return f"{check}, generations {later} and {earlier} were equally good, to within {LEVEL:.0%}: {right}."
        if more_answers := self.more_answers:
            more = f"about {more_answers:,} more answers would"
        elif self.tally.queries < _LEAST_TO_GIVE_UP:
            more = "more answers may"
        else:
            more = "they are so close that it would take thousands of answers to"
        return f"{check}, neither generation {later} nor {earlier} is surely better yet: {right}, and {more} settle it."

    def as_json(self) -> dict[str, Any]:
        shares = zip(self.generations, self.tally.shares, strict=True)
        return {
            "answers": self.answers,
            "better": self.better,
            "settled": self.is_settled,
            "more_answers": self.more_answers,
            "shares": [{"generation": number, **share._asdict()} for number, share in shares],
            "sentence": self.sentence,
        }


def _in_words(share: Share) -> str:
    return f"{share.share:.0%} ({100 * share.low:.0f}–{share.high:.0%})"


def blind_answers(entries: Iterable[Entry]) -> list[Judgement]:
    """Pick the blind answers that stand. A mark that was later made in the open does not replace one."""
    relevant = (entry for entry in entries if isinstance(entry, Judgement) and (entry.shown_by or entry.undoes))
    return [answer for answer in last_words(relevant, Judgement) if answer.similar is not None]


def outcome(entries: Iterable[Entry], one: int, other: int) -> Outcome:
    """Sum up the check of two generations from a view's entries, oldest first. A query counts once both sides have."""
    generations = max(one, other), min(one, other)
    by_query: defaultdict[str, dict[int, bool | None]] = defaultdict(dict)
    for answer in blind_answers(entries):
        if {answer.shown_by, answer.against} == {one, other}:
            by_query[answer.a].setdefault(answer.shown_by, answer.similar)
    complete: Array = np.array([[sides[n] for n in generations] for sides in by_query.values() if len(sides) == 2])
    return Outcome(generations, Tally.of(complete))


def numbers_of_fit(generation: Generation, numbers: Iterable[int]) -> set[int]:
    """Pick out the generations that are known to have this one's fit. After a rollback, they need not be adjacent."""
    store = Store(generation.files, generation.manifest.view)
    wanted = set(numbers)
    found = wanted & {generation.manifest.generation, generation.fitted.manifest.generation}
    for kept in store.state().kept if wanted - found else []:
        if kept.generation in wanted and store.at(kept.path).manifest.fit == generation.manifest.fit:
            found.add(kept.generation)
    return found


def last_outcome(generation: Generation, entries: Iterable[Entry] | None = None) -> Outcome | None:
    """Sum up the latest check of this generation's fit. Unless the view's entries are given, they are read."""
    if entries is None:
        store = Store(generation.files, generation.manifest.view)
        entries = read_batches(store, 1, count_batches(store))
    answers = blind_answers(entries)
    ours = numbers_of_fit(generation, (number for answer in answers for number in (answer.shown_by, answer.against)))
    latest_first = sorted(answers, key=lambda answer: answer.batch, reverse=True)
    for checked in dict.fromkeys((answer.shown_by, answer.against) for answer in latest_first):
        if ours.intersection(checked) and (found := outcome(answers, *checked)).answers:
            return found
    return None
