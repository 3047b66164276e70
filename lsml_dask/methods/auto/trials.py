"""Fit chains on a bounded sample with some feedback hidden, and measure what became of that feedback."""

import math
from collections.abc import Callable
from dataclasses import replace
from itertools import islice, product
from typing import NamedTuple

import numpy as np

from lsml_dask.arrays import Array, Table
from lsml_dask.compute.workspace import Inline, Workspace
from lsml_dask.evaluate import holdout
from lsml_dask.features.pca import leading_axes
from lsml_dask.feedback.feedback import Feedback
from lsml_dask.methods.chains import Learner, fit_chain
from lsml_dask.neighbors.index import CellIndex
from lsml_dask.neighbors.nearest import as_points
from lsml_dask.neighbors.space import Grid, Space

Measure = Callable[[Array, Array], Array]  # of an embedding and what was hidden

_MIN_LIST, _LIST_SHARE = 3, 0.75  # a query's near pairs are a list of results if they are this many, and this share
_DECOYS = 16
_MAX_WIDTH = 256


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
            near, picked = space.workspace.call("ranks", _nearness, space.cells.index, ends)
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

    def _trials(
        self, chains: list[list[Learner]], folds: list[holdout.Fold], measure: Measure, sign: int
    ) -> list[list[Trial]]:
        # A chain's folds share what is derived from the rows alone, so they are split only if there is no other work.
        batches = [folds] if len(chains) > 1 else [[fold] for fold in folds]
        jobs, shared = list(product(chains, batches)), (self._points, self._grid, measure, self._workspace.seed)
        results, trials = iter(self._workspace.run("trials", _try, jobs, *shared)), []
        for chain in chains:
            values, wins = np.concatenate(list(islice(results, len(batches))), axis=2).swapaxes(0, 1)
            trials.append([Trial(chain[:n], v, sign * (v - values[0]), wins[n] - 0.5) for n, v in enumerate(values)])
        return trials


def _nearness(index: CellIndex, pairs: Array) -> tuple[Array, Array]:
    """Which pairs of positions are near in the whole collection, and which of those look picked from results."""
    # A pair is near if one end ranks the other this high. In a small collection, that is a page of results.
    depth = min(max(len(index) // 10, min(len(index) // 4, 20), 1), 100)
    ends, slots = np.unique(pairs.ravel(), return_inverse=True)
    slots, found = slots.reshape(-1, 2), index.nearest(index.vectors[ends], depth + 1).rows

    def within(count: int) -> Array:
        listed = np.arange(len(ends))[:, None] << 32 | found[:, : count + 1]
        return np.logical_or(*np.isin(slots << 32 | pairs[:, ::-1], listed).T)

    near, query = within(depth), slots[:, 0]
    listed = np.bincount(query, near) >= np.maximum(_MIN_LIST, _LIST_SHARE * np.bincount(query))
    return near, (near & listed[query]) | within(depth // 10)


def _partner_scores(embedding: Array, hidden: Array) -> Array:
    """A row of `hidden` is a pair, and then its decoys."""
    distances = ((embedding[hidden[:, 1:]] - embedding[hidden[:, :1]]) ** 2).sum(axis=2)
    wins = (1 + np.sign(distances[:, 1:] - distances[:, :1])).mean(axis=1) / 2
    return np.stack([holdout.log_ranks(embedding, hidden[:, :2]), wins])


def _query_scores(embedding: Array, hidden: Array) -> Array:
    return np.stack([holdout.in_order(embedding, hidden)] * 2)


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
        results.append([measure(space.table[:], fold.hidden) for space in spaces])
    return np.concatenate(results, axis=2)


def _narrowed(space: Space) -> Space:
    """Wide rows as their first principal components and a random projection of the rest, which keeps distances."""
    if space.width <= _MAX_WIDTH:
        return space
    centred, half, seed = as_points(space.table[:] - space.table[:].mean(axis=0)), _MAX_WIDTH // 2, space.workspace.seed
    axes = leading_axes(centred, half, seed)
    sketch = np.random.default_rng(seed).standard_normal((space.width, half), np.float32) / math.sqrt(half)
    return Space(space.workspace, centred @ np.hstack([axes, sketch - axes @ (axes.T @ sketch)]))
