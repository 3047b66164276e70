"""The two passes of LSML that couple items, on one region."""

import numpy as np

from lsml_dask.arrays import Array, stable_order
from lsml_dask.compute.kernels import FLOAT, kernel, reads, writes

_ROWS = reads("int64", 1)
_LINKS = reads("int32", 2)
_POINTS = reads("float32", 2)


def sweep(turns: Array, links: Array, shares: Array, values: Array) -> int:
    """Add to each of `values` the share of its earlier items. Returns the number of frontiers."""
    frontier = _frontiers(np.argsort(turns), links)
    # Within a frontier the order is free. By position, consecutive items read nearly the same rows.
    _add_earlier(stable_order(frontier), links, shares, values)
    return int(frontier.max()) + 1


@kernel((_ROWS, _LINKS))
def _frontiers(in_turn: Array, links: Array) -> Array:
    """Number each item's frontier, which is one past the last of those that it waits for."""
    frontier = np.zeros(len(links), np.int32)
    for item in in_turn:
        for earlier in links[item]:
            if earlier >= 0:
                frontier[item] = max(frontier[item], frontier[earlier] + 1)
    return frontier


@kernel(*((_ROWS, _LINKS, reads(real, 2), writes(real, 2)) for real in ("float32", "float64")))
def _add_earlier(rows: Array, links: Array, shares: Array, values: Array) -> None:
    total = np.empty(values.shape[1], values.dtype)
    for item in rows.astype(np.uint32):
        total[:] = 0
        for j in range(links.shape[1]):
            if links[item, j] >= 0:
                other = np.uint32(links[item, j])
                share = shares[item, j]
                for c in range(len(total)):
                    total[c] += share * values[other, c]
        for c in range(len(total)):
            values[item, c] += total[c]


def smooth(start: Array, values: Array, bounds: Array, others: Array, strength: float, rounds: int) -> Array:
    """Repeat Y ← (1 − strength)·start + strength·(mean of the neighbours' Y), from `values`, which are overwritten.

    `others` numbers rows of `values`. Those past the rows of `start` lie outside the region, and stand still.
    """
    spare = values.copy()
    for _ in range(rounds):
        _smooth_once(start, values, bounds, others, strength, spare)
        values, spare = spare, values
    return values[: len(start)]


@kernel((_POINTS, _POINTS, _ROWS, reads("int32", 1), FLOAT, writes("float32", 2)))
def _smooth_once(start: Array, values: Array, bounds: Array, others: Array, strength: float, out: Array) -> None:
    total = np.empty(start.shape[1], np.float32)
    for i in range(len(start)):
        total[:] = 0
        for edge in range(bounds[i], bounds[i + 1]):
            other = np.uint32(others[edge])
            for c in range(len(total)):
                total[c] += values[other, c]
        degree = bounds[i + 1] - bounds[i]  # an item with no edge stays where it is
        stay = np.float32(1 - strength if degree else 1)
        share = np.float32(strength / max(degree, 1))
        for c in range(len(total)):
            out[i, c] = stay * start[i, c] + share * total[c]
