"""Copies among vectors: a few items that are much nearer to one of them than any other item is.

A gap must stand around each group, so a dense region never chains into one.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lsml_dask.arrays import Array, Table, sample_rows
from lsml_dask.compute.kernels import FLOAT, kernel, reads
from lsml_dask.compute.workspace import Workspace
from lsml_dask.neighbors.nearest import Neighbors, as_points
from lsml_dask.neighbors.screening import rough_distance
from lsml_dask.neighbors.sorting import Cells
from lsml_dask.neighbors.space import Graph, SharedIndex

MAX_GROUP = 64  # of items that differ. Identical ones are grouped in any number.
_RATIO = 0.42
_RADIUS = 0.35  # of the items' root-mean-square distance from their mean
_CHANCE = 0.01
PROBES = 3  # a copy lies across at most the nearest borders of its original's cell
_SAMPLE = 256
_WITNESS_ROWS = 1024  # on either side


class CopyRule(NamedTuple):
    ratio: float  # the most that an item's farthest copy may be, of the distance to the nearest item beyond it
    radius: float  # and the most that it may be at all

    def reach(self, distances: Array) -> Array:
        """Return, for each row of sorted squared distances, that of the farthest copy, or else 0."""
        inner = distances[:, :-1]
        outer = distances[:, 1:]
        return inner.max(axis=1, initial=0, where=(inner <= self.ratio**2 * outer) & (inner <= self.radius**2))

    def copies(self, distances: Array) -> Array:
        """Tell which of these sorted squared distances are to copies."""
        return distances <= self.reach(distances)[:, None]


def fit_copy_rule(workspace: Workspace, cells: Cells) -> CopyRule:
    """Choose the rule that suits the spread and the number of dimensions of these vectors."""
    return workspace.call("copies", _fit_rule, cells)


def _fit_rule(cells: Cells) -> CopyRule:
    """In D dimensions, a share rᴰ of the items has a gap of ratio r by chance. So a low D needs a wider gap."""
    sample = cells.index.vectors[sample_rows(len(cells.index), _SAMPLE, 0)]
    rule = CopyRule(_RATIO, _RADIUS * float(np.sqrt(sample.var(axis=0, dtype=np.float64).sum())))
    if len(cells.index) <= MAX_GROUP:
        return rule
    # Counting from beyond an item's copies, twice the rank is 2^(1/D) times as far.
    distances = cells.index.nearest(sample, MAX_GROUP + 1, PROBES).distances
    copy_counts = np.count_nonzero(rule.copies(distances), axis=1)
    half = np.take_along_axis(distances, (copy_counts[:, None] + MAX_GROUP - 1) // 2, 1)[:, 0]
    last = distances[:, -1]
    growth = np.median(np.log2(last[half > 0] / half[half > 0])) / 2 if half.any() else 0
    return rule._replace(ratio=min(_RATIO, _CHANCE ** float(growth)))


def find_copies(
    workspace: Workspace,
    cells: Cells,
    rule: CopyRule,
    *,
    graph: Graph | None = None,
    older: Callable[[], Cells] | None = None,
) -> Array:
    """Return pairs of rows that join the items of `cells` to their copies: among themselves, and in an older index.

    With no older index, the items' own `graph` spares nearly all of them a search.
    """
    parts = workspace.heavy_parts(cells.index.vectors)
    index = SharedIndex.of(workspace, cells.index)
    if graph:
        return np.concatenate(workspace.run("copies", _read_off, parts, index, cells.order, rule, graph))
    return np.concatenate(workspace.run("copies", _search, parts, index, cells.order, rule, older))


def _read_off(part: slice, shared: SharedIndex, order: Table, rule: CopyRule, graph: Graph) -> Array:
    """Read a part's copies off the graph. An item is searched for only if a gap might lie beyond its list's end."""
    positions = np.arange(part.start, part.stop)
    distances = np.pad(graph.distances[part][:, :MAX_GROUP], ((0, 0), (1, 0)))
    has_copy = (rule.reach(distances) > 0) | (distances[:, 1:2] == 0).any(axis=1)
    linked = positions[has_copy]
    listed = np.column_stack([linked.astype(np.int32), graph.neighbors[linked][:, :MAX_GROUP]])
    read = links_to_firsts(linked, listed, rule.copies(distances[has_copy]))

    index = shared.around(part)
    points = as_points(index.vectors[part])
    is_unsure = _may_have_gap(points, np.ascontiguousarray(distances[:, -1]), *rule)
    deeper = index.nearest(points[is_unsure], MAX_GROUP + 1, PROBES)
    searched = links_to_firsts(positions[is_unsure], deeper.rows, rule.copies(deeper.distances))
    return order[np.concatenate([read, searched])]


@kernel((reads("float32", 2), reads("float32", 1), FLOAT, FLOAT))
def _may_have_gap(points: Array, last: Array, ratio: float, radius: float) -> Array:
    """Tell which items may have a gap beyond the squared distance `last`.

    An item has none if more than a group's worth of others are too near for one. Any others will do to show that, and
    those that are sorted beside it share its cell.
    """
    unsure = last <= radius**2
    for i in np.flatnonzero(unsure):
        count = 0
        bound = np.float32(last[i] / ratio**2)
        for step in range(2 * _WITNESS_ROWS):
            j = i + (step + 1) // 2 * (1 if step % 2 else -1)
            if 0 <= j < len(points):
                count += rough_distance(points, np.uint64(i), points, np.uint64(j)) < bound
                if count > MAX_GROUP:
                    unsure[i] = False
                    break
    return unsure


def _search(part: slice, shared: SharedIndex, order: Table, rule: CopyRule, older: Callable[[], Cells] | None) -> Array:
    """Search for the copies of a part's items. Positions in the older index are numbered after the new ones."""
    index = shared.around(part)
    queries = index.vectors[part]
    count = len(index)
    old = older() if older else None
    near = index.nearest(queries, MAX_GROUP + 1, PROBES)
    if old:  # of many identical items the old ones come first, or the new would crowd them out
        known = old.index.nearest(queries, MAX_GROUP + 1, PROBES)
        room = Neighbors.none(len(queries), min(MAX_GROUP + 1, count + len(old.index)))
        near = room.merged(replace(known, rows=known.rows + count)).merged(near)
    links = links_to_firsts(np.arange(part.start, part.stop), near.rows, rule.copies(near.distances))
    is_old = links >= count
    links[~is_old] = order[links[~is_old]]
    if old:
        links[is_old] = old.order[links[is_old] - count]
    return links


def links_to_firsts(items: Array, listed: Array, is_copy: Array) -> Array:
    """Link each item, and each copy in its list, to the first of those. A group's items mostly give the same pairs."""
    firsts = listed.min(axis=1, initial=np.iinfo(np.int32).max, where=is_copy)
    heads = np.concatenate([items, listed[is_copy]]).astype(np.int64)
    tails = np.concatenate([firsts, firsts.repeat(is_copy.sum(axis=1))])
    codes = np.unique((heads << 32 | tails)[heads != tails])
    return np.column_stack([codes >> 32, codes & 0xFFFFFFFF]).astype(np.int32)
