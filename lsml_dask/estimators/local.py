"""Methods that move each item by a map of its own."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from sklearn.utils.validation import check_is_fitted

from lsml_dask.arrays import Array, check_finite
from lsml_dask.compute import dask_arrays
from lsml_dask.errors import InputError
from lsml_dask.estimators.base import MetricLearner, documented
from lsml_dask.feedback.feedback import Feedback
from lsml_dask.methods.baselines.options import LlmaOptions
from lsml_dask.methods.lsml.method import embed
from lsml_dask.methods.lsml.options import KernelLsmlOptions, LsmlOptions

Targets = ArrayLike | Mapping[int, ArrayLike]


class _Local(MetricLearner):
    def fit_transform(self, X: ArrayLike, y: ArrayLike | None = None, **feedback: Any) -> Array:
        """Fit, and return where the rows of `X` went.

        Parameters
        ----------
        X, y, **feedback
            As for `fit`.

        Returns
        -------
        ndarray of shape (n_samples, n_features_out)
            For a dask array, a dask array.
        """
        moved = self.fit(X, y, **feedback)._fit.outputs
        assert moved is not None
        dtype = np.float32 if getattr(X, "dtype", None) == np.float32 else np.float64
        outputs = dask_arrays.from_table(moved) if dask_arrays.is_dask(X) else moved[:]
        return (outputs + self._origin).astype(dtype, copy=False)

    def _precision(self) -> DTypeLike:
        return np.float32


class _Smooth(_Local):
    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike | None = None,
        *,
        similar: ArrayLike | None = None,
        dissimilar: ArrayLike | None = None,
        targets: Targets | None = None,
    ) -> Self:
        """Learn from labels, pairs, both or neither; or from positions given outright.

        Parameters
        ----------
        X : array-like or dask array of shape (n_samples, n_features)
        y : array-like of shape (n_samples,), optional
            A label for each row, and -1 where there is none.
        similar, dissimilar : array-like of shape (n_pairs, 2), optional
            Pairs of row numbers.
        targets : array-like of shape (n_samples, n_features_out) or dict, optional
            Where some rows should go, in any dimension: NaN for a row with no target, or `{row: position}`.

        Returns
        -------
        self
        """
        learner, space, feedback = self._prepare(X, y, similar, dissimilar)
        if targets is None:
            return self._keep(learner.fit(space, feedback), same_axes=True)
        if len(feedback.anchors):
            raise InputError("Give either targets, or labels and similar pairs: both would say where anchors go.")
        rows, positions = _given_targets(targets, space.length)
        learner.check(space.length, space.width, Feedback.of(rows, np.zeros_like(rows)))
        return self._keep(embed(space, rows, positions, feedback.dissimilar, learner.options), same_axes=False)


def _given_targets(targets: Targets, length: int) -> tuple[Array, Array]:
    if isinstance(targets, Mapping):
        rows = np.array(list(targets), int)
        positions = np.array([np.ravel(position) for position in targets.values()], float)
    else:
        positions = np.asarray(targets, float)
        if positions.shape[:1] != (length,) or positions.ndim > 2:
            raise InputError(f"targets has shape {positions.shape}, but X has {length} rows. Use NaN for no target.")
        rows = np.flatnonzero(~np.isnan(positions.reshape(length, -1)).all(axis=1))
        positions = positions.reshape(length, -1)[rows]
    if not len(rows) or rows.min() < 0 or rows.max() >= length:
        raise InputError(f"targets must place at least one row, and only rows from 0 to {length - 1}.")
    check_finite(positions, "targets", rows)
    return rows, positions


@documented
@dataclass(kw_only=True, eq=False, repr=False)
class LSML(LsmlOptions, _Smooth):
    """Locally smooth metric learning (Chang and Yeung, 2007). It is not metric-learn's `LSML`.

    Taught items move to their targets, and every other item follows by the affine map that best fits its nearest
    anchors and the neighbours that moved before it.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    n_frontiers_ : int
        The number of steps that the propagation took.
    n_features_in_ : int
        The number of columns seen in `fit`.

    Examples
    --------
    >>> X = [[0.0], [1.0], [10.0], [11.0]]
    >>> LSML(pull=1, smoothing=0).fit_transform(X, [0, 0, 1, 1]).ravel().tolist()
    [0.5, 0.5, 10.5, 10.5]
    """

    _method = "lsml"
    _affine_maps = None

    def affine_maps(self, rows: ArrayLike) -> tuple[Array, Array]:
        """Return the map of each chosen row: A_i x_i + b_i is its position before smoothing.

        Parameters
        ----------
        rows : array-like of shape (n_rows,)
            Row numbers of the X that was fitted.

        Returns
        -------
        A : ndarray of shape (n_rows, n_features_out, n_features)
        b : ndarray of shape (n_rows, n_features_out)
        """
        check_is_fitted(self)
        if self._affine_maps is None:
            raise InputError("No affine map was fitted: there were no labels, similar pairs or targets.")
        matrices, offsets = self._affine_maps(np.atleast_1d(np.asarray(rows)))
        return matrices, offsets - matrices @ self._centring.mean + self._origin

    def _precision(self) -> DTypeLike:
        return np.float64 if self.mode == "paper" else np.float32


@documented
@dataclass(kw_only=True, eq=False, repr=False)
class KernelLSML(KernelLsmlOptions, _Smooth):
    """LSML whose local maps are affine in the feature space of a kernel. A linear kernel gives plain `LSML`.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    n_frontiers_ : int
        The number of steps that the propagation took.
    n_features_in_ : int
        The number of columns seen in `fit`.

    Examples
    --------
    >>> X = [[0.0], [1.0], [10.0], [11.0]]
    >>> KernelLSML(pull=0.5, smoothing=0).fit_transform(X, similar=[[0, 1], [2, 3]]).ravel().tolist()
    [0.25, 0.75, 10.25, 10.75]
    """

    _method = "kernel-lsml"


@documented
@dataclass(kw_only=True, eq=False, repr=False)
class LLMA(LlmaOptions, _Local):
    """Locally linear metric adaptation (Chang and Yeung, 2004): an in-memory baseline, for up to 4,000 items.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    n_features_in_ : int
        The number of columns seen in `fit`.

    Examples
    --------
    >>> moved = LLMA().fit_transform([[0.0], [4.0], [10.0], [14.0]], similar=[[0, 1]]).ravel()
    >>> bool(abs(moved[1] - moved[0]) < 4)
    True
    """

    _method = "llma"
