"""LSML's local solves as tasks: each takes one part, with its outside rows and its anchors."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy

from lsml_dask.arrays import Array, Rows, block_rows, inverse, row_numbers, spans
from lsml_dask.compute.tables import Table, WritableTable
from lsml_dask.methods.lsml import local
from lsml_dask.neighbors import edges
from lsml_dask.neighbors.index import CellIndex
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
class Problem:
    """The tables behind the solves, by position."""

    rule: Rule
    vectors: Table
    graph: Graph
    k: int
    cuts: Table
    anchors: Table
    targets: Table
    near_anchors: Graph
    turn: Table  # each item's place in the propagation order
    sigma2: float

    def support(self, rows: Rows) -> Support:
        own, points = row_numbers(rows, self.vectors.shape[0]), self.vectors[rows]
        neighbors = self.graph.neighbors[rows][:, : self.k]
        outside, local_rows = edges.compact(neighbors, self.vectors.shape[0])
        linked = (self.turn[outside][local_rows] < self.turn[rows][:, None]) & ~edges.among(
            own, neighbors, self.cuts[:]
        )
        earlier, lam = self.vectors[outside], self.rule.lam
        chosen: Rows
        if self.rule.paper:
            chosen, near = slice(None), np.tile(np.arange(self.anchors.shape[0], dtype=np.int32), (len(own), 1))
            weights = local.paper_weights(points, self.anchors[:], earlier[local_rows], linked, self.sigma2, lam)
        else:
            chosen, near = edges.compact(self.near_anchors.neighbors[rows], self.anchors.shape[0])
            to_earlier = np.where(linked, self.graph.distances[rows][:, : self.k], np.inf)
            weights = local.support_weights(
                self.near_anchors.distances[rows], to_earlier, self.sigma2, lam, paper=False
            )
        anchors = self.anchors[chosen]
        links = np.where(weights[:, near.shape[1] :] > 0, neighbors, np.int32(-1))
        members = np.hstack([near, local_rows + np.int32(len(anchors))])
        return Support(points, np.concatenate([anchors, earlier]), members, weights, self.targets[chosen], links)

    def affine_maps(self, positions: Array, swept: Table, order: Table) -> tuple[Array, Array]:
        """A_i and b_i. `swept` holds, by row, where the sweep put each item."""
        support, matrices, offsets = self.support(positions), [], []
        for point, members, weights, links in zip(
            support.points.astype(np.float64), support.members, support.weights, support.links, strict=True
        ):
            inputs = support.pool[members].astype(np.float64)
            values = np.vstack([support.targets[members[: len(members) - len(links)]], swept[order[links.clip(0)]]])
            moved = values - inputs if self.rule.displacement else values
            matrix, offset = local.affine_map(point, inputs, moved, weights, paper=self.rule.paper)
            matrices.append(matrix + np.eye(len(point)) if self.rule.displacement else matrix)
            offsets.append(offset)
        return np.array(matrices), np.array(offsets)


class _Gaps(NamedTuple):
    """Squared distances of one part's items."""

    to_anchor: Array  # of each, to its nearest anchor
    total: float  # to the nearest different item, summed
    items: int  # that have one


class _Solved(NamedTuple):
    """ŷ_i = base_i + Σ_j shares_ij·ŷ_{links_ij}, in which only the ŷ on the right are still unknown."""

    links: Array
    shares: Array
    base: Array


def pose(
    space: Space, anchor_rows: Array, targets: Array, dissimilar: Array, rule: Rule, k: int, n_anchors: int
) -> tuple[Problem, Array]:
    """Find each item's anchors. Also returns the positions in propagation order: nearest to an anchor first."""
    workspace, graph, cuts = space.workspace, space.graph(k), space.cuts(dissimilar)
    anchors = Space(workspace, workspace.share(space.table[anchor_rows])).cells
    count = 1 if rule.paper else min(n_anchors, len(anchor_rows))
    near = Graph(space.new_table(count, np.int32), space.new_table(count, np.float32))
    positions = workspace.share(space.positions[anchor_rows[anchors.order]])
    vectors = space.cells.index.vectors
    found = workspace.run("anchors", _find_anchors, space.parts, vectors, graph, anchors.index, positions, cuts, near)
    distances, measured = np.concatenate([gaps.to_anchor for gaps in found]), sum(gaps.items for gaps in found)
    sigma2 = sum(gaps.total for gaps in found) / measured if measured else float(distances.mean()) or 1.0
    propagation = space.positions[np.argsort(distances[space.positions], kind="stable")]
    shared = workspace.share(targets[anchors.order].astype(vectors.dtype)), near, workspace.share(inverse(propagation))
    k = min(k, space.length - 1)
    return Problem(rule, vectors, graph, k, cuts, anchors.index.vectors, *shared, sigma2), propagation


def _find_anchors(
    part: slice, vectors: Table, graph: Graph, anchors: CellIndex, positions: Table, cuts: Table, out: Graph
) -> _Gaps:
    near = anchors.nearest(vectors[part], out.neighbors.shape[1])
    cut = edges.among(np.arange(part.start, part.stop), positions[:][near.rows], cuts[:]) & (near.distances > 0)
    out.neighbors[part], out.distances[part] = near.rows, np.where(cut, np.inf, near.distances)
    distances = graph.distances[part]
    gaps = distances.min(axis=1, where=distances > 0, initial=np.inf)
    gaps = gaps[np.isfinite(gaps)]
    return _Gaps(near.distances[:, 0].copy(), float(gaps.sum(dtype=np.float64)), len(gaps))


def solve_part(part: slice, problem: Problem, links: WritableTable, shares: WritableTable, base: WritableTable) -> None:
    width = problem.vectors.shape[1]
    rows = block_rows(max(problem.k, width) * width + problem.anchors.shape[0]) if problem.rule.paper else 16384
    pieces = [_solve(problem.support(span), problem.rule) for span in spans(part.stop, rows, part.start)]
    links[part], shares[part], base[part] = (np.concatenate(piece) for piece in zip(*pieces, strict=True))


def _solve(support: Support, rule: Rule) -> _Solved:
    points, pool, members = np.ascontiguousarray(support.points), support.pool, support.members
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
