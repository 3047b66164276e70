"""Choose the items that are most worth naming: each in turn stands for most of what nothing stands for yet.

This is greedy facility location. An item stands for another by 1 − d² / r², where r is how far that one's surroundings
reach, so a loose kind counts as much as a tight one. The choice is the same whether it is made at once or in rounds.
"""

import heapq
from typing import NamedTuple

import numpy as np
import scipy

from lsml_dask.arrays import Array
from lsml_dask.methods.labelling.sample import Sample
from lsml_dask.neighbors.nearest import exact_nearest

MEMBERS = 11


class Offer(NamedTuple):
    """By places in the sample."""

    centre: int
    members: Array  # nearest first


def offers(sample: Sample, named: Array, is_open: Array, needs: Array, count: int) -> list[Offer]:
    """Return up to `count` groups, the best first.

    `named` are rows that stand for their surroundings already. For each sampled item, `is_open` says whether it may be
    offered, and `needs` how much it wants a name.
    """
    to_named = np.full(len(sample), np.inf, np.float32)
    if len(named):
        to_named = exact_nearest(sample.directions, sample.directions_of(named), 1).distances[:, 0]
    is_open = is_open & ~np.isin(sample.rows, named)
    centres = _centres(sample, to_named, is_open, needs * is_open, count)
    if not centres:
        return []

    nearest = exact_nearest(sample.directions, sample.directions[centres], 1)
    distances = nearest.distances[:, 0]
    is_member = is_open & (distances < to_named)
    is_member[centres] = False
    members = np.flatnonzero(is_member)
    members = members[np.argsort(distances[members], kind="stable")]
    homes = nearest.rows[members, 0]
    return [Offer(centre, members[homes == number][:MEMBERS]) for number, centre in enumerate(centres)]


def _centres(sample: Sample, to_named: Array, is_open: Array, needs: Array, count: int) -> list[int]:
    """Choose the places of the items to name, one after another."""
    near = sample.surroundings
    size, listed = near.rows.shape
    reach = near.distances[:, -1].clip(1e-9)
    likeness = (1 - near.distances / reach[:, None]).ravel()
    by_candidate = scipy.sparse.csr_array((likeness, near.rows.ravel(), np.arange(size + 1) * listed), (size, size))
    by_candidate = by_candidate.tocsc()
    covered = (1 - to_named / reach).clip(0)

    def stands_for(candidate: int) -> tuple[Array, Array]:
        span = slice(*by_candidate.indptr[candidate : candidate + 2])
        return by_candidate.indices[span], by_candidate.data[span]

    # A gain only ever shrinks, so only the candidate whose last known gain is the best needs measuring again.
    candidates = np.flatnonzero(is_open)
    queue = sorted(zip((-(needs @ by_candidate))[candidates].tolist(), candidates.tolist(), strict=True))
    centres: list[int] = []
    while queue and len(centres) < count:
        _, candidate = heapq.heappop(queue)
        items, cover = stands_for(candidate)
        gain = float(needs[items] @ (cover - covered[items]).clip(0))
        if queue and gain < -queue[0][0]:
            heapq.heappush(queue, (-gain, candidate))
        else:
            centres.append(candidate)
            covered[items] = np.maximum(covered[items], cover)
    return centres
