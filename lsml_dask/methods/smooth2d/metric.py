"""2DSML and its family: assemble B = M₀⁻¹ + γ·X L Xᵀ + ζ·ΔᵀΔ + σ·I from accumulated terms, and factor M."""

import math
from dataclasses import dataclass

import numpy as np
import scipy

from lsml_dask.arrays import Array
from lsml_dask.errors import InputError
from lsml_dask.methods.smooth2d.options import LEAST_SIGMA, TwoDsmlOptions
from lsml_dask.methods.smooth2d.sparse import sparse_precision
from lsml_dask.neighbors.space import Grid

GRAPH_NEIGHBORS = 6

_DEFAULT_WEIGHTS = {
    "default": {"gamma": 0.2, "gamma_s": 50.0, "gamma_d": 2.5, "zeta": 3.0, "sigma": LEAST_SIGMA},
    "paper": {"gamma": 1.0, "gamma_s": 1.0, "gamma_d": 0.1, "zeta": 1.0, "sigma": LEAST_SIGMA},
}
_MARGIN = 1.25  # B must stay definite with this much more of the dissimilar term, or M has a direction that explodes


@dataclass(frozen=True)
class Terms:
    """The covariance, and X L Xᵀ for three graphs with positive edges. An empty graph gives zeros."""

    covariance: Array
    neighbors: Array
    similar: Array
    dissimilar: Array


@dataclass(frozen=True)
class Metric:
    factor: Array  # U, with M = UUᵀ
    sparse: Array | None  # M itself where the ℓ₁ term gave it exact zeros
    dissimilar_scale: float  # below 1 if that term had to be scaled back
    converged: bool = True


def weight(options: TwoDsmlOptions, name: str) -> float:
    """Return the weight that was given under this name, or else the mode's default."""
    given = getattr(options, name)
    return given if isinstance(given, int | float) else _DEFAULT_WEIGHTS[options.mode][name]


def resolve_grid(shape: Grid, width: int) -> Grid:
    """Fill in a -1, and check the grid against the number of features."""
    known = math.prod(size for size in shape if size != -1)
    grid = tuple(width // max(known, 1) if size == -1 else size for size in shape)
    if len(grid) not in (2, 3) or list(shape).count(-1) > 1 or min(grid) < 1 or math.prod(grid) != width:
        raise InputError(f"image_shape={tuple(shape)} is not (height, width[, channels]) of {width} features.")
    return grid


def roughness(grid: Grid) -> Array:
    """Return ΔᵀΔ for equation 20, with pixels in row-major order and each channel by itself."""

    def second_difference(n: int) -> "scipy.sparse.sparray":
        steps = scipy.sparse.eye_array(n, format="csr")
        steps = steps[1:] - steps[:-1]
        return -math.sqrt(n) * (steps.T @ steps)  # equation 17, over √n

    height, width, *channels = grid
    laplacian = scipy.sparse.kronsum(second_difference(width), second_difference(height))
    return scipy.sparse.kron(laplacian.T @ laplacian, scipy.sparse.eye_array(math.prod(channels))).toarray()


def _unit(matrix: Array) -> Array:
    trace = matrix.trace()
    return matrix / trace if trace > 0 else matrix


def unridged(terms: Terms, rough: Array | None, options: TwoDsmlOptions, dissimilar_scale: float = 1.0) -> Array:
    """Return B less σ·I. The default mode gives each term unit trace, so that weights mean the same for any data."""
    scaled = _unit if options.mode == "default" else np.asarray
    graph = scaled(terms.neighbors) + weight(options, "gamma_s") * scaled(terms.similar)
    graph -= dissimilar_scale * weight(options, "gamma_d") * scaled(terms.dissimilar)
    prior = terms.covariance if options.prior == "covariance" else np.eye(len(graph))
    matrix = scaled(scaled(prior) + weight(options, "gamma") * graph)
    return matrix if rough is None else matrix + weight(options, "zeta") * scaled(rough)


def assemble(terms: Terms, rough: Array | None, options: TwoDsmlOptions, dissimilar_scale: float) -> Array:
    matrix = unridged(terms, rough, options, dissimilar_scale)
    return matrix + weight(options, "sigma") * (matrix.diagonal().mean() or 1.0) * np.eye(len(matrix))


def _cholesky(matrix: Array) -> Array | None:
    try:
        return np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        return None


def solve_metric(terms: Terms, rough: Array | None, options: TwoDsmlOptions) -> Metric:
    """Solve equation 22, or 23 if `options.sparsity` is positive."""
    scale = 1.0
    while terms.dissimilar.any() and scale and _cholesky(assemble(terms, rough, options, _MARGIN * scale)) is None:
        scale = scale / 2 if scale > 1e-9 else 0.0
    matrix = assemble(terms, rough, options, scale)
    if (lower := _cholesky(matrix)) is None:
        sigma = weight(options, "sigma")
        raise InputError(f"sigma={sigma:g} is too small to make the metric positive definite. Raise it.")
    if not options.sparsity:
        return Metric(scipy.linalg.solve_triangular(lower, np.eye(len(lower)), lower=True).T, None, scale)
    precision, converged = sparse_precision(matrix, options.sparsity * matrix.diagonal().mean())
    return Metric(np.linalg.cholesky(precision), precision, scale, converged)
