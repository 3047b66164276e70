"""The estimator that also takes triplets."""

from dataclasses import dataclass
from typing import Self

from numpy.typing import ArrayLike

from lsml_dask.estimators.base import MetricLearner, documented
from lsml_dask.methods.contrastive.options import ContrastiveOptions


@documented
@dataclass(kw_only=True, eq=False, repr=False)
class Contrastive(ContrastiveOptions, MetricLearner):
    """A linear map to unit length, learned from similar and dissimilar pairs, triplets and labels.

    It reads only the taught rows and a sample of the others, so its cost does not grow with X. It does well ahead of
    `LSML`.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    map_ : ndarray of shape (n_features, n_features)
        W. A row is centred, multiplied by it, and scaled to unit length.
    n_features_in_ : int
        The number of columns seen in `fit`.

    Examples
    --------
    >>> X = [[-3.0, -1.0], [3.0, -1.0], [-3.0, 1.0], [3.0, 1.0]]
    >>> a, b, c, _ = Contrastive().fit_transform(X, similar=[[0, 1], [2, 3]], dissimilar=[[0, 2], [1, 3]])
    >>> bool(a @ b > a @ c)  # though the third row was the nearer
    True
    """

    _method = "contrastive"

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike | None = None,
        *,
        similar: ArrayLike | None = None,
        dissimilar: ArrayLike | None = None,
        triplets: ArrayLike | None = None,
    ) -> Self:
        """Learn from any mix of labels, pairs and triplets.

        Parameters
        ----------
        X, y, similar, dissimilar
            As for every estimator here: see `LSML.fit`.
        triplets : array-like of shape (n_triplets, 3), optional
            Row numbers of a query, an item that should be closer to it, and one that should be farther.

        Returns
        -------
        self
        """
        learner, space, feedback = self._prepare(X, y, similar, dissimilar, triplets)
        return self._keep(learner.fit(space, feedback), same_axes=False)
