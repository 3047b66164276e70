"""Score a generation's metric against labels or pairs, before and after learning. Marks are not obeyed here."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lsml_dask.arrays import Array, Table, groups, sample_rows
from lsml_dask.errors import InputError
from lsml_dask.evaluate.holdout import query_first
from lsml_dask.evaluate.scores import Retrieval, partner_ranks, retrieval
from lsml_dask.feedback.feedback import Feedback
from lsml_dask.feedback.reading import FeedbackReader, Matcher
from lsml_dask.ids import Lookup
from lsml_dask.index.stored import StoredIndex
from lsml_dask.index.taught import taught_feedback
from lsml_dask.neighbors.edges import among, pair_codes
from lsml_dask.settings import Settings
from lsml_dask.storage import schema
from lsml_dask.storage.generations import Generation

_DISTANCES = 2e8  # by default, as many queries as this allows
_MIN_QUERIES = 200
_NEAR_RANK = 20


@dataclass(frozen=True)
class Evaluation:
    before: Retrieval
    after: Retrieval
    labelled: int
    queries: int
    queries_were_taught: bool  # if so, the scores show fit and not generalisation


@dataclass(frozen=True)
class PairScores:
    """Each is None if the file lacks the pairs that it needs."""

    auc: float | None  # how often a similar partner ranks above a dissimilar one
    similar_rank: float | None  # the median
    dissimilar_rank: float | None


@dataclass(frozen=True)
class PairEvaluation:
    before: PairScores
    after: PairScores
    pairs: int
    pairs_were_taught: bool
    pairs_were_near: bool  # if so, they were probably picked from results, and their ranks can hardly improve


class _Ordered(NamedTuple):
    vectors: Table
    rows: Array  # of each
    positions: Array  # of each row


def _spaces(generation: Generation) -> Iterator[_Ordered]:
    """Before and after learning, each in the order in which it is stored."""
    for number in (0, len(generation.manifest.steps)):
        space = StoredIndex(generation, number, cached=False)
        yield _Ordered(space.index.vectors, rows := space.rows[:], np.argsort(rows))


def feedback_reader(generation: Generation, settings: Settings) -> FeedbackReader:
    lookup = Lookup.of(generation[schema.KEYS][:])
    return FeedbackReader(Matcher(lookup, generation.manifest.root, lambda: generation[schema.IDS][:1][0]), settings)


def read_labels(generation: Generation, location: str, column: str | None = None) -> Feedback:
    (reader := feedback_reader(generation, Settings(label_column=column))).add_label_file(location)
    return reader.feedback()


def read_pairs(generation: Generation, location: str, column: str | None = None) -> Feedback:
    (reader := feedback_reader(generation, Settings(similar_column=column))).add_pair_file(location)
    return reader.feedback()


def evaluate(generation: Generation, truth: Feedback, k: int = 20, most_queries: int | None = None) -> Evaluation:
    """Labelled items are ranked for each other. Those that were taught are not used as queries, unless all were."""
    if len(truth.labelled) < 2:
        raise InputError("Scoring needs labels for at least two items.")
    labels = np.full(generation.manifest.items, -1, np.int32)
    labels[truth.labelled] = truth.classes
    untaught: Array = np.setdiff1d(truth.labelled, taught_feedback(generation).taught, assume_unique=True)
    pool = untaught if len(untaught) else truth.labelled
    queries = _sampled(pool, generation, most_queries)
    partly = len(truth.labelled) < len(labels)
    before, after = (
        retrieval(vectors, labels[rows], k, positions[queries], labels[rows] >= 0 if partly else None)
        for vectors, rows, positions in _spaces(generation)
    )
    return Evaluation(before, after, len(truth.labelled), len(queries), not len(untaught))


def evaluate_pairs(generation: Generation, truth: Feedback, most_queries: int | None = None) -> PairEvaluation:
    """Pairs that were taught are left out, unless all were."""
    pairs = query_first(truth)
    if not len(pairs):
        raise InputError("Scoring needs at least one pair of two indexed items.")
    taught = pair_codes(query_first(taught_feedback(generation)))
    untaught = ~among(pairs[:, 0], pairs[:, 1:], taught)[:, 0]
    used = untaught if untaught.any() else ~untaught
    used = used & np.isin(pairs[:, 0], _sampled(np.unique(pairs[used, 0]), generation, most_queries))
    pairs, similar = pairs[used], (np.arange(len(pairs)) < len(truth.similar))[used]
    before, after = (partner_ranks(space.vectors, space.positions[pairs]) for space in _spaces(generation))
    scores = (_pair_scores(pairs[:, 0], similar, ranks) for ranks in (before, after))
    return PairEvaluation(
        next(scores), next(scores), len(pairs), not untaught.any(), bool(np.median(before) <= _NEAR_RANK)
    )


def _pair_scores(queries: Array, similar: Array, ranks: Array) -> PairScores:
    """The AUC is a mean over the queries that have partners of both kinds; if none has, it is taken over all pairs."""

    def auc(own: Array) -> list[float]:
        near, far = ranks[own][similar[own]], np.sort(ranks[own][~similar[own]])
        if not (len(near) and len(far)):
            return []
        return [1 - float(np.mean(far.searchsorted(near) + far.searchsorted(near, "right"))) / (2 * len(far))]

    shares = [share for _, own in groups(queries) for share in auc(own)] or auc(np.arange(len(ranks)))
    medians = (float(np.median(ranks[kind])) if kind.any() else None for kind in (similar, ~similar))
    return PairScores(float(np.mean(shares)) if shares else None, *medians)


def _sampled(queries: Array, generation: Generation, most: int | None) -> Array:
    return queries[sample_rows(len(queries), most or max(_MIN_QUERIES, int(_DISTANCES / generation.manifest.items)), 0)]
