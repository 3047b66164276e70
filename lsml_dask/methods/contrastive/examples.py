"""Draw a fixed number of pairs and triplets from feedback of any kind and size. A weight is a chance of being drawn."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from lsml_dask.arrays import Array
from lsml_dask.feedback.feedback import NO_PAIRS, NO_ROWS, NO_TRIPLETS, Feedback
from lsml_dask.neighbors.edges import among, pair_codes
from lsml_dask.neighbors.nearest import exact_nearest

STAND_INS = 10


class Examples(NamedTuple):
    pairs: Array  # similar, in either direction
    triplets: Array  # query, closer, farther; the closer is -1 for a query that has only dissimilar partners


def draw_examples(feedback: Feedback, count: int, rng: np.random.Generator) -> Examples:
    """Draw `count` pairs and `count` triplets, or none of a sort that the feedback cannot give."""
    draw = partial(_draw, count=count, rng=rng)
    ticks = _Partners.of(feedback.similar, feedback.similar_weights)
    crosses = _Partners.of(feedback.dissimilar, feedback.dissimilar_weights)
    classmates, with_outsider = _from_labels(feedback, draw, rng)

    # Either end of a dissimilar pair is a query if it has a similar partner. If neither has, the busier end is.
    alone = (ticks.count(crosses.tails) == 0) & (crosses.count(crosses.heads) >= crosses.count(crosses.tails))
    weights = crosses.weights * ((ticks.count(crosses.heads) > 0) | alone)
    queries, farther = crosses.pairs[draw(weights)].T
    judged = np.column_stack([queries, ticks.one_of(queries, rng), farther])

    def mixed(*sources: tuple[Array, float]) -> Array:
        shares = [np.full(len(rows), total / max(len(rows), 1)) for rows, total in sources]
        return np.concatenate([rows for rows, _ in sources])[draw(np.concatenate(shares))]

    labels = len(feedback.labelled)
    given = feedback.triplets
    return Examples(
        mixed((ticks.pairs[draw(ticks.weights)], ticks.weights.sum()), (classmates, 2 * labels)),
        mixed((judged, weights.sum()), (given, len(given)), (with_outsider, labels)),
    )


def _draw(weights: Array, count: int, rng: np.random.Generator) -> Array:
    """Draw rows systematically: each comes as often as its weight says, to within one."""
    if not weights.sum():
        return NO_ROWS
    totals = np.cumsum(weights)
    return rng.permutation(np.searchsorted(totals, (np.arange(count) + 0.5) * (totals[-1] / count)))


@dataclass(frozen=True)
class _Partners:
    """Pairs in both directions, sorted by their first item."""

    heads: Array
    tails: Array
    weights: Array

    @classmethod
    def of(cls, pairs: Array, weights: Array) -> Self:
        heads, tails = np.concatenate([pairs, pairs[:, ::-1]]).T
        order = np.lexsort([tails, heads])
        return cls(heads[order], tails[order], np.tile(weights, 2)[order])

    @property
    def pairs(self) -> Array:
        return np.column_stack([self.heads, self.tails])

    def count(self, items: Array) -> Array:
        return np.searchsorted(self.heads, items, "right") - np.searchsorted(self.heads, items)

    def one_of(self, items: Array, rng: np.random.Generator) -> Array:
        """Draw a partner for each item by weight, or -1 if it has none."""
        totals = np.append(0, np.cumsum(self.weights))
        start = np.searchsorted(self.heads, items)
        stop = start + self.count(items)
        chosen = np.searchsorted(totals, rng.uniform(totals[start], totals[stop]), "right") - 1
        return np.append(self.tails, -1)[np.where(stop > start, np.minimum(chosen, stop - 1), -1)]


def _from_labels(feedback: Feedback, draw: Callable[[Array], Array], rng: np.random.Generator) -> Examples:
    """Draw pairs of classmates, and make triplets of those pairs with an item of another class."""
    order = np.argsort(feedback.classes, kind="stable")
    labelled = feedback.labelled[order]
    classes = feedback.classes[order]
    start = np.searchsorted(classes, classes)
    size = np.searchsorted(classes, classes, "right") - start
    drawn = draw((size > 1).astype(float))
    if not len(drawn):
        return Examples(NO_PAIRS, NO_TRIPLETS)
    mate = start[drawn] + (drawn - start[drawn] + rng.integers(1, size[drawn])) % size[drawn]
    other = rng.integers(len(labelled), size=len(drawn))
    triplets = labelled[np.column_stack([drawn, mate, other])]
    return Examples(triplets[:, :2], triplets[classes[other] != classes[drawn]])


def stand_ins(points: Array, triplets: Array, background: Array, rng: np.random.Generator) -> Array:
    """Draw a closer item for triplets that lack one: one of the query's nearest `background` rows with no cross."""
    queries, which = np.unique(triplets[:, 0], return_inverse=True)
    most = min(len(background), STAND_INS + 1 + min(int(np.bincount(which).max()), 100))
    near = background[exact_nearest(points[queries], points[background], most).rows]
    barred = (near == queries[:, None]) | among(queries, near, pair_codes(triplets[:, ::2]))
    allowed = np.take_along_axis(near, np.argsort(barred, axis=1, kind="stable"), 1)
    return allowed[which, rng.integers((~barred).sum(axis=1).clip(1, STAND_INS)[which])]
