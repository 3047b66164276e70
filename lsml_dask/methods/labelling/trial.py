"""Leave labels out of the first fit, one at a time, to see how far its scores can be trusted."""

from typing import NamedTuple, Self

import numpy as np

from lsml_dask.arrays import Array
from lsml_dask.methods.labelling.graph import Graph
from lsml_dask.methods.labelling.labels import Labels
from lsml_dask.methods.labelling.odds import Standard, temperature
from lsml_dask.methods.labelling.regression import Regression

_MOST_SCORES = 1 << 20  # of the labels that are tried, for all classes
_RANKED_LABELS = 512
_LEAST_WEIGHT = 1 / 8  # towards a cut: a whole clump is worth one label at least


class Unlabelled(NamedTuple):
    """The sample's items that have no label, as the first fit sees them."""

    values: Array  # of the kernel
    scores: Array
    classes: Array


class Trial(NamedTuple):
    labels_each: float  # the harmonic mean over the classes
    tried: float  # of the labels that were left out, by their weights
    right: float  # and of those that then got their class
    temperature: float
    ranks: Array  # for some: the share of the unlabelled items of their class that outscored them
    rank_weights: Array
    cuts: Array  # by class: a score that far more of its unlabelled items than of its labels fall short of
    ceilings: Array  # and at most what share of those items can be of the class

    @classmethod
    def of(
        cls, regression: Regression, standard: Standard, labels: Labels, chosen: Array, freedom: Array, rest: Unlabelled
    ) -> Self:
        """Try the labels at the `chosen` places, each with its `freedom` from the others.

        A class with very many labels must not speak for all, so none weighs more than the harmonic mean of them.
        """
        sizes = np.bincount(labels.classes)
        given = np.bincount(labels.classes[chosen], freedom * labels.is_given[chosen], len(sizes)).clip(1)
        labels_each = float(1 / np.mean(1 / given))
        can_try = labels.is_given[chosen] & (sizes[labels.classes[chosen]] > 1)
        can_try &= np.cumsum(can_try) * len(sizes) <= _MOST_SCORES
        tried = chosen[can_try]
        classes = labels.classes[tried]
        weights = freedom[can_try] * labels_each / given[classes].clip(labels_each)

        scores = regression.left_out(tried)
        cuts = _cuts(
            scores[np.arange(len(tried)), classes], classes, np.square(freedom[can_try]).clip(_LEAST_WEIGHT), rest
        )
        left_out = standard.apply_left_out(scores, classes, sizes)
        right = float(weights @ (left_out.argmax(axis=1) == classes))
        factor = temperature(left_out, classes, weights, labels_each)

        ranked, others = regression.left_out_among(tried[:_RANKED_LABELS], rest.values, rest.scores)
        guessed = np.bincount(rest.classes, minlength=len(sizes))[classes[:_RANKED_LABELS]]
        ranks = (np.count_nonzero(others > ranked, axis=0) + 0.5) / (guessed + 1)
        rank_weights = weights[:_RANKED_LABELS] * (ranks < 1)
        return cls(labels_each, float(weights.sum()), right, factor, ranks, rank_weights, *cuts)

    def ceiling(self, classes: Array, scores: Array) -> Array:
        """Return the most that the confidence of some guesses may be, given their scores in the first fit."""
        return np.where(scores < self.cuts[classes], self.ceilings[classes], 1)


def _cuts(scores: Array, classes: Array, weights: Array, rest: Unlabelled) -> tuple[Array, Array]:
    """Find, for each class, the score below which most labels are missing, and how many are there of those expected.

    If 60% of its items score less than any of its 50 labels, then 30 labels are missing, and those items are others.
    """
    cuts = np.zeros(rest.scores.shape[1], np.float32)
    ceilings = np.ones_like(cuts)
    for number in np.intersect1d(classes, rest.classes):
        tried = np.flatnonzero(classes == number)
        tried = tried[np.argsort(scores[tried])]
        items = np.sort(rest.scores[rest.classes == number, number])
        expected = weights[tried].sum() * np.searchsorted(items, scores[tried]) / len(items)
        below = (np.cumsum(weights[tried]) - weights[tried]).clip(0)
        at_most = below + 2 * np.sqrt(below) + 3  # about the 95% bound on a count
        best = np.argmax(expected - at_most)
        cuts[number] = scores[tried[best]]
        ceilings[number] = at_most[best] / max(expected[best], at_most[best])
    return cuts, ceilings


def freedom_of(graph: Graph, entries: Array, guesses: Array) -> Array:
    """Return about 1 for a label that stands apart from the others, and little for one of a clump.

    People often label a picture together with its nearest. Such labels vouch for each other, and prove nothing.
    `entries` are the labels' places in the graph, and `guesses` the classes of all its points.
    """
    is_entry = np.bincount(entries, minlength=len(guesses)) > 0
    by_chance = np.bincount(guesses, is_entry) / np.bincount(guesses).clip(1)
    crowded = is_entry[graph.others[entries]].sum(axis=1) / max(graph.others.shape[1], 1)
    return (1 - (crowded - by_chance[guesses[entries]]).clip(0)) ** 4
