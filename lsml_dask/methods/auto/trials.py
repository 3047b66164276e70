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

_DECOYS = 16
_MAX_WIDTH = 256
_FEW_LABELS, _SHUFFLES = 500, 200


class Trial(NamedTuple):
    """Of one chain, with an entry for each hidden pair or query."""

    chain: list[Learner]
    values: Array  # log ranks, or shares in order
    gains: Array  # over Euclidean distance
    sense: Array  # the share of comparisons in order, less the half that chance gives


class Sample:
    def __init__(self, space: Space, feedback: Feedback) -> None:
        self._workspace, self._grid = space.workspace, space.grid
        rows, self._feedback = holdout.sample_around(feedback, space.length, space.workspace.seed)
        self._points, pairs = space.workspace.share(space.table[rows]), holdout.query_first(self._feedback)
        near = picked = np.zeros(0, bool)
        if len(pairs):
            ends = space.positions[rows[pairs]]
            near, picked = space.workspace.call("ranks", nearness, space.cells.index, ends)
        self.mostly_near = bool(len(pairs) and near.mean() >= 0.5)
        self._picked = picked[: len(self._feedback.similar)]

    def by_partners(self, chains: list[list[Learner]], least: int) -> list[list[Trial]]:
        """For each chain, a trial of each of its beginnings; none if fewer than `least` pairs can be hidden.

        A pair that was picked from a list of results is never hidden. Plain distance ranks it first, and so would
        beat any method.
        """
        feedback, rng = self._feedback, np.random.default_rng(self._workspace.seed)
        folds = list(holdout.partner_folds(feedback, self._workspace.seed, self._picked))
        if sum(len(fold.hidden) for fold in folds) < least:
            return []
        # Taught items draw together whatever they are told, so a hidden partner must also beat other taught items.
        taught = np.concatenate([feedback.labelled, feedback.similar[~self._picked].ravel()])
        folds = [replace(f, hidden=np.hstack([f.hidden, rng.choice(taught, (len(f.hidden), _DECOYS))])) for f in folds]
        return self._trials(chains, folds, _partner_scores, -1)

    def by_queries(self, chain: list[Learner], least: int) -> list[Trial]:
        """A trial of each beginning of the chain; none if fewer than `least` queries can be hidden."""
        folds = list(holdout.query_folds(self._feedback, self._workspace.seed))
        if sum(len(np.unique(fold.hidden[:, 0])) for fold in folds) < least:
            return []
        return self._trials([chain], folds, _query_scores, 1)[0]

    def has_mixed_scales(self) -> bool:
        """Whether some feature varies so little beside the others that the usual ridges would drown it."""
        variances = self._points[:].var(axis=0)
        return bool(variances.min() <= 0.01 * variances.mean())

    def few_labels_cohere(self) -> bool:
        """Whether classmates are nearer by plain distance than under every one of many shuffles of the labels.

        It hides nothing, and so can tell from far fewer labels than a trial can.
        """
        labelled, classes = self._feedback.labelled, self._feedback.classes
        if not 0 < len(labelled) <= _FEW_LABELS:
            return False
        points, rng = self._points[labelled], np.random.default_rng(self._workspace.seed)
        distances = squared_distances(points, points)
        ranks = np.array([np.searchsorted(np.sort(own), own) for own in distances])
        heads, tails = np.nonzero(classes[:, None] == classes)
        shuffles = (rng.permutation(len(classes)) for _ in range(_SHUFFLES))
        actual = ranks[heads, tails].sum()
        return all(actual < ranks[order[heads], order[tails]].sum() for order in shuffles)

    def _trials(
        self, chains: list[list[Learner]], folds: list[holdout.Fold], measure: Measure, sign: int
    ) -> list[list[Trial]]:
        # A task's folds share what is derived from the rows alone, so they are only halved if there is other work.
        batches = [folds[span] for span in spans(len(folds), math.ceil(len(folds) / 2) if len(chains) > 1 else 1)]
        jobs, shared = list(product(chains, batches)), (self._points, self._grid, measure, self._workspace.seed)
        results, trials = iter(self._workspace.run("trials", _try, jobs, *shared)), []
        for chain in chains:
            values, wins = np.concatenate(list(islice(results, len(batches))), axis=2).swapaxes(0, 1)
            trials.append([Trial(chain[:n], v, sign * (v - values[0]), wins[n] - 0.5) for n, v in enumerate(values)])
        return trials


def _partner_scores(embedding: Array, fold: holdout.Fold) -> Array:
    """A hidden row is a pair, and then its decoys.

    Items whose label was shown are no rivals. A good method puts those of the pair's own class ahead of the partner.
    """
    hidden = fold.hidden
    ranked = np.union1d(np.setdiff1d(np.arange(len(embedding)), fold.shown.labelled), hidden[:, :2])
    distances = ((embedding[hidden[:, 1:]] - embedding[hidden[:, :1]]) ** 2).sum(axis=2)
    wins = (1 + np.sign(distances[:, 1:] - distances[:, :1])).mean(axis=1) / 2
    return np.stack([holdout.log_ranks(embedding[ranked], np.searchsorted(ranked, hidden[:, :2])), wins])


def _query_scores(embedding: Array, fold: holdout.Fold) -> Array:
    return np.stack([holdout.in_order(embedding, fold.hidden)] * 2)


def _try(
    job: tuple[list[Learner], list[holdout.Fold]], points: Table, grid: Grid | None, measure: Measure, seed: int
) -> Array:
    """The measures before the chain and after each of its steps, with those of all the folds side by side."""
    (chain, folds), results = job, []
    whole = Space(Workspace(Inline(), seed=seed), points[:], grid)
    start = _narrowed(whole)
    for fold in folds:
        spaces = [start]
        for learner in chain:
            # Parting dissimilar pairs is slow, and a local method moves only their own ends.
            shown = fold.shown.with_dissimilar(slice(0)) if learner.method.is_local else fold.shown
            spaces.append(
                _narrowed(fit_chain(whole if learner.method.needs_grid else spaces[-1], shown, [learner]).spaces[-1])
            )
        results.append([measure(space.table[:], fold) for space in spaces])
    return np.concatenate(results, axis=2)


def _narrowed(space: Space) -> Space:
    """Wide rows as their first principal components and a random projection of the rest, which keeps distances."""
    if space.width <= _MAX_WIDTH:
        return space
    centred, half, seed = as_points(space.table[:] - space.table[:].mean(axis=0)), _MAX_WIDTH // 2, space.workspace.seed
    axes = leading_axes(centred, half, seed)
    sketch = np.random.default_rng(seed).standard_normal((space.width, half), np.float32) / math.sqrt(half)
    return Space(space.workspace, centred @ np.hstack([axes, sketch - axes @ (axes.T @ sketch)]))
