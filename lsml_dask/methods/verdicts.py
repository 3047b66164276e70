"""Turn feedback of any kind into verdicts on pairs, with each facet's distance. Only a bounded sample is read."""

import numpy as np

from lsml_dask.arrays import Array, Table, groups, sample_rows, spans
from lsml_dask.evaluate import holdout
from lsml_dask.features.reduction import Reduction
from lsml_dask.feedback.feedback import NO_PAIRS, Feedback, tidy_pairs
from lsml_dask.methods.shares import Verdicts
from lsml_dask.neighbors.edges import among, pair_codes
from lsml_dask.neighbors.nearest import as_points, exact_nearest

_MARKS, _LABELS, _TRIPLETS = range(3)
_MOST_PAIRS = 10_000  # of each sort
_FEW_CROSSES = 0.1  # of the similar pairs. With fewer dissimilar ones, unmarked pairs stand in for them.
_LIST_LENGTH = 20  # the results that someone looks at
_LISTED = 0.8  # similar pairs were picked from results if this share of them is in their query's list


def sampled_verdicts(descriptors: Table, reduction: Reduction, feedback: Feedback, seed: int) -> Verdicts:
    """Return the verdicts that the feedback gives or implies. Lists of results go by the reduction's features."""
    rows, feedback = holdout.sample_around(feedback, descriptors.shape[0], seed)
    sample = descriptors[rows]
    facets = list(reduction.facets(sample).values())
    rng = np.random.default_rng(seed)

    def measured(pairs: Array) -> Array:
        blocks = (pairs[span] for span in spans(len(pairs), 1024))
        distances = [[((rows[a] - rows[b]) ** 2).sum(axis=1) for rows in facets] for a, b in map(np.transpose, blocks)]
        return np.hstack([np.empty((len(facets), 0)), *distances]).T

    def judged(pairs: Array, is_similar: bool, source: int, weights: Array | None = None) -> Verdicts:
        chosen = sample_rows(len(pairs), _MOST_PAIRS, seed)
        verdicts = np.full(len(chosen), is_similar)
        return Verdicts.of(measured(pairs[chosen]), verdicts, 1.0 if weights is None else weights[chosen], source)

    # A triplet is a pair of opposite verdicts on the difference of its two distances, which count as one.
    triplets = feedback.triplets[sample_rows(len(feedback.triplets), _MOST_PAIRS, seed)]
    gaps = measured(triplets[:, :2]) - measured(triplets[:, ::2])
    parts = [
        judged(feedback.similar, True, _MARKS, feedback.similar_weights),
        judged(feedback.dissimilar, False, _MARKS, feedback.dissimilar_weights),
        judged(_passed_over(as_points(reduction.apply(sample)), feedback, rng), False, _MARKS),
        judged(_classmates(feedback, rng), True, _LABELS),
        judged(_strangers(feedback, len(rows), rng), False, _LABELS),
        Verdicts.of(np.vstack([gaps, -gaps]), np.repeat([True, False], len(gaps)), 0.5, _TRIPLETS),
    ]
    return Verdicts(*map(np.concatenate, zip(*parts, strict=True)))


def _passed_over(features: Array, feedback: Feedback, rng: np.random.Generator) -> Array:
    """Draw pairs that stand in for dissimilar ones, if nearly all the given pairs are similar.

    Where those were picked from lists of results, these are other items of the same lists. Otherwise they are random.
    """
    if len(feedback.dissimilar) >= _FEW_CROSSES * len(feedback.similar):
        return NO_PAIRS
    queries, partners = holdout.query_first(feedback)[: len(feedback.similar)].T
    distinct, which = np.unique(queries, return_inverse=True)
    depth = min(_LIST_LENGTH + 1, len(features))
    lists = exact_nearest(features[distinct], features, depth).rows[which]
    is_partner = lists == partners[:, None]
    if is_partner.any(axis=1).mean() >= _LISTED:
        # Results past the deepest tick may never have been seen. As crosses, they would favour the facet in use.
        depth = np.flatnonzero(is_partner.any(axis=0))[-1] + 1
        others = np.take_along_axis(lists, rng.integers(depth, size=(len(lists), 2)), axis=1)
    else:
        others = rng.integers(len(features), size=(len(queries), 2))
    is_marked = among(queries, others, pair_codes(np.vstack([feedback.similar, feedback.dissimilar])))
    return tidy_pairs(np.column_stack([queries.repeat(2), others.ravel()])[~is_marked.ravel()])[0]


def _classmates(feedback: Feedback, rng: np.random.Generator) -> Array:
    """Pair each labelled item with the next in a random ring of its class."""
    rings = [rng.permutation(feedback.labelled[members]) for _, members in groups(feedback.classes)]
    return tidy_pairs(np.vstack([NO_PAIRS, *(np.column_stack([ring, np.roll(ring, 1)]) for ring in rings)]))[0]


def _strangers(feedback: Feedback, length: int, rng: np.random.Generator) -> Array:
    """Pair each labelled item with a few of other classes, or with random items if there is only one class."""
    heads = np.arange(len(feedback.labelled)).repeat(3)
    if not feedback.classes.any():
        return tidy_pairs(np.column_stack([feedback.labelled[heads], rng.integers(length, size=len(heads))]))[0]
    pairs = np.column_stack([heads, rng.permutation(heads)])
    return tidy_pairs(feedback.labelled[pairs[np.not_equal(*feedback.classes[pairs].T)]])[0]
