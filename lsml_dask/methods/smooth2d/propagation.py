"""S³ML's graph, equation 10: pairs spread over the neighbour graph, W* = (1 − α)(I − αW̄)⁻¹(W^S + W^D)."""

from collections.abc import Callable

import numpy as np
import scipy

from lsml_dask.arrays import Array

ALPHA = 0.5
THRESHOLD = 0.01


def _pruned(matrix: "scipy.sparse.csr_array", floor: float) -> "scipy.sparse.csr_array":
    matrix.data[np.abs(matrix.data) < floor] = 0
    matrix.eliminate_zeros()
    return matrix


def propagate(
    pairs: Array, weights: Array, degree: Array, edges_at: Callable[[Array], Array], threshold: float = THRESHOLD
) -> tuple[Array, Array]:
    """The pairs of W*, symmetrised and thresholded, and their weights, which are negative for dissimilar pairs.

    The series Σ (αW̄)ᵗ is summed with small entries pruned, so it reaches only the surroundings of the pairs.
    `edges_at(rows)` returns the undirected edges of the neighbour graph that touch those rows.
    """
    shape = (len(degree),) * 2
    given = scipy.sparse.csr_array((weights, tuple(pairs.T)), shape=shape)
    total = term = (1 - ALPHA) * (given + given.T).tocsr()
    while term.nnz:
        a, b = edges_at(np.flatnonzero(np.diff(term.indptr))).T
        heads, tails = np.concatenate([a, b]), np.concatenate([b, a])
        walk = scipy.sparse.csr_array((ALPHA / degree[heads], (heads, tails)), shape=shape)
        term = _pruned(walk @ term, threshold / 10)
        total = total + term
    graph = _pruned(scipy.sparse.triu((total + total.T) / 2, 1, format="csr"), threshold).tocoo()
    return np.column_stack([graph.row, graph.col]), graph.data
