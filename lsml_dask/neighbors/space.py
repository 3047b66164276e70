"""A table of vectors, with what neighbour search needs: its cells and its graph, each built when first asked for."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from lsml_dask.arrays import Array, inverse, sample_rows, stable_order
from lsml_dask.compute.tables import Table, WritableTable
from lsml_dask.compute.workspace import Workspace
from lsml_dask.ids import Lookup
from lsml_dask.neighbors import edges
from lsml_dask.neighbors.cells import fit_cells
from lsml_dask.neighbors.index import CALIBRATED_K, CellIndex, probe_ranks, probes_for_recall
from lsml_dask.neighbors.nearest import Neighbors, as_points, distances_to, exact_nearest

Grid = tuple[int, ...]  # height, width and, for colour, channels

_ROUGH_FROM = 100_000
_SAMPLE_PER_CELL = 32
_SAMPLE_VALUES = 32 << 20
_CALIBRATION_QUERIES, _CALIBRATION_K = 256, 30


@dataclass(frozen=True)
class Partition:
    """The items sorted by cell. An item's place in this order is its position; its place in the table, its row."""

    order: Array  # the row at each position
    starts: Array
    centroids: CellIndex
    probe_ranks: Array


@dataclass(frozen=True)
class Cells:
    index: CellIndex
    order: Array
    probe_ranks: Array | None = None

    def nearest_rows(self, queries: Array, k: int) -> Neighbors:
        near = self.index.nearest(queries, k)
        return Neighbors(self.order[near.rows], near.distances)


@dataclass(frozen=True)
class Graph:
    """By position: the positions of each item's nearest others, and the squared distances to them."""

    neighbors: WritableTable
    distances: WritableTable


@dataclass(frozen=True)
class Known:
    """What an earlier run found out about the very same vectors."""

    partition: Partition | None = None
    neighbors: Table | None = None


class Space:
    def __init__(
        self, workspace: Workspace, table: Table, grid: Grid | None = None, known: Known | None = None
    ) -> None:
        self.known = known or Known()
        self.found_neighbors: Table | None = None  # by a search at full recall, and so worth keeping
        self.workspace, self.table, self.grid = workspace, table, grid
        self.length, self.width = table.shape
        self.part_rows, self.parts = workspace.part_rows(table.shape), workspace.parts(table)
        self.memo: dict[Hashable, Any] = {}  # for what a method derives from the vectors alone, across fits
        self._graph: Graph | None = None

    def new_table(self, width: int, dtype: type | np.dtype) -> WritableTable:
        """A table with a row for each item, cut into the same parts."""
        return self.workspace.table((self.length, width), dtype, self.part_rows)

    @cached_property
    def cells(self) -> Cells:
        workspace, options = self.workspace, self.workspace.graph
        if self.length < max(options.exact_below, 2 * options.cell_rows):
            return Cells(CellIndex.exact(self.table), np.arange(self.length, dtype=np.int32))
        partition = self.known.partition or self._partition()
        centroids = replace(partition.centroids, vectors=workspace.share(partition.centroids.vectors[:]))
        vectors = workspace.permute(self.table, partition.order, self.part_rows)
        probes = probes_for_recall(partition.probe_ranks[:, :CALIBRATED_K], options.recall)
        return Cells(CellIndex(vectors, partition.starts, centroids, probes), partition.order, partition.probe_ranks)

    def _partition(self) -> Partition:
        workspace = self.workspace
        centroids = workspace.call("cells", _fit_cells, self.table, workspace.graph.cell_rows, workspace.seed)
        centroids = replace(centroids, vectors=workspace.share(centroids.vectors[:]))
        # The same pass finds the true neighbours of a few items, which tell how many cells a search must probe.
        queries = self.table[sample_rows(self.length, _CALIBRATION_QUERIES, workspace.seed + 1)]
        cell, truth = np.empty(self.length, np.int32), Neighbors.none(len(queries), _CALIBRATION_K + 1)
        results = workspace.map("assign", _assign, self.parts, self.table, centroids, workspace.share(queries))
        for part, (assigned, near) in zip(self.parts, results, strict=True):
            cell[part], truth = assigned, truth.merged(near)
        ranks = probe_ranks(centroids, queries, cell[truth.rows[:, 1:]])
        starts = np.append(0, np.cumsum(np.bincount(cell, minlength=len(centroids))))
        return Partition(stable_order(cell).astype(np.int32), starts, centroids, ranks)

    @cached_property
    def order(self) -> Table:
        return self.workspace.share(self.cells.order)

    @cached_property
    def positions(self) -> Array:
        return inverse(self.cells.order)

    @cached_property
    def twins(self) -> Array:
        """For each row, the first row that is identical to it."""
        hashes = np.concatenate(self.workspace.run("copies", _hashes, self.parts, self.table))
        return Lookup.of(hashes).first_rows()

    def graph(self, k: int, *, rough: bool = False) -> Graph:
        """A graph with at least `min(k, length - 1)` neighbours an item.

        A rough graph of a large collection may miss twice as many. That saves much time, at little cost in quality.
        """
        k = min(k, self.length - 1)
        if self._graph is None or self._graph.neighbors.shape[1] < k:
            index, ranks, probes = self.cells.index, self.cells.probe_ranks, None
            if ranks is not None and k <= _CALIBRATION_K:
                recall = self.workspace.graph.recall ** (2 if rough and self.length >= _ROUGH_FROM else 1)
                probes = probes_for_recall(ranks[:, :k], recall)
            neighbors, distances = self.new_table(k, np.int32), self.new_table(k, np.float32)
            self._graph, known = Graph(neighbors, distances), self.known.neighbors
            if known is not None and known.shape[1] == k and not rough:
                self.workspace.run("distances", _measure, self.parts, index.vectors, known, self._graph)
            else:
                self.workspace.run("neighbours", _search, self.parts, index, probes, neighbors, distances)
                self.found_neighbors = None if rough else neighbors
        return self._graph

    def cuts(self, dissimilar: Array) -> Table:
        """The coded pairs of positions that no graph may join."""
        return self.workspace.share(edges.pair_codes(self.positions[dissimilar]))

    def edges(self, k: int, dissimilar: Array) -> Table:
        """The symmetric k-nearest-neighbour graph by position, each edge once, and none between a dissimilar pair."""
        out = self.new_table(min(k, self.length - 1), np.int32)
        self.workspace.run(
            "edges", _undirected, self.parts, self.graph(k, rough=True).neighbors, self.cuts(dissimilar), out
        )
        return out


