"""Score a generation's embeddings against labels, pairs or later marks. No mark is obeyed here."""

from dataclasses import dataclass, replace

import numpy as np

from lsml_dask.arrays import Array, groups, sample_rows
from lsml_dask.errors import InputError, plural
from lsml_dask.evaluate.differences import Difference, Score, difference, mean_score
from lsml_dask.evaluate.holdout import query_first
from lsml_dask.evaluate.scores import partner_ranks, retrieval
from lsml_dask.feedback.feedback import Feedback, tidy_pairs
from lsml_dask.feedback.reading import read_files
from lsml_dask.ids import keys_of
from lsml_dask.index.matching import matcher_of
from lsml_dask.index.taught import taught_feedback
from lsml_dask.neighbors.edges import among, pair_codes
from lsml_dask.search.compared import AFTER, AGAINST, BEFORE, Compared
from lsml_dask.search.evaluation import Evaluation, KindChange
from lsml_dask.settings import Settings
from lsml_dask.storage.clicks import Judgement, count_batches, last_words, read_batches
from lsml_dask.storage.generations import Generation
from lsml_dask.storage.store import Store

Scores = dict[str, dict[str, Score]]  # by space, then by measure

_DISTANCES = 2e8  # by default, as many queries as this allows
_MIN_QUERIES = 200
_NEAR_RANK = 20
_KINDS_SHOWN = 3

_LATER_BIAS = (
    "These marks were made after the fit, so it has not seen them. But they judge the results that this generation "
    "put first, so they show its mistakes and none of those that it avoids. That counts against it: a loss proves "
    "nothing, and even a large gain may not show. A blind check on the page has no such bias."
)


def read_truth(generation: Generation, given: Settings) -> Feedback:
    """Read the label or pair files that `given` names, by the generation's rows."""
    return read_files(matcher_of(generation), given, Settings(**generation.manifest.settings))


def later_marks(generation: Generation) -> Feedback:
    """Return the marks from the page that stand now, on the pairs that the generation's fit was not taught.

    The answers of a blind check are left out. They were chosen as extremes, and would overstate any difference.
    """
    store = Store(generation.files, generation.manifest.view)
    standing = last_words(read_batches(store, 1, count_batches(store)), Judgement)
    marks = sorted((mark for mark in standing if not mark.shown_by), key=lambda mark: mark.batch)
    keys = keys_of([name for mark in marks for name in mark.ids])
    ends = generation.rows_once_called(keys, np.repeat([mark.time for mark in marks], 2)).reshape(-1, 2)
    # After a rename, one pair can have a last word under each of its names. The later stands.
    verdicts = {tuple(pair): mark.similar for pair, mark in zip(np.sort(ends).tolist(), marks, strict=True)}

    def untaught(similar: bool) -> Array:
        pairs = tidy_pairs(np.array([pair for pair, verdict in verdicts.items() if verdict is similar], int))[0]
        return pairs[~among(pairs[:, 0], pairs[:, 1:], taught)[:, 0]]

    taught = pair_codes(query_first(taught_feedback(generation)))
    return Feedback.of(similar=untaught(True), dissimilar=untaught(False))


def by_labels(compared: Compared, truth: Feedback, k: int = 20, most_queries: int | None = None) -> Evaluation:
    """Rank the labelled items for each other. Those that were taught are no queries, unless all were."""
    labels = np.full(len(compared.is_shared), -1, np.int32)
    labels[truth.labelled] = truth.classes
    labels[~compared.is_shared] = -1
    labelled = np.flatnonzero(labels >= 0)
    if len(labelled) < 2:
        raise InputError("Scoring needs labels for at least two items.")
    untaught = labelled[~compared.is_taught[labelled]]
    is_fit = not len(untaught)
    queries = _sampled(labelled if is_fit else untaught, len(labels), most_queries)

    scores: Scores = {}
    curves = {}
    for name, space in compared.spaces.items():
        classes = space.of_each(labels, -1)
        found = retrieval(space.vectors, classes, k, space.positions(queries), classes >= 0)
        scores[name] = {f"purity@{k}": mean_score(found.purities), "map": mean_score(found.precisions)}
        curves[name] = found.purity
    counts = {"labelled": len(labelled), "queries": len(queries), "queries_were_taught": is_fit}
    tested = f"{len(queries):,} untaught {'query' if len(queries) == 1 else 'queries'}"
    evaluation = replace(_evaluation(compared, scores, len(queries), "map", tested, counts, is_fit), curves=curves)
    if is_fit:
        caveat = "Every labelled item was taught, which leaves no untaught query. These scores only show the fit."
        return replace(evaluation, caveats=[caveat])
    changes = _kind_changes(scores, labels[queries], truth.names)
    gained = [kind for kind in reversed(changes) if kind.change.gain > 0]
    lost = [kind for kind in changes if kind.change.gain < 0]
    return replace(evaluation, gained=gained[:_KINDS_SHOWN], lost=lost[:_KINDS_SHOWN])


def _kind_changes(scores: Scores, classes: Array, names: tuple[str, ...]) -> list[KindChange]:
    """Compare mAP for each class that has enough queries, from the greatest loss to the greatest gain."""
    baseline = scores.get(AGAINST, scores[BEFORE])
    changes = []
    for number, queries in groups(classes):
        if change := difference(scores[AFTER]["map"], baseline["map"], queries):
            changes.append(KindChange(names[number] if names else f"label {number + 1}", len(queries), change))
    return sorted(changes, key=lambda kind: kind.change.gain)


