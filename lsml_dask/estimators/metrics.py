"""Methods that learn one map for the whole space. The linear ones keep their matrix M as `metric_`."""

from dataclasses import dataclass

from lsml_dask.estimators.base import MetricLearner
from lsml_dask.methods.baselines.options import LmnnOptions
from lsml_dask.methods.rca.options import KernelRcaOptions, RcaOptions
from lsml_dask.methods.smooth2d.metric import resolve_grid
from lsml_dask.methods.smooth2d.options import LrmlOptions, MahalanobisOptions, SparseOptions, TwoDsmlOptions
from lsml_dask.neighbors.space import Grid


@dataclass(kw_only=True, eq=False, repr=False)
class TwoDSML(TwoDsmlOptions, MetricLearner):
    """Two-dimensional smooth metric learning (Chen, Tong, Liu and Cai, 2012).

    The rows of X are images, flattened in row-major order from `image_shape`: (height, width) or (height, width,
    channels), in which one size may be -1. A positive `sparsity` solves equation 23 rather than 22.

    After `fit`, `metric_` is M (d, d), `zeta_` is the smoothness weight that was used, and `dissimilar_scale_` is
    below 1 if the dissimilar pairs had to be given less weight to keep M positive definite.

    >>> import numpy as np
    >>> images = np.random.default_rng(0).random((20, 6))
    >>> TwoDSML(image_shape=(2, 3)).fit(images, similar=[[0, 1]]).metric_.shape
    (6, 6)
    """

    _method = "2dsml"
    image_shape: Grid | None = None

    def _grid(self, width: int) -> Grid | None:
        return None if self.image_shape is None else resolve_grid(self.image_shape, width)


@dataclass(kw_only=True, eq=False, repr=False)
class Mahalanobis(MahalanobisOptions, MetricLearner):
    """The inverse of the covariance. It uses no feedback."""

    _method = "mahalanobis"


@dataclass(kw_only=True, eq=False, repr=False)
class LRML(LrmlOptions, MetricLearner):
    """Laplacian-regularised metric learning: `TwoDSML` with ζ = 0, so it needs no grid."""

    _method = "lrml"


@dataclass(kw_only=True, eq=False, repr=False)
class SDML(SparseOptions, MetricLearner):
    """A sparse metric from the pairs alone."""

    _method = "sdml"


@dataclass(kw_only=True, eq=False, repr=False)
class S3ML(SparseOptions, MetricLearner):
    """A sparse metric from the pairs, once they have been propagated over the neighbour graph."""

    _method = "s3ml"


@dataclass(kw_only=True, eq=False, repr=False)
class RCA(RcaOptions, MetricLearner):
    """Relevant component analysis: whiten by the scatter within classes and connected groups of pairs."""

    _method = "rca"


@dataclass(kw_only=True, eq=False, repr=False)
class WeightedRCA(RcaOptions, MetricLearner):
    """RCA that then favours the directions in which the groups differ."""

    _method = "weighted-rca"


@dataclass(kw_only=True, eq=False, repr=False)
class KernelRCA(KernelRcaOptions, MetricLearner):
    """Weighted RCA on Nyström features of an RBF kernel."""

    _method = "kernel-rca"


@dataclass(kw_only=True, eq=False, repr=False)
class LMNN(LmnnOptions, MetricLearner):
    """Large-margin nearest neighbour: an in-memory baseline, for up to 4,000 taught items."""

    _method = "lmnn"
