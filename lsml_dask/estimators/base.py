"""What the estimators share: checking input, and running a method of the registry on it."""

import inspect
import warnings
from dataclasses import dataclass, fields
from typing import Any, ClassVar, NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from lsml_dask.arrays import Array, Table, check_finite
from lsml_dask.compute import dask_arrays
from lsml_dask.compute.workspace import Workspace
from lsml_dask.errors import InputError
from lsml_dask.features.passes import moments, project
from lsml_dask.features.pca import recentring
from lsml_dask.feedback.feedback import Feedback
from lsml_dask.methods.chains import Learner
from lsml_dask.methods.method import Fit
from lsml_dask.methods.registry import METHODS
from lsml_dask.neighbors.space import Grid, Space

E = TypeVar("E", bound=BaseEstimator)

FLOATS = [np.float64, np.float32]


_RANDOM_STATE = "random_state : int or None, default=0\n    Seeds all sampling. None means 0."


def documented(estimator: type[E]) -> type[E]:
    """Put in place of `{parameters}` in the docstring those that are inherited, as their own classes describe them."""
    (options,) = (base for base in estimator.__bases__ if not issubclass(base, BaseEstimator))
    entries = [inspect.cleandoc(base.__doc__ or "") for base in reversed(options.__mro__[:-1])]
    text = inspect.cleandoc(estimator.__doc__ or "")
    estimator.__doc__ = text.replace("{parameters}", "\n".join([*entries, _RANDOM_STATE]))
    return estimator


class Prepared(NamedTuple):
    """Checked input, ready to fit."""

    learner: Learner
    space: Space
    feedback: Feedback


def feedback_of(
    length: int,
    y: ArrayLike | None,
    similar: ArrayLike | None,
    dissimilar: ArrayLike | None,
    triplets: ArrayLike | None = None,
) -> Feedback:
    """Check the feedback that an estimator's `fit` was given, and gather it."""
    labels = np.full(length, -1) if y is None else np.asarray(y)
    if labels.shape not in ((length,), (length, 1)):
        raise InputError(f"y has shape {labels.shape}, but X has {length} rows. Use -1 for a row with no label.")
    labels = labels.ravel()
    if labels.dtype.kind in "iufb":
        known = (labels != -1) & ~np.isnan(labels)
    else:
        known = ~np.isin(labels.astype(str), ["-1", "None", "nan"])
        labels = labels.astype(str)
    together = _rows(similar, length, "similar", 2)
    apart = _rows(dissimilar, length, "dissimilar", 2)
    return Feedback.of(np.flatnonzero(known), labels[known], together, apart, _rows(triplets, length, "triplets", 3))


def _rows(given: ArrayLike | None, length: int, name: str, ends: int) -> Array:
    rows = np.asarray([] if given is None else given)
    if not rows.size:
        return np.empty((0, ends), np.int32)
    if rows.ndim != 2 or rows.shape[1] != ends or rows.dtype.kind not in "iu":
        raise InputError(f"{name} must be row numbers of shape (m, {ends}), not {rows.dtype} of shape {rows.shape}.")
    if (outside := (rows < 0) | (rows >= length)).any():
        raise InputError(f"{name} names row {rows[outside][0]}, but X has rows 0 to {length - 1}.")
    return rows


def checked_array(estimator: BaseEstimator, X: Any, *, reset: bool) -> Any:
    """Check X, and return it as a NumPy array of floats, or as the dask array that it is."""
    if dask_arrays.is_dask(X):
        validate_data(estimator, np.zeros((1, *X.shape[1:])), reset=reset)
        return dask_arrays.by_rows(X)
    X = validate_data(estimator, X, reset=reset, dtype=FLOATS, ensure_all_finite=False)
    check_finite(X, "X")
    return X


@dataclass(kw_only=True, eq=False, repr=False)
class MetricLearner(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """A method of the registry as a transformer. A subclass names it, and inherits its options as parameters."""

    _method: ClassVar[str]
    random_state: int | None = 0

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike | None = None,
        *,
        similar: ArrayLike | None = None,
        dissimilar: ArrayLike | None = None,
    ) -> Self:
        """Learn from labels, pairs, both or neither.

        Parameters
        ----------
        X : array-like or dask array of shape (n_samples, n_features)
        y : array-like of shape (n_samples,), optional
            A label for each row, and -1 where there is none.
        similar, dissimilar : array-like of shape (n_pairs, 2), optional
            Pairs of row numbers.

        Returns
        -------
        self
        """
        learner, space, feedback = self._prepare(X, y, similar, dissimilar)
        return self._keep(learner.fit(space, feedback), same_axes=learner.method.is_local)

    def transform(self, X: ArrayLike) -> Array:
        """Place rows in the learned space. Each depends on itself alone.

        Parameters
        ----------
        X : array-like or dask array of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_features_out)
            For a dask array, a lazy dask array.
        """
        check_is_fitted(self)
        data = checked_array(self, X, reset=False)
        if dask_arrays.is_dask(data):
            return dask_arrays.map_rows(self._place, data, self._n_features_out)
        return self._place(data)

    def _place(self, block: Array) -> Array:
        return (self._fit.step.apply(self._centring.apply(block)) + self._origin).astype(block.dtype)

    def _grid(self, width: int) -> Grid | None:
        return None

    def _precision(self) -> DTypeLike:
        return np.float64

    def _prepare(self, X: Any, y: Any, similar: Any, dissimilar: Any, triplets: Any = None) -> Prepared:
        names = [field.name for field in fields(METHODS[self._method].options)]
        learner = Learner.of(self._method, {name: getattr(self, name) for name in names})
        X = checked_array(self, X, reset=True)
        feedback = feedback_of(X.shape[0], y, similar, dissimilar, triplets)
        grid = self._grid(X.shape[1])
        learner.check(X.shape[0], X.shape[1], feedback)
        table: Table
        workspace, table = dask_arrays.spill(X) if dask_arrays.is_dask(X) else (Workspace(), X)
        workspace.seed = self.random_state or 0
        self._centring = recentring(moments(workspace, table, full=False))
        # A local method refers to the rows, and needs a copy that the caller cannot change.
        if self._centring.mean.any() or table.dtype != self._precision() or learner.method.is_local:
            table = project(workspace, table, self._centring, self._precision())
        return Prepared(learner, Space(workspace, table, grid), feedback)

    def _keep(self, fit: Fit, *, same_axes: bool) -> Self:
        """Keep a fit. With `same_axes`, its outputs are moved inputs, and are given back about their origin."""
        for note in fit.notes:
            warnings.warn(note, stacklevel=3)
        self._fit = fit
        self._n_features_out = fit.step.width
        self._origin = self._centring.mean if same_axes else np.zeros(fit.step.width)
        for name, value in fit.attributes.items():
            setattr(self, name, value)
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_fit")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
