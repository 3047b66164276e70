"""Reorder the best results of some words by what a view considers similar, as far as that bears on the words."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from lsml_dask.arrays import Array
from lsml_dask.features.projection import unit_rows
from lsml_dask.neighbors.nearest import Neighbors
from lsml_dask.search.retrieving import Searchable

_TINY = 1e-9
_NEIGHBORS = 10
_LEADERS = 5
_LEADERS_WEIGHT = 1.5
# A space is not used up to the first value of each of these, and is used in full from the second.
_AGREEMENT = (0.4, 0.65)  # the part of their lead that the best items share with their neighbours
_RELEVANCE = (0.3, 0.6)  # how much of the scores the learned space explains, beside the one before learning


def reordered(scores: Array, pool: Array, learned: Searchable, before: Searchable) -> Array:
    """Order a pool of rows anew, given the model's score of every item.

    A view may have been taught a notion that these words are not about, and then scatters their best items. So it
    gives way to the space before learning, if that explains the scores much better.
    """
    leads = scores - scores.mean(dtype=np.float64)
    if not (leads[pool] > 0).any():
        return pool
    taught = _Pool.within(learned, pool)
    weighted = [(1.0, taught)]
    if before.space is not learned.space:
        untaught = _Pool.within(before, pool)
        relevance = taught.explained(leads) / max(untaught.explained(leads), _TINY)
        weight = float(np.interp(relevance, _RELEVANCE, (0, 1)))
        weighted = [(weight, taught), (1 - weight, untaught)]
    rises = sum(weight * placed.rises(leads) for weight, placed in weighted if weight)
    return pool[np.argsort(-(leads[pool] + rises), kind="stable")]


@dataclass(frozen=True)
class _Pool:
    """Some items in one space. Its methods take the lead of every item's score over the mean."""

    searchable: Searchable
    rows: Array
    points: Array

    @classmethod
    def within(cls, searchable: Searchable, rows: Array) -> Self:
        # By position, items that are alike lie in few chunks.
        return cls(searchable, rows, searchable.space.index.vectors[searchable.positions[rows]])

    def explained(self, leads: Array) -> float:
        """Return the share of the scores' variance that lying towards the best items explains."""
        pool_leads = leads[self.rows]
        return float(self._towards_the_best(pool_leads, pool_leads).var() / (pool_leads.var() or 1))

    def rises(self, leads: Array) -> Array:
        """Raise the items that lie among good items, and towards the very best.

        That counts only as far as the neighbours of items that score high do so too.
        """
        space = self.searchable.space
        near = space.index.nearest(self.points, _NEIGHBORS + 1)
        around = leads[Neighbors(space.rows[near.rows], near.distances).without(self.rows).rows]
        pool_leads = leads[self.rows]
        ahead = np.maximum(pool_leads, 0)
        trust = np.interp(ahead @ around.mean(axis=1) / (ahead @ ahead), _AGREEMENT, (0, 1))
        by_neighbors = trust * np.maximum(around, 0).mean(axis=1)
        return by_neighbors + trust * _LEADERS_WEIGHT * self._towards_the_best(pool_leads + by_neighbors, pool_leads)

    def _towards_the_best(self, merits: Array, pool_leads: Array) -> Array:
        """Regress the scores on each item's cosine to those of most merit, and return the fitted values, centred."""
        directions = unit_rows(self.points - self.points.mean(axis=0))
        closeness = directions @ directions[np.argsort(-merits, kind="stable")[:_LEADERS]].mean(axis=0)
        closeness -= closeness.mean()
        return closeness * max(closeness @ pool_leads, 0) / (closeness @ closeness or 1)
