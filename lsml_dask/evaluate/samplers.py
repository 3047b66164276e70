"""Draw feedback from known classes, to try a method on."""

import numpy as np
from numpy.typing import ArrayLike

from lsml_dask.arrays import Array, groups
from lsml_dask.errors import InputError


def sample_labels(labels: ArrayLike, per_class: int | float, seed: int = 0) -> Array:
    """Keep the labels of a few random items of each class.

    Parameters
    ----------
    labels : array-like of shape (n_samples,)
    per_class : int or float
        How many to keep of each class; below 1, what share of it.
    seed : int, default=0

    Returns
    -------
    ndarray of shape (n_samples,)
        Class numbers, and -1 elsewhere: the `y` of an estimator's `fit`.

    Examples
    --------
    >>> sorted(sample_labels(["a", "a", "b", "b"], 1).tolist())
    [-1, -1, 0, 1]
    """
    rng = np.random.default_rng(seed)
    classes = np.unique(np.asarray(labels), return_inverse=True)[1]
    drawn = np.full(len(classes), -1)
    for number, members in groups(classes):
        count = round(per_class * len(members)) if per_class < 1 else int(per_class)
        drawn[rng.permutation(members)[:count]] = number
    return drawn


def sample_pairs(labels: ArrayLike, count: int, seed: int = 0, *, similar: bool = True) -> Array:
    """Draw distinct pairs of rows, uniformly among those within a class.

    Parameters
    ----------
    labels : array-like of shape (n_samples,)
    count : int
    seed : int, default=0
    similar : bool, default=True
        If False, draw among the pairs across classes.

    Returns
    -------
    ndarray of shape (count, 2)

    Examples
    --------
    >>> sample_pairs(["a", "b", "a"], 1).tolist()
    [[0, 2]]
    """
    classes = np.unique(np.asarray(labels), return_inverse=True)[1]
    order = np.argsort(classes, kind="stable")
    class_end = np.cumsum(np.bincount(classes))[classes[order]]
    position = np.arange(len(order))
    # In class order, an item's later partners are one run. Numbering all the runs numbers all the pairs.
    first, stop = (position + 1, class_end) if similar else (class_end, np.full(len(order), len(order)))
    ends = np.cumsum(stop - first)
    if count > ends[-1]:
        raise InputError(f"These labels allow only {ends[-1]:,} such pairs, not {count:,}.")
    numbers = np.random.default_rng(seed).choice(ends[-1], count, replace=False)
    earlier = np.searchsorted(ends, numbers, "right")
    later = stop[earlier] - (ends[earlier] - numbers)
    return order[np.column_stack([earlier, later])]
