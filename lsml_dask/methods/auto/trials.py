"""Fit chains on a bounded sample with some feedback hidden, and measure what became of that feedback."""

import math
from collections.abc import Callable
from dataclasses import replace
from itertools import islice, product
from typing import NamedTuple

import numpy as np

from lsml_dask.arrays import Array, Table, spans
from lsml_dask.compute.workspace import Inline, Workspace
from lsml_dask.evaluate import holdout
from lsml_dask.evaluate.picked import nearness
from lsml_dask.features.pca import leading_axes
from lsml_dask.features.projection import squared_distances
from lsml_dask.feedback.feedback import Feedback
from lsml_dask.methods.chains import Learner, fit_chain
from lsml_dask.neighbors.nearest import as_points
from lsml_dask.neighbors.space import Grid, Space

Measure = Callable[[Array, holdout.Fold], Array]  # of an embedding, for each thing that the fold hid

MIN_HIDDEN = 8  # pairs or queries. With fewer, there is no trial.

_DECOYS = 16
_MAX_WIDTH = 256
_FEW_LABELS = 500
_SHUFFLES = 200
_FIRST_RESULTS = 10
_MANY_MARKS = 50


class Trial(NamedTuple):
    """What one chain did, with an entry for each hidden pair or query."""

    chain: list[Learner]
    values: Array  # log ranks, or shares in order
    gains: Array  # over Euclidean distance
    sense: Array  # the share of comparisons in order, less the half that chance gives


class Sample:
    """Some of a space's items, mostly taught ones, with the feedback among them."""

    def __init__(self, space: Space, feedback: Feedback, listed_in: Space | None = None) -> None:
        """Draw the sample. `listed_in` is the space whose lists of results people judged, if that is another."""
        self._space = space
        self._workspace = space.workspace
        rows, self._feedback = holdout.sample_around(feedback, space.length, space.workspace.seed)
        self._rows = rows
        self.is_whole = len(rows) == space.length
        self._points = space.workspace.share(space.table[rows])
        pairs = holdout.query_first(self._feedback)
        near = picked = np.zeros(0, bool)
        if len(pairs):
            listed_in = listed_in or space
            ends = listed_in.positions[rows[pairs]]
            near, picked = space.workspace.call("ranks", nearness, listed_in.cells.index, ends)
        self.mostly_near = bool(len(pairs) and near.mean() >= 0.5)
        self._picked = picked[: len(self._feedback.similar)]

    def by_partners(self, chains: list[list[Learner]]) -> list[list[Trial]]:
        """Try each beginning of each chain by the ranks of hidden partners. With too few to hide, return no trials.

        A pair that was picked from a list of results is never hidden. Plain distance ranks it first, and so would
        beat any method.
        """
        feedback = self._feedback
        folds = list(holdout.partner_folds(feedback, self._workspace.seed, self._picked))
        if sum(len(fold.hidden) for fold in folds) < MIN_HIDDEN:
            return []
        # Taught items draw together whatever they are told, so a hidden partner must also beat other taught items.
        rng = np.random.default_rng(self._workspace.seed)
        taught = np.concatenate([feedback.labelled, feedback.similar[~self._picked].ravel()])
        with_decoys = [
            replace(fold, hidden=np.hstack([fold.hidden, rng.choice(taught, (len(fold.hidden), _DECOYS))]))
            for fold in folds
        ]
        return self._trials(chains, with_decoys, _partner_scores, sign=-1)

    def by_queries(self, chain: list[Learner]) -> list[Trial]:
        """Try each beginning of a chain by the order of hidden queries' marks. With too few, return no trials."""
        folds = list(holdout.query_folds(self._feedback, self._workspace.seed))
        if sum(len(np.unique(fold.hidden[:, 0])) for fold in folds) < MIN_HIDDEN:
            return []
        return self._trials([chain], folds, _query_scores, sign=1)[0]

    def has_mixed_scales(self) -> bool:
        """Tell whether some feature varies so little beside the others that the usual ridges would drown it."""
        variances = self._points[:].var(axis=0)
        return bool(variances.min() <= 0.01 * variances.mean())

    def first_results_are_wrong(self) -> bool:
        """Tell whether many of the queries' first results were marked, and most of those as dissimilar."""
        pairs = self._rows[holdout.query_first(self._feedback)]
        if not len(pairs):
            return False
        queries, which = np.unique(pairs[:, 0], return_inverse=True)
        first = self._space.nearest_rows(self._space.table[queries], _FIRST_RESULTS + 1).rows
        marked = np.flatnonzero((first[which] == pairs[:, 1:]).any(axis=1))
        return len(marked) >= _MANY_MARKS and bool(np.mean(marked >= len(self._feedback.similar)) > 0.5)

    def few_labels_cohere(self) -> bool:
        """Tell whether classmates are nearer by plain distance than under every one of many shuffles of the labels.

        It hides nothing, and so can tell from far fewer labels than a trial can.
        """
        labelled = self._feedback.labelled
        classes = self._feedback.classes
        if not 0 < len(labelled) <= _FEW_LABELS:
            return False
        points = self._points[labelled]
        ranks = np.array([np.searchsorted(np.sort(row), row) for row in squared_distances(points, points)])
        heads, tails = np.nonzero(classes[:, None] == classes)
        rng = np.random.default_rng(self._workspace.seed)
        shuffles = (rng.permutation(len(classes)) for _ in range(_SHUFFLES))
        actual = ranks[heads, tails].sum()
        return all(actual < ranks[order[heads], order[tails]].sum() for order in shuffles)

    def _trials(
        self, chains: list[list[Learner]], folds: list[holdout.Fold], measure: Measure, sign: int
    ) -> list[list[Trial]]:
        """Run the trials as tasks. `sign` is 1 if a higher measure is better, and otherwise -1."""
        # A task's folds share what is derived from the rows alone, so they are only halved if there is other work.
        batch_size = math.ceil(len(folds) / 2) if len(chains) > 1 else 1
        batches = [folds[span] for span in spans(len(folds), batch_size)]
        shared = self._points, self._space.grid, measure, self._workspace.seed
        results = iter(self._workspace.run("trials", _try, list(product(chains, batches)), *shared))
        trials = []
        for chain in chains:
            values, wins = np.concatenate(list(islice(results, len(batches))), axis=2).swapaxes(0, 1)
            gains = sign * (values - values[0])
            trials.append([Trial(chain[:n], values[n], gains[n], wins[n] - 0.5) for n in range(len(values))])
        return trials


