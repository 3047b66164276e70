"""Equation 23: minimise tr(BM) − log det M + λ Σ_{i≠j} |M_ij|.

This is the graphical lasso (Friedman, Hastie and Tibshirani): each column of W = M⁻¹ in turn is the solution of a
lasso. On pixels M has a few dozen entries a column, so the lasso is solved among those and then checked against all.
"""

import numpy as np
import scipy

from lsml_dask.arrays import Array
from lsml_dask.compute.kernels import FLOAT, kernel, reads, writes

MAX_SWEEPS = 300
_MAX_PASSES = 500
_MIN_TRIED = 32
_NEARLY = 0.9


@kernel()
def _lasso(gram: Array, target: Array, beta: Array, penalty: float, tolerance: float) -> None:
    """Minimise ½βᵀGβ − targetᵀβ + λ‖β‖₁ in place, by coordinate descent.

    Each pass takes another order. In a fixed one it needs many times the passes where all features are correlated, as
    pixels are.
    """
    size = len(beta)
    state = 1  # of a linear congruential generator
    order = np.arange(size)
    slope = target.copy()
    diagonal = np.diag(gram)
    for i in range(size):
        for c in range(size):
            slope[c] -= beta[i] * gram[i, c]
    for _ in range(_MAX_PASSES):
        largest = 0.0
        for place in range(size):
            state = (state * 1664525 + 1013904223) & 0xFFFFFFFF
            other = place + (state * (size - place) >> 32)
            order[place], order[other] = order[other], order[place]
            i = order[place]
            pull = slope[i] + diagonal[i] * beta[i]
            step = (pull - min(max(pull, -penalty), penalty)) / diagonal[i] - beta[i]
            if step != 0:
                beta[i] += step
                largest = max(largest, abs(step) * diagonal[i])
                for c in range(size):
                    slope[c] -= step * gram[i, c]
        if largest < tolerance:
            break


@kernel((reads("float64", 2), writes("float64", 2), writes("float64", 2), FLOAT, FLOAT))
def _sweep(matrix: Array, inverse: Array, betas: Array, penalty: float, tolerance: float) -> float:
    """Solve for every column of `inverse`, from the last solutions. Returns the largest change."""
    size = len(matrix)
    largest = 0.0
    for j in range(size):
        beta = betas[j]
        fitted = inverse[j].copy()
        for turn in range(_MAX_PASSES):
            # An entry at 0 is right if its slope is within λ. Those that are farthest out, or nearly out, are tried.
            slopes = np.where(beta == 0, np.abs(matrix[j] - fitted), 0.0)
            slopes[j] = 0
            if turn and slopes.max() < penalty + tolerance:
                break
            tried = np.flatnonzero(slopes > _NEARLY * penalty)
            tried = tried[np.argsort(-slopes[tried])[: _MIN_TRIED + np.count_nonzero(beta)]]
            active = np.sort(np.concatenate((np.flatnonzero(beta), tried)))
            gram = np.empty((len(active), len(active)))
            for u in range(len(active)):
                for v in range(len(active)):
                    gram[u, v] = inverse[active[u], active[v]]
            solution = beta[active]
            _lasso(gram, matrix[j][active], solution, penalty, tolerance / 2)
            beta[active] = solution
            fitted[:] = 0
            for i in np.flatnonzero(beta):
                for c in range(size):
                    fitted[c] += beta[i] * inverse[i, c]
        for c in range(size):
            if c != j:
                largest = max(largest, abs(fitted[c] - inverse[j, c]))
                inverse[j, c] = inverse[c, j] = fitted[c]
    return largest


def _log_det(matrix: Array) -> float:
    """Return the log determinant, or minus infinity if the matrix is not positive definite."""
    lower, failed = scipy.linalg.lapack.dpotrf(matrix, lower=True)
    return -np.inf if failed else 2 * np.log(lower.diagonal()).sum()


def sparse_precision(matrix: Array, penalty: float) -> tuple[Array, bool]:
    """Return M, and whether the duality gap closed. If it did not, M is B⁻¹."""
    size = len(matrix)
    off_diagonal = matrix - np.diag(matrix.diagonal())
    goal = size * (1e-11 if size <= 128 else 1e-4)  # a large matrix pays dearly for more digits
    # The start is within λ of B and positive definite, and accurate sweeps keep it so.
    inverse = np.ascontiguousarray(matrix - off_diagonal * (penalty / max(np.abs(off_diagonal).max(), penalty)))
    betas = np.zeros((size, size))
    change = penalty
    for _ in range(MAX_SWEEPS):
        tolerance = max(min(change, penalty) / 100, penalty * 1e-12)
        change = _sweep(np.ascontiguousarray(matrix), inverse, betas, penalty, tolerance)
        precision = (np.eye(size) - betas) / (inverse.diagonal() - (inverse * betas).sum(axis=1))[:, None]
        precision = (precision + precision.T) / 2
        primal = np.vdot(matrix, precision) + penalty * (np.abs(precision).sum() - np.abs(precision.diagonal()).sum())
        if abs(primal - _log_det(precision) - _log_det(inverse) - size) < goal:
            return precision, True
    return np.linalg.inv(matrix), False
