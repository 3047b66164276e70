"""Methods that learn one map for the whole space. The linear ones keep their matrix M as `metric_`."""

from dataclasses import dataclass

from lsml_dask.estimators.base import MetricLearner, documented
from lsml_dask.methods.baselines.options import LmnnOptions
from lsml_dask.methods.rca.options import KernelRcaOptions, RcaOptions
from lsml_dask.methods.smooth2d.metric import resolve_grid
from lsml_dask.methods.smooth2d.options import LrmlOptions, MahalanobisOptions, SparseOptions, TwoDsmlOptions
from lsml_dask.neighbors.space import Grid


@documented
@dataclass(kw_only=True, eq=False, repr=False)
class TwoDSML(TwoDsmlOptions, MetricLearner):
    """Two-dimensional smooth metric learning (Chen, Tong, Liu and Cai, 2012).

    It prefers a metric that varies smoothly from each pixel to the next.

    Parameters
    ----------
    {parameters}
    image_shape : tuple of int
        (height, width) or (height, width, channels) of the images, which X holds in row-major order. One may be -1.

    Attributes
    ----------
    metric_ : ndarray of shape (n_features, n_features)
        M, where the squared distance is (a − b)ᵀ M (a − b).
    dissimilar_scale_ : float
        Below 1 if the dissimilar pairs had to be given less weight, to keep M positive definite.
    sigma_ : float
        The ridge that was used.
    zeta_ : float
        The weight of smoothness that was used.
    n_features_in_ : int
        The number of columns seen in `fit`.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> model = TwoDSML(image_shape=(8, 8)).fit(load_digits().data, similar=[[0, 10], [1, 11]])
    >>> model.metric_.shape, model.zeta_
    ((64, 64), 3.0)
    """

    _method = "2dsml"
    image_shape: Grid | None = None

    def _grid(self, width: int) -> Grid | None:
        return None if self.image_shape is None else resolve_grid(self.image_shape, width)


@documented
@dataclass(kw_only=True, eq=False, repr=False)
class Mahalanobis(MahalanobisOptions, MetricLearner):
    """The inverse of the covariance. It uses no feedback.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    metric_ : ndarray of shape (n_features, n_features)
        M, where the squared distance is (a − b)ᵀ M (a − b).
    dissimilar_scale_ : float
        Always 1.
    sigma_ : float
        The ridge that was used.
    n_features_in_ : int
        The number of columns seen in `fit`.

    Examples
    --------
    >>> wide = [[-10.0, 0.0], [10.0, 0.0], [0.0, -1.0], [0.0, 1.0]]
    >>> metric = Mahalanobis().fit(wide).metric_
    >>> round(float(metric[1, 1] / metric[0, 0]))
    100
    """

    _method = "mahalanobis"


@documented
@dataclass(kw_only=True, eq=False, repr=False)
class LRML(LrmlOptions, MetricLearner):
    """Laplacian-regularised metric learning: `TwoDSML` with ζ = 0, so it needs no grid.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    metric_ : ndarray of shape (n_features, n_features)
        M, where the squared distance is (a − b)ᵀ M (a − b).
    dissimilar_scale_ : float
        Below 1 if the dissimilar pairs had to be given less weight, to keep M positive definite.
    sigma_ : float
        The ridge that was used.
    n_features_in_ : int
        The number of columns seen in `fit`.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> LRML().fit(X, similar=[[0, 1], [50, 51]], dissimilar=[[50, 100]]).metric_.shape
    (4, 4)
    """

    _method = "lrml"


@documented
@dataclass(kw_only=True, eq=False, repr=False)
class SDML(SparseOptions, MetricLearner):
    """A sparse metric from the pairs alone.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    metric_ : ndarray of shape (n_features, n_features)
        M, where the squared distance is (a − b)ᵀ M (a − b).
    dissimilar_scale_ : float
        Below 1 if the dissimilar pairs had to be given less weight, to keep M positive definite.
    sigma_ : float
        The ridge that was used.
    n_features_in_ : int
        The number of columns seen in `fit`.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> bool((SDML(sparsity=0.5).fit(X, y).metric_ == 0).any())
    True
    """

    _method = "sdml"


@documented
@dataclass(kw_only=True, eq=False, repr=False)
class S3ML(SparseOptions, MetricLearner):
    """A sparse metric from the pairs, once they have been propagated over the neighbour graph.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    metric_ : ndarray of shape (n_features, n_features)
        M, where the squared distance is (a − b)ᵀ M (a − b).
    dissimilar_scale_ : float
        Below 1 if the dissimilar pairs had to be given less weight, to keep M positive definite.
    sigma_ : float
        The ridge that was used.
    n_features_in_ : int
        The number of columns seen in `fit`.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> S3ML().fit(X, similar=[[0, 1], [50, 51], [100, 101]]).metric_.shape
    (4, 4)
    """

    _method = "s3ml"


@documented
@dataclass(kw_only=True, eq=False, repr=False)
class RCA(RcaOptions, MetricLearner):
    """Relevant component analysis: whiten by the scatter within classes and connected groups of pairs.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    metric_ : ndarray of shape (n_features, n_features)
        M, where the squared distance is (a − b)ᵀ M (a − b).
    n_features_in_ : int
        The number of columns seen in `fit`.

    Examples
    --------
    >>> X = [[0.0, 0.0], [9.0, 0.0], [0.0, 1.0], [9.0, 1.0]]
    >>> metric = RCA().fit(X, similar=[[0, 1], [2, 3]]).metric_  # the first column tells nothing
    >>> round(float(metric[1, 1] / metric[0, 0]))
    21
    """

    _method = "rca"


@documented
@dataclass(kw_only=True, eq=False, repr=False)
class WeightedRCA(RcaOptions, MetricLearner):
    """RCA that then favours the directions in which the groups differ.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    metric_ : ndarray of shape (n_features, n_features)
        M, where the squared distance is (a − b)ᵀ M (a − b).
    n_features_in_ : int
        The number of columns seen in `fit`.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> WeightedRCA().fit(X, y).metric_.shape
    (4, 4)
    """

    _method = "weighted-rca"


@documented
@dataclass(kw_only=True, eq=False, repr=False)
class KernelRCA(KernelRcaOptions, MetricLearner):
    """Weighted RCA on Nyström features of an RBF kernel.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    n_features_in_ : int
        The number of columns seen in `fit`.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> KernelRCA(n_landmarks=20, n_components=5).fit(X, y).transform(X[:2]).shape[0]
    2
    """

    _method = "kernel-rca"


@documented
@dataclass(kw_only=True, eq=False, repr=False)
class LMNN(LmnnOptions, MetricLearner):
    """Large-margin nearest neighbour: an in-memory baseline, for up to 4,000 taught items.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    metric_ : ndarray of shape (n_features, n_features)
        M, where the squared distance is (a − b)ᵀ M (a − b).
    n_features_in_ : int
        The number of columns seen in `fit`.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> LMNN().fit(X, y).metric_.shape
    (4, 4)
    """

    _method = "lmnn"
