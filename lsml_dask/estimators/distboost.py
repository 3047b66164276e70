"""DistBoost, which learns a distance function and no embedding."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from lsml_dask.arrays import Array
from lsml_dask.errors import check_limit
from lsml_dask.estimators.base import checked_array, documented, feedback_of
from lsml_dask.methods.baselines.distboost import MAX_ITEMS, fit_distboost
from lsml_dask.methods.baselines.options import DistBoostOptions
from lsml_dask.settings import checked_options


@documented
@dataclass(kw_only=True, eq=False, repr=False)
class DistBoost(DistBoostOptions, BaseEstimator):
    """Boosted Gaussian mixtures (Hertz, Bar-Hillel and Weinshall, 2004): a baseline, for up to 4,000 items.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    mean_ : ndarray of shape (n_features,)
        Subtracted from every row.
    scale_ : float
        What every row is then divided by.
    ensemble_ : list of (float, Mixture)
        Each mixture, after its weight.
    n_features_in_ : int
        The number of columns seen in `fit`.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> distances = DistBoost(n_components=3).fit(X, y).pairwise_distances(X[[0]], X[[1, 100]])
    >>> bool(distances[0, 0] < distances[0, 1])
    True
    """

    random_state: int | None = 0

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike | None = None,
        *,
        similar: ArrayLike | None = None,
        dissimilar: ArrayLike | None = None,
    ) -> Self:
        """Learn from labels, pairs or both.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,), optional
            A label for each row, and -1 where there is none.
        similar, dissimilar : array-like of shape (n_pairs, 2), optional
            Pairs of row numbers.

        Returns
        -------
        self
        """
        values = {field.name: getattr(self, field.name) for field in fields(DistBoostOptions)}
        options = checked_options(DistBoostOptions, values, "DistBoost")
        data = checked_array(self, X, reset=True)
        check_limit(data.shape[0], MAX_ITEMS, "items for DistBoost", "Use LSML, which scales.")
        points = np.asarray(data, np.float64)
        self.mean_ = points.mean(axis=0)
        self.scale_ = float(np.sqrt(points.var(axis=0).mean())) or 1.0
        feedback = feedback_of(len(points), y, similar, dissimilar)
        self.ensemble_ = fit_distboost(self._standard(points), feedback, options, self.random_state or 0)
        return self

    def pairwise_distances(self, X: ArrayLike, Y: ArrayLike | None = None) -> Array:
        """Return the learned distances, from 0 to 1.

        Parameters
        ----------
        X : array-like of shape (n_samples_X, n_features)
        Y : array-like of shape (n_samples_Y, n_features), optional
            By default X.

        Returns
        -------
        ndarray of shape (n_samples_X, n_samples_Y)
        """
        check_is_fitted(self)
        a, b = (self._standard(checked_array(self, rows, reset=False)) for rows in (X, X if Y is None else Y))
        votes = sum((weight * mixture.vote(a, b) for weight, mixture in self.ensemble_), np.zeros((len(a), len(b))))
        return (1 - votes / sum(weight for weight, _ in self.ensemble_)) / 2

    def _standard(self, points: ArrayLike) -> Array:
        return (np.asarray(points, np.float64) - self.mean_) / self.scale_