def _partner_scores(embedding: Array, fold: holdout.Fold) -> Array:
    """Return each hidden partner's log rank, and the share of its decoys that it beats.

    A hidden row is a pair, and then its decoys. Items whose label was shown are no rivals, since a good method puts
    those of the pair's own class ahead of the partner.
    """
    hidden = fold.hidden
    ranked = np.union1d(np.setdiff1d(np.arange(len(embedding)), fold.shown.labelled), hidden[:, :2])
    distances = ((embedding[hidden[:, 1:]] - embedding[hidden[:, :1]]) ** 2).sum(axis=2)
    wins = (1 + np.sign(distances[:, 1:] - distances[:, :1])).mean(axis=1) / 2
    return np.stack([holdout.log_ranks(embedding[ranked], np.searchsorted(ranked, hidden[:, :2])), wins])


def _query_scores(embedding: Array, fold: holdout.Fold) -> Array:
    in_order = holdout.in_order(embedding, fold.hidden)
    return np.stack([in_order, in_order])


def _try(
    job: tuple[list[Learner], list[holdout.Fold]], points: Table, grid: Grid | None, measure: Measure, seed: int
) -> Array:
    """Measure before the chain and after each of its steps, with the results of all the folds side by side."""
    chain, folds = job
    whole = Space(Workspace(Inline(), seed=seed), points[:], grid)
    start = _narrowed(whole)
    results = []
    for fold in folds:
        spaces = [start]
        for learner in chain:
            # Parting dissimilar pairs is slow, and a local method moves only their own ends.
            shown = fold.shown.with_dissimilar(slice(0)) if learner.method.is_local else fold.shown
            inputs = whole if learner.method.needs_grid else spaces[-1]
            spaces.append(_narrowed(fit_chain(inputs, shown, [learner]).spaces[-1]))
        results.append([measure(space.table[:], fold) for space in spaces])
    return np.concatenate(results, axis=2)


def _narrowed(space: Space) -> Space:
    """Replace wide rows by their first principal components and a random projection of the rest, to keep distances."""
    if space.width <= _MAX_WIDTH:
        return space
    half = _MAX_WIDTH // 2
    seed = space.workspace.seed
    centred = as_points(space.table[:] - space.table[:].mean(axis=0))
    axes = leading_axes(centred, half, seed)
    sketch = np.random.default_rng(seed).standard_normal((space.width, half), np.float32) / math.sqrt(half)
    return Space(space.workspace, centred @ np.hstack([axes, sketch - axes @ (axes.T @ sketch)]))
