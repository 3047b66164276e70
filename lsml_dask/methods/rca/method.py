"""RCA over a space: accumulate the scatter within groups once, then factor d×d matrices."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lsml_dask.arrays import Array, Table, block_rows, sample_rows
from lsml_dask.compute.tables import Mapped
from lsml_dask.compute.workspace import Inline, Workspace
from lsml_dask.features.passes import moments
from lsml_dask.features.pca import Moments
from lsml_dask.features.projection import Projection
from lsml_dask.feedback.feedback import Feedback, Kind
from lsml_dask.methods.accumulation import similar_scatter, within_scatter
from lsml_dask.methods.method import Fit, Method
from lsml_dask.methods.rca.kernel import KernelMap
from lsml_dask.methods.rca.options import KernelRcaOptions, RcaOptions
from lsml_dask.methods.rca.whitening import nystrom_basis, weighted_whitening, whitening
from lsml_dask.neighbors.cells import kmeans
from lsml_dask.neighbors.space import Space

_KERNEL_SAMPLE = 20_000
_REACH = 2  # times the data's radius. At the default bandwidth, a similarity has fallen to 0.02 there.


class _Nystrom(NamedTuple):
    similarities: KernelMap  # to the landmarks, centred
    basis: Array  # turns those into features
    covariance: Array  # of the features
    variance: float  # of the inputs, in all


def fit_rca(space: Space, feedback: Feedback, options: RcaOptions) -> Fit:
    within = within_scatter(space.workspace, space.table, feedback.anchors, feedback.groups(), as_pairs=False)
    return Fit.linear(moments(space.workspace, space.table, full=False).mean, whitening(within, options.shrinkage))


def fit_weighted_rca(space: Space, feedback: Feedback, options: RcaOptions) -> Fit:
    spread = moments(space.workspace, space.table)
    within = similar_scatter(space.workspace, space.table, feedback)
    return Fit.linear(spread.mean, weighted_whitening(within, spread.covariance, options.shrinkage, space.width))


def fit_kernel_rca(space: Space, feedback: Feedback, options: KernelRcaOptions) -> Fit:
    workspace = space.workspace
    key = "nystrom", options.n_landmarks, options.bandwidth
    if key not in space.memo:
        space.memo[key] = workspace.call("landmarks", _nystrom, space.table, options, workspace.seed)
    similarities, basis, covariance, variance = space.memo[key]
    within = similar_scatter(workspace, Mapped(space.table, similarities.apply, len(basis)), feedback)
    axes = weighted_whitening(basis.T @ within @ basis, covariance, options.shrinkage, options.n_components)
    projection = replace(similarities.projection, matrix=basis @ axes)
    stretch = math.sqrt(np.trace(axes.T @ covariance @ axes) / variance)
    return Fit(replace(similarities, projection=projection, reach=_REACH * math.sqrt(variance), stretch=stretch))


def _nystrom(table: Table, options: KernelRcaOptions, seed: int) -> _Nystrom:
    """Choose landmarks on a sample of the rows, and derive the kernel's features from them."""
    length, width = table.shape
    sample = table[sample_rows(length, min(_KERNEL_SAMPLE, 16 * block_rows(width)), seed)]
    landmarks = kmeans(sample, max(1, min(options.n_landmarks, length // 2)), seed).astype(np.float64)
    variance = Moments.of(sample, full=False).variance or 1
    gamma = 1 / (options.bandwidth * variance)
    similarities = KernelMap(landmarks, gamma, Projection(np.zeros(len(landmarks))))
    spread = moments(Workspace(Inline()), Mapped(sample, similarities.apply, len(landmarks)))
    basis = nystrom_basis(landmarks, gamma)
    return _Nystrom(
        replace(similarities, projection=Projection(spread.mean)), basis, basis.T @ spread.covariance @ basis, variance
    )


RCA = Method(RcaOptions, fit_rca, Projection)
WEIGHTED_RCA = Method(RcaOptions, fit_weighted_rca, Projection, uses=Kind.SIMILAR | Kind.WEIGHTS)
KERNEL_RCA = Method(KernelRcaOptions, fit_kernel_rca, KernelMap, uses=Kind.SIMILAR | Kind.WEIGHTS)
