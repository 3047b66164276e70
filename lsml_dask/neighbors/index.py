"""Search by cells: a query scans only the cells whose centres are nearest to it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import repeat
from typing import Self

import numpy as np

from lsml_dask.arrays import Array, Table, groups
from lsml_dask.neighbors.nearest import Neighbors, as_points, exact_nearest, scan

CALIBRATED_K = 20  # `probes` is for this many results, and is scaled up for more
MAX_PROBES = 96
DISTRICT_PROBES = 6


@dataclass(frozen=True)
class CellIndex:
    """Vectors sorted by cell. The centres are themselves an index, whose cells are called districts."""

    vectors: Table
    starts: Array
    centroids: "CellIndex | None" = None
    probes: int = 1

    @classmethod
    def exact(cls, vectors: Table) -> Self:
        return cls(vectors, np.array([0, vectors.shape[0]]))

    def __len__(self) -> int:
        return self.vectors.shape[0]

    def nearest(self, queries: Array, k: int, probes: int | None = None) -> Neighbors:
        """Find the positions of the `min(k, len(self))` nearest vectors. Every place is filled."""
        k = min(k, len(self))
        if probes is None:
            probes = math.ceil(self.probes * math.sqrt(max(1, (k - 1) / CALIBRATED_K)))
        if self.centroids is None or probes >= len(self.starts) - 1:
            return exact_nearest(queries, self.vectors, k)
        queries, found = as_points(queries), Neighbors.none(len(queries), k)
        runs = ((slice(*self.starts[cell : cell + 2].tolist()), which) for cell, which in self._probed(queries, probes))
        scan(queries, self.vectors, [(run, which) for run, which in runs if run.stop > run.start], found)
        if (short := found.rows[:, -1] < 0).any():
            wider = self.nearest(queries[short], k, 4 * probes)
            found.rows[short] = wider.rows
            found.distances[short] = wider.distances
        return found

    def _probed(self, queries: Array, probes: int) -> Iterator[tuple[int, Array]]:
        """Yield each cell with the queries that scan it. The nearest goes first, to set a tight bound for the rest."""
        assert self.centroids is not None
        probed = self.centroids.nearest(queries, probes).rows
        if len(queries) == 1:
            yield from zip([*probed[0, :1].tolist(), *sorted(probed[0, 1:].tolist())], repeat(np.zeros(1, np.int64)))
            return
        for cells in (probed[:, :1], probed[:, 1:]):
            yield from ((cell, where // cells.shape[1]) for cell, where in groups(cells.ravel()))


def probes_for_recall(probe_ranks: Array, recall: float) -> int:
    """Return the fewest probes that find this share of a sample's true neighbours, from their cells' ranks."""
    return min(int(np.quantile(probe_ranks, recall, method="higher")) + 1, MAX_PROBES)


def probe_ranks(centroids: CellIndex, queries: Array, true_cells: Array) -> Array:
    """Count the cells that each query would probe before the cell of each of its true neighbours."""
    hit = centroids.nearest(queries, MAX_PROBES).rows[:, None, :] == true_cells[:, :, None]
    return np.where(hit.any(axis=2), hit.argmax(axis=2), MAX_PROBES)
