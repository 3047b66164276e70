"""The two passes of LSML that couple items. Both treat columns independently, so tasks split them by column."""

from collections.abc import Callable, Iterable

import numpy as np

from lsml_dask.arrays import Array
from lsml_dask.compute.kernels import INT, kernel, reads, writes

SMOOTHING_ROUNDS = 10
SMOOTHING_NEIGHBORS = 6

_ROWS, _LINKS = reads("int32", 1), reads("int32", 2)


@kernel((_ROWS, _LINKS, writes("int32", 1)))
def number_frontiers(rows: Array, links: Array, frontier: Array) -> None:
    """An item's frontier is one past the last of those that it waits for. `rows` come in propagation order."""
    for i in range(len(rows)):
        latest = -1
        for earlier in links[i]:
            if earlier >= 0:
                latest = max(latest, frontier[earlier])
        frontier[rows[i]] = latest + 1


@kernel(*((_ROWS, _LINKS, reads(real, 2), writes(real, 2)) for real in ("float32", "float64")))
def sweep(rows: Array, links: Array, coefficients: Array, values: Array) -> None:
    """Add to each item the share of its earlier items. `rows` come frontier by frontier."""
    total = np.empty(values.shape[1], values.dtype)
    for i in range(len(rows)):
        total[:] = 0
        for j in range(links.shape[1]):
            if links[i, j] >= 0:
                other, coefficient = np.uint32(links[i, j]), coefficients[i, j]
                for c in range(len(total)):
                    total[c] += coefficient * values[other, c]
        own = np.uint32(rows[i])
        for c in range(len(total)):
            values[own, c] += total[c]


@kernel((INT, _LINKS, reads("float32", 2), writes("float32", 2)))
def _add_neighbors(first: int, edges: Array, values: Array, sums: Array) -> None:
    for i in range(len(edges)):
        own = np.uint32(first + i)
        for j in range(edges.shape[1]):
            if edges[i, j] >= 0:
                other = np.uint32(edges[i, j])
                for c in range(values.shape[1]):
                    sums[own, c] += values[other, c]
                    sums[other, c] += values[own, c]


def smooth(start: Array, edge_blocks: Callable[[], Iterable[Array]], strength: float) -> Array:
    """Rounds of Y ← (1 − strength)·start + strength·(mean of the neighbours' Y). Overwrites `start`.

    `edge_blocks` streams the graph from its first row on, with each undirected edge once.
    """

    def neighbor_sums(values: Array, sums: Array) -> Array:
        sums[:], first = 0, 0
        for edges in edge_blocks():
            _add_neighbors(first, np.ascontiguousarray(edges), values, sums)
            first += len(edges)
        return sums

    ones = np.ones((len(start), 1), np.float32)
    degree = neighbor_sums(ones, np.empty_like(ones))
    share = np.float32(strength) / np.maximum(degree, 1)
    values, spare = start.copy(), np.empty_like(start)
    start *= 1 - share * degree  # an item with no edge stays where it is
    for _ in range(SMOOTHING_ROUNDS):
        values, spare = neighbor_sums(values, spare), values
        values *= share
        values += start
    return values