def _fit_cells(table: Table, cell_rows: int, seed: int) -> CellIndex:
    length, width = table.shape
    size = min(length, length // cell_rows * _SAMPLE_PER_CELL, _SAMPLE_VALUES // width)
    count = min(length // cell_rows, max(2, size // 8))
    return fit_cells(table[sample_rows(length, size, seed)], count, seed)


def _assign(part: slice, table: Table, centroids: CellIndex, queries: Table) -> tuple[Array, Neighbors]:
    block = table[part]
    near = exact_nearest(queries[:], block, _CALIBRATION_K + 1)
    return centroids.nearest(block, 1).rows[:, 0], Neighbors(near.rows + part.start, near.distances)


def _hashes(part: slice, table: Table) -> Array:
    return edges.row_hashes(table[part])


def _search(
    part: slice, index: CellIndex, probes: int | None, neighbors: WritableTable, distances: WritableTable
) -> None:
    near = index.nearest(index.vectors[part], neighbors.shape[1] + 1, probes).without(np.arange(part.start, part.stop))
    neighbors[part], distances[part] = near.rows, near.distances


def _measure(part: slice, vectors: Table, known: Table, out: Graph) -> None:
    neighbors = known[part]
    rows, local = edges.compact(neighbors, vectors.shape[0])
    out.neighbors[part], out.distances[part] = (
        neighbors,
        distances_to(as_points(vectors[part]), as_points(vectors[rows]), local),
    )


def _undirected(part: slice, neighbors: Table, cuts: Table, out: WritableTable) -> None:
    own, k = np.arange(part.start, part.stop), out.shape[1]
    near = neighbors[part][:, :k]
    rows, local = edges.compact(near, neighbors.shape[0])
    dropped = edges.repeated(own, near, neighbors[rows][:, :k][local]) | edges.among(own, near, cuts[:])
    out[part] = np.where(dropped, -1, near)
