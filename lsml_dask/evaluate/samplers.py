"""Draw feedback from known classes, to try a method on."""

import numpy as np
from numpy.typing import ArrayLike

from lsml_dask.arrays import Array, groups
from lsml_dask.errors import InputError


def sample_labels(labels: ArrayLike, per_class: int | float, seed: int = 0) -> Array:
    """Class numbers for `per_class` random items of each class (a share of it, if below 1), and -1 elsewhere."""
    rng, classes = np.random.default_rng(seed), np.unique(np.asarray(labels), return_inverse=True)[1]
    drawn = np.full(len(classes), -1)
    for number, members in groups(classes):
        count = round(per_class * len(members)) if per_class < 1 else int(per_class)
        drawn[rng.permutation(members)[:count]] = number
    return drawn


def sample_pairs(labels: ArrayLike, count: int, seed: int = 0, *, similar: bool = True) -> Array:
    """`count` distinct pairs of rows, uniform among those within a class, or with `similar=False` across classes."""
    classes = np.unique(np.asarray(labels), return_inverse=True)[1]
    order = np.argsort(classes, kind="stable")
    class_end, position = np.cumsum(np.bincount(classes))[classes[order]], np.arange(len(order))
    # In class order, an item's later partners are one run. Numbering all the runs numbers all the pairs.
    first, stop = (position + 1, class_end) if similar else (class_end, np.full(len(order), len(order)))
    ends = np.cumsum(stop - first)
    if count > ends[-1]:
        raise InputError(f"These labels allow only {ends[-1]:,} such pairs, not {count:,}.")
    numbers = np.random.default_rng(seed).choice(ends[-1], count, replace=False)
    a = np.searchsorted(ends, numbers, "right")
    return order[np.column_stack([a, stop[a] - (ends[a] - numbers)])]
