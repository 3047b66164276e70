"""Where LSML wants the anchors to end up."""

import numpy as np
import scipy

from lsml_dask.arrays import Array
from lsml_dask.feedback.feedback import Feedback
from lsml_dask.neighbors.cells import group_means

AVERAGING_ROUNDS = 10


def group_targets(points: Array, feedback: Feedback) -> Array:
    """Return the paper's targets, the means of the classes and connected groups. `points` are the anchors' rows."""
    groups = feedback.groups()
    return group_means(points, groups, groups.max() + 1)[groups]


def averaged_targets(points: Array, feedback: Feedback) -> Array:
    """Send labelled anchors to their class's mean, and average the others with their partners, in rounds.

    One wrong pair would merge two connected groups. Here it is outvoted.
    """
    anchors = feedback.anchors
    labelled = np.searchsorted(anchors, feedback.labelled)
    targets = points.copy()
    if len(labelled):
        means = group_means(points[labelled], feedback.classes, feedback.classes.max() + 1)
        targets[labelled] = means[feedback.classes]
    if len(feedback.similar):
        a, b = np.searchsorted(anchors, feedback.similar).T
        heads, tails = np.concatenate([a, b]), np.concatenate([b, a])
        free = ~np.isin(heads, labelled)
        itself = np.arange(len(anchors))
        heads, tails = np.concatenate([heads[free], itself]), np.concatenate([tails[free], itself])
        weights = np.append(np.tile(feedback.similar_weights, 2)[free], np.ones(len(anchors)))
        shares = (weights / np.bincount(heads, weights)[heads]).astype(points.dtype)
        averaging = scipy.sparse.csr_array((shares, (heads, tails)))
        for _ in range(AVERAGING_ROUNDS):
            targets = averaging @ targets
    return targets
