"""Equation 23: minimise tr(BM) − log det M + λ Σ_{i≠j} |M_ij|.

This is the graphical lasso (Friedman, Hastie and Tibshirani): each column of W = M⁻¹ in turn is the solution of a
lasso. On pixels M has a few dozen entries a column, so the lasso is solved among those and then checked against all.
"""

import numpy as np
import scipy

from lsml_dask.arrays import Array
from lsml_dask.compute.kernels import FLOAT, kernel, reads, writes

MAX_SWEEPS = 300


@kernel()
def _descend(gram: Array, target: Array, beta: Array, fitted: Array, penalty: float, skip: int) -> float:
    """One pass of coordinate descent on ½βᵀGβ − targetᵀβ + λ‖β‖₁, keeping fitted = Gβ. Returns the largest change."""
    largest = 0.0
    for i in range(len(beta)):
        pull = target[i] - fitted[i] + gram[i, i] * beta[i]
        step = np.sign(pull) * max(abs(pull) - penalty, 0.0) / gram[i, i] - beta[i]
        if step != 0 and i != skip:
            beta[i] += step
            largest = max(largest, abs(step) * gram[i, i])
            for c in range(len(beta)):
                fitted[c] += step * gram[i, c]
    return largest


@kernel((reads("float64", 2), writes("float64", 2), writes("float64", 2), FLOAT, FLOAT))
def _sweep(matrix: Array, inverse: Array, betas: Array, penalty: float, tolerance: float) -> float:
    """Solve for every column of `inverse`, from the last solutions. Returns the largest change."""
    size, largest = len(matrix), 0.0
    for j in range(size):
        beta, fitted = betas[j], np.zeros(size)
        for _ in range(100):
            active = np.flatnonzero(beta)
            gram, own = np.empty((len(active), len(active))), beta[active]
            for u in range(len(active)):
                for v in range(len(active)):
                    gram[u, v] = inverse[active[u], active[v]]
            target, own_fit = matrix[j][active], (gram * own).sum(axis=1)
            for _ in range(200):
                if _descend(gram, target, own, own_fit, penalty, -1) < tolerance / 2:
                    break
            beta[active], fitted[:] = own, 0
            for u in range(len(active)):
                for c in range(size):
                    fitted[c] += own[u] * inverse[active[u], c]
            if _descend(inverse, matrix[j], beta, fitted, penalty, j) < tolerance:
                break
        for c in range(size):
            if c != j:
                largest = max(largest, abs(fitted[c] - inverse[j, c]))
                inverse[j, c] = inverse[c, j] = fitted[c]
    return largest


def _log_det(matrix: Array) -> float:
    """Minus infinity if the matrix is not positive definite."""
    lower, failed = scipy.linalg.lapack.dpotrf(matrix, lower=True)
    return -np.inf if failed else 2 * np.log(lower.diagonal()).sum()


def sparse_precision(matrix: Array, penalty: float) -> tuple[Array, bool]:
    """M, and whether the duality gap closed. If it did not, M is B⁻¹."""
    size, off_diagonal = len(matrix), matrix - np.diag(matrix.diagonal())
    goal = size * (1e-11 if size <= 128 else 1e-4)  # a large matrix pays dearly for more digits
    # The start is within λ of B and positive definite, and accurate sweeps keep it so.
    inverse = np.ascontiguousarray(matrix - off_diagonal * (penalty / max(np.abs(off_diagonal).max(), penalty)))
    betas, change = np.zeros((size, size)), penalty
    for _ in range(MAX_SWEEPS):
        tolerance = max(min(change, penalty) / 100, penalty * 1e-12)
        change = _sweep(np.ascontiguousarray(matrix), inverse, betas, penalty, tolerance)
        precision = (np.eye(size) - betas) / (inverse.diagonal() - (inverse * betas).sum(axis=1))[:, None]
        precision = (precision + precision.T) / 2
        primal = np.vdot(matrix, precision) + penalty * (np.abs(precision).sum() - np.abs(precision.diagonal()).sum())
        if abs(primal - _log_det(precision) - _log_det(inverse) - size) < goal:
            return precision, True
    return np.linalg.inv(matrix), False
