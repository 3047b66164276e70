"""Spread labels to every item, by a regression on the descriptors that is fitted twice.

The first fit knows only the labels, and judges each by the others. Its scores then spread over a sample's graph in the
learned space, and the second fit takes them as weak labels. So the learned space, which every label has pulled, has no
part in a doubt.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy
from scipy.special import log_softmax, softmax

from lsml_dask.arrays import Array, Table, sample_rows, stable_order
from lsml_dask.errors import check_limit
from lsml_dask.methods.regression import Regression, Scorer
from lsml_dask.neighbors.nearest import exact_nearest

_VALUES = 1 << 24  # in any one matrix: with many classes or wide rows, there are fewer landmarks and a smaller sample
_LANDMARKS, _SAMPLE, _FEWEST = 2048, 8192, 64
_CLASS_VALUES = 1 << 26  # bounds the classes' means
_NEIGHBORS, _SPREAD, _ROUNDS = 10, 0.85, 10
_WEAK_WEIGHT, _WEAK_FACTOR = 0.05, 30
_USUAL_FACTOR = 15
_TRUST = 19  # the odds that a given label is right, before any other is looked at


class Guesses(NamedTuple):
    classes: Array
    confidences: Array


@dataclass(frozen=True)
class Spread:
    scorer: Scorer
    factor: float  # from scores to log odds
    labelled: Guesses  # for the items that have a label
    doubts: Array

    def guesses(self, rows: Array) -> Guesses:
        """For items that have no label."""
        blocks = (_best(self.factor * scores) for _, scores in self.scorer.scores(rows))
        return Guesses(*map(np.concatenate, zip(*blocks, strict=True)))


def spread_labels(descriptors: Table, embeddings: Table, labelled: Array, classes: Array) -> Spread:
    """`labelled` is sorted, and `classes` are numbered from 0."""
    count, is_alone = int(classes.max()) + 1, np.bincount(classes)[classes] == 1
    limit = min(_VALUES // _FEWEST, _CLASS_VALUES // descriptors.shape[1])
    check_limit(count, limit, "different labels", "Predict coarser ones, in another view.")
    most = min(_SAMPLE, max(_FEWEST, _VALUES // max(count, descriptors.shape[1])))
    known, unknown = _sampled(descriptors.shape[0], labelled, classes, most)
    regression = Regression(descriptors, np.append(labelled[known], unknown)[:_LANDMARKS], labelled, classes)

    scorer, tested = regression.solved(), np.sort(known[~is_alone[known]])
    factor = _calibrated(scorer, labelled[tested], classes[tested])
    judged = (_judged(factor * own, classes[span], is_alone[span]) for span, own in scorer.left_out(labelled, classes))
    best, confidences, doubts = map(np.concatenate, zip(*judged, strict=True))

    if len(unknown := np.sort(unknown)):
        scores = _all_scores(scorer, sample := np.append(unknown, np.sort(labelled[known])))
        confidence = _best(factor * scores[: len(unknown)]).confidences.mean()
        regression.add_shares(unknown, _weak_labels(scores, embeddings[sample], len(unknown)), _WEAK_WEIGHT)
        scores = _all_scores(scorer := regression.solved(), unknown)
        # Weak labels make a fit surer by more than they make it better, so it is held to the first's mean confidence.
        factor = _best_factor(lambda own: abs(_best(own * scores).confidences.mean() - confidence))
    return Spread(scorer, factor, Guesses(best, confidences), doubts)


def _sampled(length: int, labelled: Array, classes: Array, most: int) -> tuple[Array, Array]:
    """Some of the labels, from each class in turn; and, in a random order, rows that have none."""
    rng = np.random.default_rng(0)
    shuffled = rng.permutation(len(classes))
    by_class = shuffled[stable_order(classes[shuffled])]
    turns = np.arange(len(classes)) - np.searchsorted(classes[by_class], classes[by_class])
    known = by_class[np.lexsort((shuffled, turns))][: max(most // 2, most - length + len(labelled))]
    ranks = rng.permutation(sample_rows(length - len(labelled), most - len(known), 0))
    return known, ranks + np.searchsorted(labelled - np.arange(len(labelled)), ranks, "right")


def _all_scores(scorer: Scorer, rows: Array) -> Array:
    return np.concatenate([scores for _, scores in scorer.scores(rows)])


def _calibrated(scorer: Scorer, rows: Array, classes: Array) -> float:
    """The factor with which these labels are likeliest, each judged by the others. A prior steadies it on a few."""
    blocks = [(classes[span, None], scores) for span, scores in scorer.left_out(rows, classes)]

    def loss(factor: float) -> float:
        fits = (np.take_along_axis(log_softmax(factor * scores, axis=1), own, 1).sum() for own, scores in blocks)
        return float(np.log(factor / _USUAL_FACTOR) ** 2 - sum(fits))

    return _best_factor(loss)


def _best_factor(loss: Callable[[float], float]) -> float:
    return 2 ** float(
        scipy.optimize.minimize_scalar(lambda log: loss(2 ** float(log)), bounds=(-2, 24), options={"xatol": 0.03}).x
    )


def _best(log_odds: Array) -> Guesses:
    return Guesses(log_odds.argmax(axis=1), softmax(log_odds, axis=1).max(axis=1))


def _judged(log_odds: Array, given: Array, is_alone: Array) -> tuple[Array, Array, Array]:
    """The best class once the given label is counted in, its confidence, and the doubt.

    No other item can speak for a label that stands alone, so it is doubted, and yet never overruled.
    """
    own, others = (np.arange(len(given)), given), log_odds.shape[1] - 1
    doubts = 1 - softmax(log_odds.astype(np.float64), axis=1)[own]
    log_odds[own] = np.where(is_alone, log_odds.max(axis=1), log_odds[own]) + np.log(_TRUST * others)
    return *_best(log_odds), doubts


def _weak_labels(scores: Array, embeddings: Array, count: int) -> Array:
    """For the first `count` items, each class's share once the scores have spread over the neighbour graph."""
    size = len(scores)
    near = exact_nearest(embeddings, embeddings, min(_NEIGHBORS + 1, size)).without(np.arange(size)).rows
    edges = np.ones(near.size, np.float32), near.ravel(), np.arange(size + 1) * near.shape[1]
    graph = scipy.sparse.csr_array(edges, shape=(size, size))
    graph = scipy.sparse.diags_array(_SPREAD / (graph + graph.T).sum(axis=1)) @ (graph + graph.T)
    spread = scores
    for _ in range(_ROUNDS):
        spread = graph @ spread
        spread += (1 - _SPREAD) * scores
    before, after = (float(own[:count].std(axis=1).mean()) for own in (scores, spread))  # averaging flattens them
    return softmax(spread[:count] * (_WEAK_FACTOR * before / (after or 1)), axis=1)
