"""Where LSML wants the anchors to end up."""

import numpy as np
import scipy

from lsml_dask.arrays import Array
from lsml_dask.feedback.feedback import Feedback
from lsml_dask.neighbors.cells import group_means

AVERAGING_ROUNDS = 10


def group_targets(points: Array, feedback: Feedback) -> Array:
    """The paper's: the mean of each class or connected group. `points` are the rows of `feedback.anchors`."""
    groups = feedback.groups()
    return group_means(points, groups, groups.max() + 1)[groups]


def averaged_targets(points: Array, feedback: Feedback) -> Array:
    """Class means for labelled anchors; for the rest, rounds of averaging with their partners, by weight.

    One wrong pair would merge two connected groups. Here it is outvoted.
    """
    anchors = feedback.anchors
    labelled = np.searchsorted(anchors, feedback.labelled)
    targets = points.copy()
    if len(labelled):
        targets[labelled] = group_means(points[labelled], feedback.classes, feedback.classes.max() + 1)[
            feedback.classes
        ]
    if len(feedback.similar):
        a, b = np.searchsorted(anchors, feedback.similar).T
        heads, tails = np.concatenate([a, b]), np.concatenate([b, a])
        free, itself = ~np.isin(heads, labelled), np.arange(len(anchors))
        heads, tails = np.concatenate([heads[free], itself]), np.concatenate([tails[free], itself])
        weights = np.append(np.tile(feedback.similar_weights, 2)[free], np.ones(len(anchors)))
        shares = (weights / np.bincount(heads, weights)[heads]).astype(points.dtype)
        averaging = scipy.sparse.csr_array((shares, (heads, tails)))
        for _ in range(AVERAGING_ROUNDS):
            targets = averaging @ targets
    return targets
