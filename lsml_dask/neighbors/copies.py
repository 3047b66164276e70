"""Near copies: a few items that are much nearer to one of them than any other item is.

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
_PROBES = 3  # a copy lies across at most the nearest borders of its original's cell
_SAMPLE = 256
_WITNESS_ROWS = 1024  # on either side


class CopyRule(NamedTuple):
    ratio: float  # the most that an item's farthest copy may be, of the distance to the nearest item beyond it
    radius: float  # and the most that it may be at all

    def reach(self, distances: Array) -> Array:
        """For each row of sorted squared distances, that of its farthest copy; or 0."""
        inner, outer = distances[:, :-1], distances[:, 1:]
        return inner.max(axis=1, initial=0, where=(inner <= self.ratio**2 * outer) & (inner <= self.radius**2))


def fit_copy_rule(workspace: Workspace, cells: Cells) -> CopyRule:
    return workspace.call("copies", _fit_rule, cells)


def _fit_rule(cells: Cells) -> CopyRule:
    """In D dimensions, a share rᴰ of the items has a gap of ratio r by chance. So a low D needs a wider gap."""
    sample = cells.index.vectors[sample_rows(len(cells.index), _SAMPLE, 0)]
    rule = CopyRule(_RATIO, _RADIUS * float(np.sqrt(sample.var(axis=0, dtype=np.float64).sum())))
    if len(cells.index) <= MAX_GROUP:
        return rule
    # Counting from beyond an item's own copies, twice the rank is 2^(1/D) times as far.
    distances = cells.index.nearest(sample, MAX_GROUP + 1, _PROBES).distances
    own = np.count_nonzero(distances <= rule.reach(distances)[:, None], axis=1)
    half, last = np.take_along_axis(distances, (own[:, None] + MAX_GROUP - 1) // 2, 1)[:, 0], distances[:, -1]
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
    """Pairs of rows, which join the items of `cells` to their copies: among themselves, and in an older index.

    With no older index, the items' own `graph` spares nearly all of them a search.
    """
    parts, index = workspace.heavy_parts(cells.index.vectors), SharedIndex.of(workspace, cells.index)
    if graph:
        return np.concatenate(workspace.run("copies", _read_off, parts, index, cells.order, rule, graph))
    return np.concatenate(workspace.run("copies", _search, parts, index, cells.order, rule, older))


def _read_off(part: slice, shared: SharedIndex, order: Table, rule: CopyRule, graph: Graph) -> Array:
    """An item is searched for only if a gap might lie beyond the end of its list."""
    own, index = np.arange(part.start, part.stop), shared.around(part)
    points, distances = as_points(index.vectors[part]), np.pad(graph.distances[part][:, :MAX_GROUP], ((0, 0), (1, 0)))
    linked = np.flatnonzero((rule.reach(distances) > 0) | (distances[:, 1:2] == 0).any(axis=1))
    listed = np.column_stack([own[linked].astype(np.int32), graph.neighbors[own[linked]][:, :MAX_GROUP]])
    unsure = _may_have_gap(points, np.ascontiguousarray(distances[:, -1]), *rule)
    near, deeper = Neighbors(listed, distances[linked]), index.nearest(points[unsure], MAX_GROUP + 1, _PROBES)
    return order[np.concatenate([_links(own[linked], near, rule), _links(own[unsure], deeper, rule)])]


@kernel((reads("float32", 2), reads("float32", 1), FLOAT, FLOAT))
def _may_have_gap(points: Array, last: Array, ratio: float, radius: float) -> Array:
    """Beyond the squared distance `last`, an item has none if more than a group's worth of items are too near for one.

    Any items will do to show that, and those that are sorted beside it share its cell.
    """
    unsure = last <= radius**2
    for i in np.flatnonzero(unsure):
        count, bound = 0, np.float32(last[i] / ratio**2)
        for step in range(2 * _WITNESS_ROWS):
            j = i + (step + 1) // 2 * (1 if step % 2 else -1)
            if 0 <= j < len(points):
                count += rough_distance(points, np.uint64(i), points, np.uint64(j)) < bound
                if count > MAX_GROUP:
                    unsure[i] = False
                    break
    return unsure


def _search(part: slice, shared: SharedIndex, order: Table, rule: CopyRule, older: Callable[[], Cells] | None) -> Array:
    index, old = shared.around(part), older and older()
    queries, count = index.vectors[part], len(index)
    near = index.nearest(queries, MAX_GROUP + 1, _PROBES)
    if old:  # of many identical items the old ones come first, or the new would crowd them out
        known = old.index.nearest(queries, MAX_GROUP + 1, _PROBES)
        room = Neighbors.none(len(queries), min(MAX_GROUP + 1, count + len(old.index)))
        near = room.merged(replace(known, rows=known.rows + count)).merged(near)
    links = _links(np.arange(part.start, part.stop), near, rule)
    is_old = links >= count
    links[~is_old] = order[links[~is_old]]
    if old:
        links[is_old] = old.order[links[is_old] - count]
    return links


def _links(own: Array, near: Neighbors, rule: CopyRule) -> Array:
    """From each item and each of its copies to the first of those. A group's items mostly give the same pairs."""
    is_copy = near.distances <= rule.reach(near.distances)[:, None]
    firsts = near.rows.min(axis=1, initial=np.iinfo(np.int32).max, where=is_copy)
    heads = np.concatenate([own, near.rows[is_copy]]).astype(np.int64)
    tails = np.concatenate([firsts, firsts.repeat(is_copy.sum(axis=1))])
    codes = np.unique((heads << 32 | tails)[heads != tails])
    return np.column_stack([codes >> 32, codes & 0xFFFFFFFF]).astype(np.int32)
