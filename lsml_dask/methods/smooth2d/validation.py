"""Choose σ or ζ by pairs that the metric was not shown, on a sample of bounded size.

Only the similar pairs' term is redone for each fold, so neither costs another pass over the data.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from lsml_dask.arrays import Array
from lsml_dask.compute.workspace import Inline, Workspace
from lsml_dask.evaluate import holdout
from lsml_dask.evaluate.picked import nearness
from lsml_dask.feedback.feedback import Feedback
from lsml_dask.methods.accumulation import similar_scatter
from lsml_dask.methods.smooth2d.metric import Terms, solve_metric, unridged, weight
from lsml_dask.methods.smooth2d.options import LEAST_SIGMA, TwoDsmlOptions
from lsml_dask.neighbors.index import CellIndex
from lsml_dask.neighbors.nearest import as_points
from lsml_dask.neighbors.space import Space

ZETA_FACTORS = (0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30)  # times the mode's default
SIGMAS = (LEAST_SIGMA, 1e-4, 0.01, 0.1, 0.2, 0.5, 1.0, 2.0, 5.0, 10.0, 30.0)

_MOST_AXES = 64
_FEWEST_HIDDEN = 8
_ENOUGH_HIDDEN = 300
_RIVALS = 600
_WIDE = 1024  # past this, one fold's eigenvectors cost more than the rest of the fit


def choose_zeta(space: Space, feedback: Feedback, terms: Terms, rough: Array, options: TwoDsmlOptions) -> float | None:
    """Return the ζ that ranks hidden partners best, or None if there are no pairs to hide."""
    rows, among = holdout.sample_around(feedback, space.length, space.workspace.seed)
    points = space.table[rows]
    dense = replace(options, sparsity=0.0)
    ranks: dict[float, list[Array]] = {}
    for shown, hidden in _folds(points, holdout.partner_folds(among, space.workspace.seed), terms):
        for zeta in (factor * weight(options, "zeta") for factor in ZETA_FACTORS):
            embedding = points @ solve_metric(shown, rough, replace(dense, zeta=zeta)).factor
            ranks.setdefault(zeta, []).append(holdout.log_ranks(embedding, hidden))
    return min(ranks, key=lambda zeta: np.concatenate(ranks[zeta]).mean(), default=None)


def choose_sigma(space: Space, feedback: Feedback, terms: Terms, options: TwoDsmlOptions) -> float:
    """Return the ridge nearest to the rule's that ranks hidden partners within two standard errors of the best."""
    terms = replace(terms, dissimilar=np.zeros_like(terms.dissimilar))  # without it, B is definite for every ridge
    sigmas = [_by_rule(_relative(terms, options), space.length), *SIGMAS]
    ranks = _hidden_ranks(space, feedback, terms, options, sigmas)
    if ranks.shape[1] < _FEWEST_HIDDEN:
        return sigmas[0]
    losses = ranks - ranks[ranks.mean(axis=1).argmin()]
    as_good = losses.mean(axis=1) <= 2 * losses.std(axis=1, ddof=1) / math.sqrt(losses.shape[1])
    return float(min(np.compress(as_good, sigmas), key=lambda sigma: abs(math.log(sigma / sigmas[0]))))


def _relative(terms: Terms, options: TwoDsmlOptions) -> Array:
    """Return B with no ridge, in the units of σ."""
    matrix = unridged(terms, None, options)
    return matrix / (matrix.diagonal().mean() or 1.0)


def _by_rule(matrix: Array, length: int) -> float:
    """Return the √n-th largest eigenvalue, as the ridge.

    So many axes are whitened, and the fainter ones, which are mostly noise, keep their proportions.
    A fixed share of the mean diagonal would instead drown every feature that has small units.
    """
    axes = min(math.isqrt(length), _MOST_AXES)
    return LEAST_SIGMA if axes > len(matrix) else max(float(np.linalg.eigvalsh(matrix)[-axes]), LEAST_SIGMA)


def _hidden_ranks(
    space: Space, feedback: Feedback, terms: Terms, options: TwoDsmlOptions, sigmas: list[float]
) -> Array:
    """Return log ranks, with a row for each σ and a column for each hidden pair."""
    seed = space.workspace.seed
    ranks = np.empty((len(sigmas), 0))
    if not feedback.has_similar:
        return ranks
    rows, among = holdout.sample_around(_cliques_as_labels(feedback), space.length, seed)
    rng = np.random.default_rng(seed)
    points = space.table[rows]
    points = points - points.mean(axis=0, dtype=np.float64)
    picked = nearness(CellIndex.exact(as_points(points)), holdout.query_first(among))[1][: len(among.similar)]
    for shown, hidden in _folds(points, holdout.partner_folds(among, seed, picked), terms):
        variances, axes = np.linalg.eigh(_relative(shown, options))  # all the ridges share these
        hidden = hidden[:_ENOUGH_HIDDEN]
        ranked = np.union1d(hidden, rng.permutation(len(points))[:_RIVALS])
        turned = points[ranked] @ axes
        hidden = np.searchsorted(ranked, hidden)
        scales = np.sqrt(np.add.outer(sigmas, np.maximum(variances, 0)))
        ranks = np.hstack([ranks, [holdout.log_ranks(turned / scale, hidden) for scale in scales]])
        if ranks.shape[1] >= _ENOUGH_HIDDEN or space.width > _WIDE:
            break
    return ranks


def _cliques_as_labels(feedback: Feedback) -> Feedback:
    """Give labels and all their pairs one form, so that both choose one ridge.

    A group of three or more that has all its pairs is hidden by items, since the other pairs would give one away.
    A class of two is hidden as its pair.
    """
    anchors = feedback.anchors
    groups = feedback.groups()
    labelled = feedback.labelled
    classes = feedback.classes
    of_pairs, of_labels = (groups[np.searchsorted(anchors, rows)] for rows in (feedback.similar[:, 0], labelled))
    sizes = np.bincount(groups)
    is_clique = (sizes > 2) & (np.bincount(of_pairs, minlength=len(sizes)) == sizes * (sizes - 1) // 2)
    is_clique[of_labels] = False
    in_clique = is_clique[groups]
    in_couple = np.bincount(classes)[classes] == 2
    left = ~is_clique[of_pairs]
    couples = labelled[in_couple][np.argsort(classes[in_couple])].reshape(-1, 2)
    return Feedback.of(
        np.append(labelled[~in_couple], anchors[in_clique]),
        np.append(classes[~in_couple], len(classes) + groups[in_clique]),
        np.vstack([feedback.similar[left], couples]),
        feedback.dissimilar,
        similar_weights=np.append(feedback.similar_weights[left], np.ones(len(couples))),
    )


def _folds(points: Array, folds: Iterable[holdout.Fold], terms: Terms) -> Iterator[tuple[Terms, Array]]:
    """Yield each fold's terms, and its hidden pairs."""
    for fold in folds:
        yield replace(terms, similar=similar_scatter(Workspace(Inline()), points, fold.shown)), fold.hidden
