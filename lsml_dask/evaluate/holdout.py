"""Judge a metric by feedback that it was not shown, on a sample of bounded size."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from lsml_dask.arrays import Array, Table, block_rows, groups, sample_rows, spans
from lsml_dask.features.projection import squared_distances
from lsml_dask.feedback.feedback import NO_ROWS, Feedback, tidy_pairs
from lsml_dask.neighbors.edges import among, pair_codes

FOLDS = 5
MAX_TAUGHT = 3000
MAX_ITEMS = 4000
_MAX_HIDDEN = 600
_MAX_COMPARED = 32  # of a query's similar partners, and of its dissimilar ones


@dataclass(frozen=True)
class Fold:
    shown: Feedback
    hidden: Array  # similar pairs, or triplets


def query_first(feedback: Feedback) -> Array:
    """Return the similar and then the dissimilar pairs, each with the end first that was judged more often."""
    pairs = np.concatenate([feedback.similar, feedback.dissimilar])
    _, ends, counts = np.unique(pairs.ravel(), return_inverse=True, return_counts=True)
    counts = counts[ends].reshape(-1, 2)
    return np.where(counts[:, :1] >= counts[:, 1:], pairs, pairs[:, ::-1])


def sample_around(feedback: Feedback, length: int, seed: int) -> tuple[Array, Feedback]:
    """Draw a bounded sample of rows, mostly taught ones, and return it with the feedback among them."""
    rng = np.random.default_rng(seed)
    # Queries come in random order, and each brings its partners.
    judgements = np.concatenate([query_first(feedback)[:, [0, 1, 1]], feedback.triplets])
    queries, which = np.unique(judgements[:, 0], return_inverse=True)
    judged = judgements[np.argsort(rng.permutation(len(queries))[which], kind="stable")].ravel()
    # Labels are drawn in fives from one class, so that a sample of very many classes still holds classmates.
    fives = []
    for _, members in groups(feedback.classes):
        fives += np.array_split(rng.permutation(members), max(1, len(members) // 5))
    labelled = [feedback.labelled[fives[number]] for number in rng.permutation(len(fives))[:MAX_TAUGHT]]
    share = MAX_TAUGHT // 2 if len(judged) and labelled else MAX_TAUGHT
    taught = np.union1d(_first_distinct(judged, share), np.concatenate([NO_ROWS, *labelled])[:share])
    others = np.setdiff1d(rng.permutation(sample_rows(length, MAX_ITEMS, seed)), taught, assume_unique=True)
    rows = np.union1d(taught, others[: MAX_ITEMS - len(taught)])
    return rows, feedback.renumbered(lambda old: np.where(np.isin(old, rows), np.searchsorted(rows, old), -1))


def _first_distinct(values: Array, count: int) -> Array:
    return values[np.sort(np.unique(values, return_index=True)[1])[:count]]


def partner_folds(feedback: Feedback, seed: int, always_shown: Array | bool = False) -> Iterator[Fold]:
    """Hide a fifth of the feedback in turn. A hidden label is tested as a pair with a classmate, if possible hidden.

    `always_shown` masks the similar pairs that are never hidden.
    """
    rng = np.random.default_rng(seed)
    pair_fold = np.where(always_shown, -1, rng.permutation(len(feedback.similar)) % FOLDS)
    label_fold = np.zeros(len(feedback.labelled), int)
    partner = np.arange(len(feedback.labelled))
    for number, members in groups(feedback.classes):
        members = rng.permutation(members)
        label_fold[members] = (number + np.arange(len(members)) // (2 if len(members) > 3 else 1)) % FOLDS
        partner[members] = members[np.minimum(np.arange(len(members)) ^ 1, len(members) - 1)]
    for fold in range(FOLDS):
        is_shown = label_fold != fold
        tested = np.flatnonzero(~is_shown & (partner > np.arange(len(partner))))
        classmates = feedback.labelled[np.column_stack([tested, partner[tested]])]
        shown = feedback.with_similar(pair_fold != fold).with_labels(is_shown)
        hidden = tidy_pairs(np.concatenate([feedback.similar[pair_fold == fold], classmates]))[0]
        hidden = hidden[~among(hidden[:, 0], hidden[:, 1:], pair_codes(shown.similar))[:, 0]]
        if len(hidden):
            yield Fold(shown, rng.permutation(hidden)[:_MAX_HIDDEN])


def comparisons(feedback: Feedback) -> Array:
    """Return the triplets, and more that set each query's similar partners against its dissimilar ones."""
    pairs = query_first(feedback)
    triplets = [feedback.triplets]
    if len(feedback.similar) and len(feedback.dissimilar):
        for query, of_query in groups(pairs[:, 0]):
            closer, farther = np.split(pairs[of_query, 1], [np.count_nonzero(of_query < len(feedback.similar))])
            grid = np.meshgrid([query], closer[:_MAX_COMPARED], farther[:_MAX_COMPARED])
            triplets.append(np.stack(grid, axis=-1).reshape(-1, 3))
    return np.concatenate(triplets)


def query_folds(feedback: Feedback, seed: int) -> Iterator[Fold]:
    """Hide a fifth of the queries in turn, with all that touches them."""
    compared = comparisons(feedback)
    for hidden in np.array_split(np.random.default_rng(seed).permutation(np.unique(compared[:, 0])), FOLDS):
        if len(hidden):
            yield Fold(feedback.without(hidden), compared[np.isin(compared[:, 0], hidden)])


def in_order(embedding: Table, triplets: Array) -> Array:
    """Score each query, from the lowest row up, by the share of its triplets whose closer item is the nearer."""
    wins = []
    for span in spans(len(triplets), block_rows(3 * embedding.shape[1])):
        points = embedding[triplets[span]].astype(np.float64)
        closer, farther = ((points[:, 1:] - points[:, :1]) ** 2).sum(axis=2).T
        wins.append((1 + np.sign(farther - closer)) / 2)
    which = np.unique(triplets[:, 0], return_inverse=True)[1]
    return np.bincount(which, np.concatenate(wins)) / np.bincount(which)


def log_ranks(embedding: Array, pairs: Array) -> Array:
    """Score each pair by log(10 + the partner's rank), averaged over its two directions. Lower is better."""
    queries, partners = np.concatenate([pairs, pairs[:, ::-1]]).T
    distances = squared_distances(embedding[queries], embedding)
    target = distances[np.arange(len(queries)), partners][:, None]
    tie = 1e-9 * distances.mean()
    ranks = ((distances < target - tie).sum(axis=1) + (distances <= target + tie).sum(axis=1)) / 2  # ties share a rank
    return np.log(10 + ranks).reshape(2, -1).mean(axis=0)
