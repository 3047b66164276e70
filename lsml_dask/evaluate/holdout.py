"""Judge a metric by feedback that it was not shown, on a sample of bounded size."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from lsml_dask.arrays import Array, groups, sample_rows
from lsml_dask.features.projection import squared_distances
from lsml_dask.feedback.feedback import Feedback, tidy_pairs
from lsml_dask.neighbors.edges import among, pair_codes

FOLDS = 5
MAX_TAUGHT = 3000
MAX_ITEMS = 4000
_MAX_HIDDEN = 600


@dataclass(frozen=True)
class Fold:
    shown: Feedback
    hidden: Array  # similar pairs


def sample_around(feedback: Feedback, length: int, seed: int) -> tuple[Array, Feedback]:
    """Rows of a bounded sample, mostly taught ones, and the feedback among them."""
    rng = np.random.default_rng(seed)
    pairs = rng.permutation(feedback.similar)
    # Labels are drawn in fives from one class, so that a sample of very many classes still holds classmates.
    runs = [run for _, m in groups(feedback.classes) for run in np.array_split(rng.permutation(m), max(1, len(m) // 5))]
    labelled = [feedback.labelled[runs[i]] for i in rng.permutation(len(runs))[:MAX_TAUGHT]]
    share = MAX_TAUGHT // 2 if len(pairs) and labelled else MAX_TAUGHT
    taught = np.union1d(
        _first_distinct(pairs.ravel(), share), np.concatenate([feedback.labelled[:0], *labelled])[:share]
    )
    others = np.setdiff1d(rng.permutation(sample_rows(length, MAX_ITEMS, seed)), taught, assume_unique=True)
    rows = np.union1d(taught, others[: MAX_ITEMS - len(taught)])
    new_row = np.full(length, -1, np.int32)
    new_row[rows] = np.arange(len(rows))
    return rows, feedback.renumbered(new_row)


def _first_distinct(values: Array, count: int) -> Array:
    return values[np.sort(np.unique(values, return_index=True)[1])[:count]]


def folds(feedback: Feedback, seed: int) -> Iterator[Fold]:
    """Hide a fifth in turn. A hidden label is tested as a pair with a classmate, itself hidden if there is one."""
    rng = np.random.default_rng(seed)
    pair_fold = rng.permutation(len(feedback.similar)) % FOLDS
    label_fold, partner = np.zeros(len(feedback.labelled), int), np.arange(len(feedback.labelled))
    for number, members in groups(feedback.classes):
        members = rng.permutation(members)
        label_fold[members] = (number + np.arange(len(members)) // (2 if len(members) > 3 else 1)) % FOLDS
        partner[members] = members[np.minimum(np.arange(len(members)) ^ 1, len(members) - 1)]
    for fold in range(FOLDS):
        shown = label_fold != fold
        tested = np.flatnonzero(~shown & (partner > np.arange(len(partner))))
        classmates = feedback.labelled[np.column_stack([tested, partner[tested]])]
        kept = Feedback.of(
            feedback.labelled[shown], feedback.classes[shown], feedback.similar[pair_fold != fold], feedback.dissimilar
        )
        hidden = tidy_pairs(np.concatenate([feedback.similar[pair_fold == fold], classmates]))
        hidden = hidden[~among(hidden[:, 0], hidden[:, 1:], pair_codes(kept.similar))[:, 0]]
        if len(hidden):
            yield Fold(kept, rng.permutation(hidden)[:_MAX_HIDDEN])


def log_ranks(embedding: Array, pairs: Array) -> Array:
    """For each pair, log(10 + the partner's rank), averaged over its two directions. Lower is better."""
    own, partners = np.concatenate([pairs, pairs[:, ::-1]]).T
    distances = squared_distances(embedding[own], embedding)
    target = distances[np.arange(len(own)), partners][:, None]
    tie = 1e-9 * distances.mean()
    ranks = ((distances < target - tie).sum(axis=1) + (distances <= target + tie).sum(axis=1)) / 2  # ties share a rank
    return np.log(10 + ranks).reshape(2, -1).mean(axis=0)
