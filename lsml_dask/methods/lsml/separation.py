"""Push dissimilar pairs apart, until neither item ranks the other higher than it did before learning."""

from collections.abc import Callable

import numpy as np

from lsml_dask.arrays import Array, spans
from lsml_dask.neighbors.nearest import Neighbors, exact_nearest

HORIZON = 100  # ranks past this count as equally far: pushing further would only tear items from their own kind
MAX_PAIRS = 50_000
_ROUNDS = 12
_OVERSHOOT = 1.02
_BATCH = 8192

Search = Callable[[Array, int], Neighbors]  # queries and k, to the rows of the collection


def separate(ends: Array, pairs: Array, inputs: Array, outputs: Array, before: Search, after: Search) -> Array:
    """Return new places for the rows `ends`, which were at `inputs` and are at `outputs`. `pairs` number the ends."""
    item, other = np.concatenate([pairs, pairs[:, ::-1]]).T
    points = outputs.astype(np.float64)

    def rivals(near: Neighbors, which: Array) -> Array:
        """Return the sorted squared distances to the items that are in neither end of the pair."""
        in_pair = (near.rows == ends[item[which], None]) | (near.rows == ends[other[which], None])
        return np.sort(np.where(in_pair, np.inf, near.distances), axis=1)[:, :HORIZON]

    def apart(positions: Array, which: Array) -> Array:
        return ((positions[item[which]] - positions[other[which]]) ** 2).sum(axis=1)

    def required(which: Array) -> Array:
        """Return how far each partner must go to have its old rank again, or -1 if it has that rank."""
        fixed = after(points[item[which]], HORIZON + 2)
        fixed.distances[np.isin(fixed.rows, ends)] = np.inf  # the index holds stale positions of the ends
        moving = exact_nearest(points[item[which]], points, min(HORIZON + 2, len(ends)))
        near = fixed.merged(Neighbors(ends[moving.rows], moving.distances))
        radius = rivals(near, which)[np.arange(len(which)), ranks[which] - 1]
        too_near = (ranks[which] > 0) & np.isfinite(radius) & (apart(points, which) <= radius)
        return np.where(too_near, _OVERSHOOT * np.sqrt(radius), -1)

    def old_ranks(which: Array) -> Array:
        return (rivals(before(inputs[item[which]], HORIZON + 2), which) < apart(inputs, which)[:, None]).sum(axis=1)

    active = np.arange(len(item))
    ranks = np.concatenate([old_ranks(active[batch]) for batch in spans(len(active), _BATCH)])
    for _ in range(_ROUNDS):
        distances = np.concatenate([required(active[batch]) for batch in spans(len(active), _BATCH)])
        if not (pushed := distances >= 0).any():
            break
        for pair, distance in zip(active[pushed], distances[pushed], strict=True):
            _push(points, inputs, item[pair], other[pair], distance)
        if len(item) > _BATCH:  # with many pairs, look again only where an end has moved
            moved = np.concatenate([item[active[pushed]], other[active[pushed]]])
            active = np.flatnonzero(np.isin(item, moved) | np.isin(other, moved))
    return points


def _push(points: Array, inputs: Array, a: int, b: int, distance: float) -> None:
    """Move both ends along their line. Ends that learning put at one point part along the line of their inputs."""
    line = points[a] - points[b]
    length = np.linalg.norm(line)
    if not length:
        line = inputs[a] - inputs[b]
        distance = max(distance, 1e-3 * float(np.linalg.norm(line)))
    if length < distance:
        move = line * ((distance - length) / (2 * np.linalg.norm(line)))
        points[a] += move
        points[b] -= move
