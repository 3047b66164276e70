"""The chance that an item is of the kind that it is likest, and not of a kind that nobody taught.

The items that are guessed as one class are ranked by their scores. If all of them belong to it, its labels, each left
out in turn, fall evenly among them. If the labels all rank high, the items below them are something else. So each class
has a cut between members and others, and every possible cut is weighed by how well it explains those ranks.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import expit, logit, softmax

from lsml_dask.arrays import Array

_CUTS = np.tile(np.linspace(-3, 5, 33), 2)  # in log odds of a rank
_STEEPNESS = np.repeat([1.4, 4], 33)  # each cut is tried once soft and once sharp
_CUT_SPREAD = 0.6  # of the classes' cuts around the archive's typical one
_STRAYS = 0.3  # the share of the labels that rank anywhere, whatever the cut
_VERY_TOP = 8
_KEPT_LEAD = 0.6
_EVEN_RANKS = (np.arange(1000) + 0.5) / 1000


def count_ahead(scores: Array, others: Array, is_reached: Array) -> Array:
    """Count the items that outscore each left-out label. `others` has a column of their scores for each.

    People often label a picture together with its nearest, and such labels vouch for each other and outscore every
    other member. So a label at the very top keeps only part of its lead over the items that the labels reach.
    """
    ahead = np.count_nonzero(others > scores, axis=0)
    usual = others.mean(axis=0) if len(others) else scores
    lowered = usual + _KEPT_LEAD * (scores - usual)
    nearly_ahead = np.count_nonzero(others[is_reached] > lowered, axis=0)
    return np.where(ahead < _VERY_TOP, np.maximum(ahead, nearly_ahead), ahead)


def weigh_cuts(ranks: Array, classes: Array, weights: Array, class_count: int) -> Array:
    """Return for each class the chance that it has no cut, and then that of each cut, given some labels' ranks.

    The classes share a typical cut, so each learns from the others. With more kinds taught, having none is likelier.
    """
    ranked, numbers = np.unique(classes, return_inverse=True)
    evidence = np.zeros((len(ranked), len(_CUTS) + 1))
    densities = _STRAYS + (1 - _STRAYS) * _above(ranks) / _above(_EVEN_RANKS).mean(axis=0)
    np.add.at(evidence, numbers, weights[:, None] * np.log(densities))
    likelihoods = softmax(evidence, axis=1)

    around = np.eye(len(_CUTS) + 1)  # by typical cut, the chance of each cut of a class
    around[1:, 1:] = np.exp(-(((_CUTS[:, None] - _CUTS) / _CUT_SPREAD) ** 2) / 2)
    around[1:, 1:] *= _STEEPNESS[:, None] == _STEEPNESS
    around /= around.sum(axis=1, keepdims=True)
    fits = likelihoods @ around.T

    has_cut = min(class_count**-0.7, 0.999)
    prior = np.append(1 - has_cut, np.full(len(_CUTS), has_cut / len(_CUTS)))
    typical = softmax(np.log(prior) + np.log(fits).sum(axis=0))
    cuts = np.tile((typical @ around).astype(np.float32), (class_count, 1))
    cuts[ranked] = likelihoods * ((typical / fits) @ around)
    return cuts


@dataclass(frozen=True)
class Membership:
    cuts: Array  # as `weigh_cuts` gives them
    keys: Array  # of the items that another is ranked among, sorted

    @classmethod
    def among(cls, scores: Array, cuts: Array) -> Self:
        return cls(cuts, np.sort(_keys(scores)))

    def chances(self, scores: Array) -> Array:
        """Return the chance that each item belongs to the class with its best score."""
        keys = _keys(scores)
        classes = keys.astype(int)
        first, stop = np.searchsorted(self.keys, [classes, classes + 1])
        below = (np.searchsorted(self.keys, keys) + np.searchsorted(self.keys, keys, "right")) / 2
        ranks = (below - first + 0.5) / (stop - first + 1)
        return np.einsum("ij,ij->i", _above(ranks), self.cuts[classes]).clip(0, 1)


def _above(ranks: Array) -> Array:
    """Return the chance of being a member at each rank: with no cut, and then with each."""
    return np.column_stack([np.ones(len(ranks)), expit(_STEEPNESS * (logit(ranks)[:, None] - _CUTS))])


def _keys(scores: Array) -> Array:
    """Return numbers that sort by the best class, which is their whole part, and then by its score."""
    return scores.argmax(axis=1) + 0.5 + np.arctan(scores.max(axis=1).astype(np.float64)) / 4
