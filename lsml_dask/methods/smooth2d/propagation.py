"""S³ML's graph, equation 10: pairs spread over the neighbour graph, W* = (1 − α)(I − αW̄)⁻¹(W^S + W^D).

Each column of W* follows from the same column of the given pairs, so tasks share them out.
"""

from typing import NamedTuple

import numpy as np
import scipy

from lsml_dask.arrays import Array
from lsml_dask.neighbors.adjacency import Adjacency
from lsml_dask.neighbors.edges import compact

ALPHA = 0.5
THRESHOLD = 0.01


class Entries(NamedTuple):
    """Entries of a sparse matrix over positions. Those at one place add up."""

    rows: Array
    columns: Array
    weights: Array

    def where(self, chosen: Array | slice) -> "Entries":
        return Entries(*(values[chosen] for values in self))

    def summed(self) -> "Entries":
        """Add up the entries at each place, and sort them by column."""
        codes, places = np.unique(self.columns.astype(np.int64) << 32 | self.rows, return_inverse=True)
        return Entries(codes & 0xFFFFFFFF, codes >> 32, np.bincount(places, self.weights, len(codes)))


def given_entries(pairs: Array, weights: Array) -> Entries:
    """Return W^S + W^D. `weights` are negative for dissimilar pairs."""
    rows, columns = np.concatenate([pairs, pairs[:, ::-1]]).T
    return Entries(rows, columns, np.tile(weights, 2)).summed()


def propagate(given: Entries, adjacency: Adjacency, threshold: float = THRESHOLD) -> Entries:
    """Return the given columns of W*. Small entries of the series Σ (αW̄)ᵗ are pruned, so it stays near the pairs."""
    columns, numbers = compact(given.columns)
    terms = [Entries(given.rows, numbers, (1 - ALPHA) * given.weights)]
    while len((term := terms[-1]).rows):
        active, local = compact(term.rows)
        bounds, others = adjacency.edges(active)
        reached, places = compact(others)
        shares = ALPHA / adjacency.degrees(reached)[places]
        walk = scipy.sparse.csc_array((shares, places, bounds), shape=(len(reached), len(active)))
        last = scipy.sparse.csc_array((term.weights, (local, term.columns)), shape=(len(active), len(columns)))
        step = (walk @ last).tocoo()
        terms.append(Entries(reached[step.row], step.col, step.data).where(np.abs(step.data) >= threshold / 10))
    total = Entries(*map(np.concatenate, zip(*terms, strict=True))).summed()
    return total._replace(columns=columns[total.columns])


def symmetric(entries: Entries, threshold: float = THRESHOLD) -> Entries:
    """Return (W* + W*ᵀ) / 2 above the diagonal, without its small entries."""
    rows, columns, weights = entries.where(entries.rows != entries.columns)
    halves = Entries(np.minimum(rows, columns), np.maximum(rows, columns), weights / 2).summed()
    return halves.where(np.abs(halves.weights) >= threshold)
