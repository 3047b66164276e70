"""LSML's local solves as tasks: each takes one part, with its outside rows and its anchors."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import scipy

from lsml_dask.arrays import Array, Rows, Table, WritableTable, block_rows, row_numbers, spans
from lsml_dask.compute.tables import Held
from lsml_dask.methods.lsml import local
from lsml_dask.neighbors import edges
from lsml_dask.neighbors.index import CellIndex
from lsml_dask.neighbors.nearest import as_points
from lsml_dask.neighbors.screening import distances_to
from lsml_dask.neighbors.space import Graph, Space


@dataclass(frozen=True)
class Rule:
    """Which variant of the solve."""

    lam: float
    paper: bool
    displacement: bool  # fit t − x rather than t
    bandwidth: float | None = None  # of the kernel, if there is one


@dataclass(frozen=True)
class Support:
    """Everything that a block of solves needs. `members` numbers rows of `pool`: anchors first, then earlier items."""

    points: Array
    pool: Array
    members: Array
    weights: Array
    targets: Array  # of the anchors at the head of `pool`
    links: Array  # positions of the earlier items; -1 where there is none


@dataclass(frozen=True)
class NearAnchors:
    """Each item's nearest anchors, by position."""

    rows: WritableTable
    distances: WritableTable
    turns: WritableTable  # sorted, these give the propagation order: nearest to an anchor first, and then by row


@dataclass(frozen=True)
class Problem:
    """The tables behind the solves, by position."""

    rule: Rule
    vectors: Table
    graph: Graph
    k: int
    cuts: Table
    anchors: Table
    targets: Table
    near_anchors: NearAnchors
    sigma2: float
    region_rows: int  # an item follows earlier items in its own region alone, so that regions are swept apart

    def support(self, rows: Rows) -> Support:
        """Gather the anchors and the earlier neighbours that these items follow, with their weights."""
        positions = row_numbers(rows, self.vectors.shape[0])
        points = self.vectors[rows]
        neighbors = self.graph.neighbors[rows][:, : self.k]
        is_inside = neighbors // self.region_rows == (positions // self.region_rows)[:, None]
        outside, local_rows = edges.compact(np.where(is_inside, neighbors, positions.astype(np.int32)[:, None]))
        turns = self.near_anchors.turns
        linked = (turns[outside][local_rows] < turns[rows][:, None]) & ~edges.among(positions, neighbors, self.cuts[:])
        earlier = self.vectors[outside]
        lam = self.rule.lam
        chosen: Rows
        if self.rule.paper:
            chosen = slice(None)
            near = np.tile(np.arange(self.anchors.shape[0], dtype=np.int32), (len(positions), 1))
            weights = local.paper_weights(points, self.anchors[:], earlier[local_rows], linked, self.sigma2, lam)
        else:
            chosen, near = edges.compact(self.near_anchors.rows[rows])
            to_earlier = np.where(linked, distances_to(as_points(points), as_points(earlier), local_rows), np.inf)
            weights = local.support_weights(
                self.near_anchors.distances[rows], to_earlier, self.sigma2, lam, paper=False
            )
        anchors = self.anchors[chosen]
        links = np.where(weights[:, near.shape[1] :] > 0, neighbors, np.int32(-1))
        members = np.hstack([near, local_rows + np.int32(len(anchors))])
        return Support(points, np.concatenate([anchors, earlier]), members, weights, self.targets[chosen], links)

    def affine_maps(self, positions: Array, swept: Table) -> tuple[Array, Array]:
        """Return A_i and b_i of these items. `swept` holds, by position, where the sweep put each item."""
        support = self.support(positions)
        matrices = []
        offsets = []
        for point, members, weights, links in zip(
            support.points.astype(np.float64), support.members, support.weights, support.links, strict=True
        ):
            inputs = support.pool[members].astype(np.float64)
            values = np.vstack([support.targets[members[: len(members) - len(links)]], swept[links.clip(0)]])
            moved = values - inputs if self.rule.displacement else values
            matrix, offset = local.affine_map(point, inputs, moved, weights, paper=self.rule.paper)
            matrices.append(matrix + np.eye(len(point)) if self.rule.displacement else matrix)
            offsets.append(offset)
        return np.array(matrices), np.array(offsets)


class _Gaps(NamedTuple):
    """Squared distances of one part's items."""

    to_anchor: float  # to the nearest anchor, summed
    total: float  # to the nearest different item, summed
    items: int  # that have one


