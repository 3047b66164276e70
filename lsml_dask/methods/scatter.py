"""X L Xᵀ, a block of edges at a time. Sums over blocks are exact, so no n×n matrix is ever formed."""

from typing import NamedTuple

import numpy as np
import scipy

from lsml_dask.arrays import Array, spans

_PANEL = 256


def edge_scatter(points: Array, heads: Array, tails: Array, weights: Array) -> Array:
    """Return Σ w (x_h − x_t)(x_h − x_t)ᵀ over edges between rows of `points`, as Xᵀ(L X) in float64."""
    centred = points - points.mean(axis=0, dtype=np.float64)
    ends = np.concatenate([heads, tails])
    others = np.concatenate([tails, heads])
    both = np.tile(weights.astype(np.float64), 2)
    entries = np.concatenate([both, -both]), (np.tile(ends, 2), np.concatenate([ends, others]))
    return _symmetric_product(centred, scipy.sparse.csr_array(entries, shape=(len(points),) * 2) @ centred)


def _symmetric_product(left: Array, right: Array) -> Array:
    """Return leftᵀ right, which is known to be symmetric: only the panels on and above the diagonal are multiplied."""
    out = np.zeros((left.shape[1],) * 2)
    for panel in spans(len(out), _PANEL):
        out[panel, panel.start :] = left[:, panel].T @ right[:, panel.start :]
    return np.triu(out) + np.triu(out, 1).T


class ClassMoments(NamedTuple):
    """The moments of one block's classes. `class_scatter` finishes their sums over blocks."""

    second: Array  # Σ w xxᵀ
    classes: Array  # those that are present
    sums: Array  # Σ x of each


def class_moments(centred: Array, classes: Array, weights: Array) -> ClassMoments:
    present, local = np.unique(classes, return_inverse=True)
    scaled = centred * np.sqrt(weights)[:, None]
    membership = scipy.sparse.csr_array((np.ones(len(local)), (local, np.arange(len(local)))))
    return ClassMoments(scaled.T @ scaled, present, membership @ centred)


def class_scatter(second: Array, sums: Array, sizes: Array, weights: Array) -> Array:
    """Return Σ_c w_c·(scatter of class c). With w_c = n_c this is X L Xᵀ for all the pairs within each class."""
    scaled = sums * np.sqrt(weights / sizes)[:, None]
    return second - scaled.T @ scaled
