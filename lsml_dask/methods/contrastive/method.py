"""`contrastive` over a space: one task, which reads a bounded number of rows however many there are."""

import math

import numpy as np

from lsml_dask.arrays import Table, sample_rows
from lsml_dask.compute.tables import Mapped
from lsml_dask.features.pca import Moments, leading_axes
from lsml_dask.features.projection import Projection
from lsml_dask.feedback.feedback import Feedback, Kind
from lsml_dask.methods.contrastive.descent import BATCH, NEGATIVES, descend
from lsml_dask.methods.contrastive.examples import Examples, draw_examples, stand_ins
from lsml_dask.methods.contrastive.options import ContrastiveOptions
from lsml_dask.methods.method import Fit, Method
from lsml_dask.neighbors.nearest import as_points
from lsml_dask.neighbors.space import Space

_BACKGROUND = 4096  # random rows, which give the mean, the scale and the negatives
_MAX_WIDTH = 128  # wider rows are learned along this many principal axes, and keep the rest as it is


def fit_contrastive(space: Space, feedback: Feedback, options: ContrastiveOptions) -> Fit:
    step = space.workspace.call("contrastive", _learn, space.table, feedback, options, space.workspace.seed)
    return Fit(step, attributes={"map_": step.matrix})


def _learn(table: Table, feedback: Feedback, options: ContrastiveOptions, seed: int) -> Projection:
    length, width = table.shape
    rng = np.random.default_rng(seed)
    background = sample_rows(length, _BACKGROUND, seed)
    sample = table[background]
    spread = Moments.of(sample, full=False)
    pairs, triplets = draw_examples(feedback, options.n_steps * BATCH, rng)
    if not len(pairs) and not len(triplets):
        return Projection(spread.mean, np.eye(width)).normalized(sample)

    axes = leading_axes(sample - spread.mean, _MAX_WIDTH, seed) if width > _MAX_WIDTH else np.eye(width)
    standard = Projection(spread.mean, axes / np.float64(math.sqrt(spread.variance) or 1))
    lacking = triplets[:, 1] < 0
    rows = np.unique(np.concatenate([background, pairs.ravel(), triplets[triplets >= 0]]))
    points = as_points(Mapped(table, standard.apply, standard.width)[rows])
    background, pairs, triplets = (np.searchsorted(rows, items) for items in (background, pairs, triplets))
    if lacking.any():
        triplets[lacking, 1] = stand_ins(points, triplets[lacking], background, rng)
    negatives = rng.choice(background, (options.n_steps, NEGATIVES))
    matrix = descend(points, Examples(pairs, triplets), negatives, options.temperature, _stiffness(feedback, options))
    change = axes @ (matrix - np.eye(len(matrix))) @ axes.T
    return Projection(spread.mean, np.eye(width) + change).normalized(sample)


def _stiffness(feedback: Feedback, options: ContrastiveOptions) -> float:
    return min(max(60 / feedback.size, 0.02), 0.1) if options.stiffness is None else options.stiffness


CONTRASTIVE = Method(ContrastiveOptions, fit_contrastive, Projection, uses=~Kind(0))
