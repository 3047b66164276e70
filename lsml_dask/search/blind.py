"""A blind check: a person judges results of two generations without knowing which gave which.

Most results of two generations are equally right, and judging those would tell nothing. So the check asks where the
two disagree most, by a rule that treats both alike.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from lsml_dask.arrays import Array, sample_rows
from lsml_dask.errors import InputError, plural
from lsml_dask.evaluate.blind import LEVEL, Share, Tally
from lsml_dask.index.taught import taught_feedback
from lsml_dask.search.query import Query
from lsml_dask.storage import schema
from lsml_dask.storage.clicks import Entry, Judgement, count_batches, last_words, read_batches
from lsml_dask.storage.generations import Generation
from lsml_dask.storage.store import Store

if TYPE_CHECKING:
    from lsml_dask.search.searcher import Searcher

RESULTS = 10  # a generation "returns" this many for a query
_DRAWN = 20  # queries that are searched for each one that is asked
_MOST_DRAWS = 5  # before it is taken that no query is left to ask about
_LEAST_TO_ESTIMATE = 5  # queries, below which nothing can be said of how many more it will take


class Question(NamedTuple):
    query: str
    candidates: list[str]  # one of each generation, in random order


def opponent(store: Store, generation: Generation) -> Generation | None:
    """Find the latest kept generation before this one that has another fit."""
    for kept in reversed(store.state().kept):
        if kept.generation < generation.manifest.generation:
            earlier = store.at(kept.path)
            if earlier.manifest.model != generation.manifest.model:
                return earlier
    return None


@dataclass(frozen=True)
class BlindCheck:
    one: "Searcher"
    other: "Searcher"

    def questions(self, count: int, seed: int | None, judged: Callable[[str], bool]) -> list[Question]:
        """Choose up to `count` queries that neither generation was taught, and that are not `judged` yet."""
        rng = np.random.default_rng(seed)
        disputes: dict[str, tuple[float, list[str]]] = {}
        for _ in range(_MOST_DRAWS):
            rows = sample_rows(len(self.one), _DRAWN * count, int(rng.integers(2**31)))
            drawn = self.one.ids(rows)
            disputes |= self._disputes([name for name in self._untaught(drawn) if not judged(name)])
            if len(disputes) >= count:
                break
        questions: list[Question] = []
        for query in sorted(disputes, key=lambda name: disputes[name][0], reverse=True):
            # An item that is shown as a result is no query too, or one pair could be asked from both ends.
            if len(questions) < count and not any(query in asked.candidates for asked in questions):
                candidates = disputes[query][1]
                questions.append(Question(query, [candidates[at] for at in rng.permutation(2)]))
        return questions

    def answer(self, query: str, candidate: str, similar: bool | None) -> Judgement:
        """Make the record of an answer, which says whose result the candidate was."""
        for side, rival in ((self.one, self.other), (self.other, self.one)):
            if candidate in _results(side, [query])[0] and candidate not in _results(rival, [query])[0]:
                shown_by = side.generation.manifest.generation
                return Judgement(
                    query, candidate, similar, shown_by=shown_by, against=rival.generation.manifest.generation
                )
        raise InputError(f"{candidate!r} is not a result for {query!r} that only one of the two generations returns.")

    def _untaught(self, names: list[str]) -> list[str]:
        """Keep the items that both generations have, and that neither was taught."""
        for side in (self.one, self.other):
            names = [name for name in names if name in side]
            is_taught = np.isin(side.rows(names), taught_feedback(side.generation).taught)
            names = [name for name, taught in zip(names, is_taught, strict=True) if not taught]
        return names

    def _disputes(self, queries: list[str]) -> dict[str, tuple[float, list[str]]]:
        """For each query with different results, say how much they differ, and give each side's most disputed one."""
        disputes = {}
        lists = zip(queries, _results(self.one, queries), _results(self.other, queries), strict=True)
        for query, of_one, of_other in lists:
            only_one = _farthest(self.other, query, of_other, of_one)
            only_other = _farthest(self.one, query, of_one, of_other)
            if only_one and only_other:
                disputes[query] = max(only_one[0], only_other[0]), [only_one[1], only_other[1]]
        return disputes


def _results(searcher: "Searcher", queries: list[str]) -> list[list[str]]:
    if not queries:
        return []
    found = searcher.by_rows(searcher.rows(queries), Query(k=RESULTS, obey=False))
    return [[result.id for result in results] for results in found]


def _farthest(searcher: "Searcher", query: str, results: list[str], rivals: list[str]) -> tuple[float, str] | None:
    """Find the one of a rival's results that a generation puts farthest beyond its own, and by what factor."""
    rivals = [name for name in rivals if name not in results and name in searcher]
    if not rivals:
        return None
    points = searcher.generation.cached(schema.EMBEDDINGS)[searcher.rows([query, results[-1], *rivals])]
    reach, *distances = np.linalg.norm(points[1:] - points[0], axis=1).tolist()
    return max(distances) / max(reach, 1e-30), rivals[int(np.argmax(distances))]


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
        """The generation that is surely better, if there is one."""
        return None if self.tally.better is None else self.generations[self.tally.better]

    @property
    def is_settled(self) -> bool:
        return self.tally.is_settled

    @property
    def more_answers(self) -> int | None:
        """About how many more would settle it. None if it is too early to say, or if it would take thousands."""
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
        more = f"about {self.more_answers:,} more answers would" if self.more_answers else "more answers may"
        if not self.more_answers and self.tally.queries >= 10 * _LEAST_TO_ESTIMATE:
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


def last_outcome(generation: Generation, entries: Iterable[Entry] | None = None) -> Outcome | None:
    """Sum up the latest check of this generation, or of an earlier one since its fit. By default, read the entries."""
    manifest = generation.manifest
    if entries is None:
        store = Store(generation.files, manifest.view)
        entries = read_batches(store, 1, count_batches(store))
    entries = list(entries)
    numbers = range(generation.fitted.manifest.generation, manifest.generation + 1)
    for answer in sorted(blind_answers(entries), key=lambda answer: answer.batch, reverse=True):
        if answer.shown_by in numbers or answer.against in numbers:
            found = outcome(entries, answer.shown_by, answer.against)
            if found.answers:
                return found
    return None