def by_pairs(compared: Compared, truth: Feedback, most_queries: int | None = None) -> Evaluation:
    """Find where each pair's partner stands in its query's results.

    A pair of two taught items is left out, unless all are such: what was taught about the two may well imply it.
    """
    pairs = query_first(truth)
    is_similar = np.arange(len(pairs)) < len(truth.similar)
    used = compared.is_shared[pairs].all(axis=1)
    if not used.any():
        raise InputError("Scoring needs at least one pair of two indexed items.")
    is_held_out = used & ~compared.is_taught[pairs].all(axis=1)
    is_fit = not is_held_out.any()
    if not is_fit:
        used = is_held_out
    used &= np.isin(pairs[:, 0], _sampled(np.unique(pairs[used, 0]), len(compared.is_shared), most_queries))
    pairs = pairs[used]
    is_similar = is_similar[used]
    queries, query_numbers = np.unique(pairs[:, 0], return_inverse=True)

    ranked = {}
    for name, space in compared.spaces.items():
        ranks = partner_ranks(space.vectors, space.positions(pairs), space.of_each(compared.is_shared, False))
        ranked[name] = _Ranked(query_numbers, is_similar, ranks)
    scores = {name: ranks.scores() for name, ranks in ranked.items()}
    main = "auc"
    if is_similar.all():
        main = "similar_rank"
    elif not is_similar.any():
        main = "dissimilar_rank"
    caveats = []
    if is_fit:
        caveats.append("Every pair is of taught items. These scores only show the fit: keep some back to test on.")
    if np.median(ranked[BEFORE].ranks) <= _NEAR_RANK:
        advice = "Their ranks can hardly improve: judge some results of both kinds, to get a fair score."
        if main == "auc":
            advice = "Their ranks can hardly improve, so go by how often ✓ is above ✕, where 0.03 can be chance."
        caveats.append(f"These pairs were near before learning, as if picked from lists of results. {advice}")
    counts = {"pairs": len(pairs), "pairs_were_taught": is_fit}
    tested = plural(len(pairs), "untaught pair")
    return replace(_evaluation(compared, scores, len(queries), main, tested, counts, is_fit), caveats=caveats)


def by_later_marks(compared: Compared, marks: Feedback, most_queries: int | None = None) -> Evaluation:
    """Score the marks that `later_marks` found as pairs, and say what biases them."""
    evaluation = by_pairs(compared, marks, most_queries)
    if evaluation.is_fit:
        return evaluation
    tested = plural(evaluation.counts["pairs"], "later mark")
    return replace(evaluation, tested=tested, is_handicapped=True, caveats=[_LATER_BIAS])


@dataclass(frozen=True)
class _Ranked:
    """For each pair: its query's number, its verdict, and its partner's rank."""

    queries: Array
    is_similar: Array
    ranks: Array

    def scores(self) -> dict[str, Score]:
        """Make each measure. The AUC is a mean over the queries with both kinds of partner, or else is of all pairs."""
        by_query = np.array([_auc(self.ranks[pairs], self.is_similar[pairs]) for _, pairs in groups(self.queries)])
        return {
            "auc": self._pooled_auc if np.isnan(by_query).all() else mean_score(by_query),
            "similar_rank": lambda queries: self._median(queries, similar=True),
            "dissimilar_rank": lambda queries: self._median(queries, similar=False),
        }

    def _pairs_of(self, queries: Array) -> Array:
        repeats = np.bincount(queries, minlength=self.queries.max() + 1)
        return np.repeat(np.arange(len(self.queries)), repeats[self.queries])

    def _pooled_auc(self, queries: Array) -> float:
        pairs = self._pairs_of(queries)
        return _auc(self.ranks[pairs], self.is_similar[pairs])

    def _median(self, queries: Array, *, similar: bool) -> float:
        pairs = self._pairs_of(queries)
        ranks = self.ranks[pairs[self.is_similar[pairs] == similar]]
        return float(np.median(ranks)) if len(ranks) else np.nan


def _auc(ranks: Array, is_similar: Array) -> float:
    """Return how often a similar partner ranks above a dissimilar one, or NaN if one kind is lacking."""
    near = ranks[is_similar]
    far = np.sort(ranks[~is_similar])
    if not (len(near) and len(far)):
        return np.nan
    return 1 - float(np.mean(far.searchsorted(near) + far.searchsorted(near, "right"))) / (2 * len(far))


def _evaluation(
    compared: Compared, scores: Scores, count: int, main: str, tested: str, counts: dict[str, int], is_fit: bool
) -> Evaluation:
    """Take every score over all `count` queries, and the generation's gain over each other space."""
    queries = np.arange(count)
    values: dict[str, dict[str, float | None]] = {}
    gains: dict[str, dict[str, Difference | None]] = {}
    for space, measures in scores.items():
        totals = {measure: score(queries) for measure, score in measures.items()}
        values[space] = {measure: None if np.isnan(total) else total for measure, total in totals.items()}
        if space != AFTER and not is_fit:
            gains[space] = {name: difference(scores[AFTER][name], measures[name], queries) for name in measures}
    against = compared.against.manifest.generation if compared.against else None
    return Evaluation(values, gains, main, tested, counts, against, is_fit)


def _sampled(queries: Array, items: int, most: int | None) -> Array:
    return queries[sample_rows(len(queries), most or max(_MIN_QUERIES, int(_DISTANCES / items)), 0)]
