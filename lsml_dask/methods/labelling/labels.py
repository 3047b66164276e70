"""The labels that a classifier learns from."""

from typing import NamedTuple

import numpy as np

from lsml_dask.arrays import Array, stable_order


class Labels(NamedTuple):
    rows: Array  # sorted
    classes: Array  # numbered from 0, with none missing
    is_given: Array  # by a person, and not guessed by a model


def in_turns(classes: Array) -> Array:
    """Return an order of the labels that takes one of each class in turn, so that any first few are balanced."""
    shuffled = np.random.default_rng(0).permutation(len(classes))
    by_class = shuffled[stable_order(classes[shuffled])]
    turns = np.arange(len(classes)) - np.searchsorted(classes[by_class], classes[by_class])
    return by_class[np.lexsort((shuffled, turns))]