class _Solved(NamedTuple):
    """ŷ_i = base_i + Σ_j shares_ij·ŷ_{links_ij}, in which only the ŷ on the right are still unknown."""

    links: Array
    shares: Array
    base: Array


def pose(
    space: Space, anchor_rows: Array, targets: Array, dissimilar: Array, rule: Rule, k: int, n_anchors: int
) -> Problem:
    """Find each item's anchors, and its turn."""
    workspace = space.workspace
    graph = space.graph(k)
    cuts = space.cuts(dissimilar)
    anchors = Space(workspace, workspace.share(space.table[anchor_rows])).cells
    order = anchors.order[:]
    count = 1 if rule.paper else min(n_anchors, len(anchor_rows))
    rows = space.new_table(np.min_scalar_type(len(anchor_rows)), count)
    near = NearAnchors(rows, space.new_table(np.float32, count), space.new_table(np.int64))
    shared = anchors.index, workspace.share(anchor_rows[order]), workspace.share(edges.pair_codes(dissimilar))
    vectors = space.cells.index.vectors
    k = min(k, space.length - 1)
    found = workspace.run("anchors", _find_anchors, space.parts, vectors, space.cells.order, graph, *shared, near)
    to_anchor, total, measured = map(sum, zip(*found, strict=True))
    sigma2 = total / measured if measured else to_anchor / space.length or 1.0
    sorted_targets = workspace.share(targets[order].astype(vectors.dtype))
    return Problem(
        rule, vectors, graph, k, cuts, anchors.index.vectors, sorted_targets, near, sigma2, space.regions[0].stop
    )


def _find_anchors(
    part: slice,
    vectors: Table,
    order: Table,
    graph: Graph,
    anchors: CellIndex,
    anchor_rows: Table,
    cut_rows: Table,
    out: NearAnchors,
) -> _Gaps:
    rows = order[part]
    near = anchors.nearest(vectors[part], out.rows.shape[1])
    cut = edges.among(rows, anchor_rows[:][near.rows], cut_rows[:]) & (near.distances > 0)
    out.rows[part] = near.rows
    out.distances[part] = np.where(cut, np.inf, near.distances)
    out.turns[part] = near.distances.view(np.int32)[:, 0].astype(np.int64) << 32 | rows  # the bits sort as floats do
    gaps = graph.gaps[part]
    gaps = gaps[np.isfinite(gaps)]
    return _Gaps(float(near.distances[:, 0].sum(dtype=np.float64)), float(gaps.sum(dtype=np.float64)), len(gaps))


def solve_part(part: slice, problem: Problem, links: WritableTable, shares: WritableTable, base: WritableTable) -> None:
    """Solve for the items of one part, and write the terms of `_Solved`."""
    problem = replace(problem, vectors=Held(problem.vectors, part))
    width = problem.vectors.shape[1]
    rows = block_rows(max(problem.k, width) * width + problem.anchors.shape[0]) if problem.rule.paper else 16384
    pieces = [_solve(problem.support(span), problem.rule) for span in spans(part.stop, rows, part.start)]
    links[part], shares[part], base[part] = (np.concatenate(piece) for piece in zip(*pieces, strict=True))


def _solve(support: Support, rule: Rule) -> _Solved:
    points = np.ascontiguousarray(support.points)
    pool = support.pool
    members = support.members
    count = members.shape[1] - support.links.shape[1]
    if rule.paper:
        shares = local.paper_coefficients(points, pool[:count], pool[members[:, count:]], support.weights)
    elif rule.bandwidth is None:
        shares = local.ridge_coefficients(points, pool, members, support.weights.astype(np.float32))
    else:
        shares = local.kernel_coefficients(points, pool, members, support.weights.astype(np.float32), rule.bandwidth)
    base = _combine(shares[:, :count], members[:, :count], support.targets)
    if rule.displacement:  # in this order an anchor lands on its target exactly
        base += points - _combine(shares, members, pool)
    return _Solved(support.links, shares[:, count:], base)


def _combine(shares: Array, members: Array, values: Array) -> Array:
    starts = np.arange(len(members) + 1, dtype=np.int32) * members.shape[1]
    return scipy.sparse.csr_array((shares.ravel(), members.ravel(), starts), shape=(len(members), len(values))) @ values
