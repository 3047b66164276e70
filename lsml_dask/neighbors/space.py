"""A table of vectors, with what neighbour search needs: its cells and its graph, each built when first asked for."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from lsml_dask.arrays import Array, Table, WritableTable, spans
from lsml_dask.compute.exchange import scatter
from lsml_dask.compute.tables import Held, Taken
from lsml_dask.compute.workspace import Workspace
from lsml_dask.neighbors import edges
from lsml_dask.neighbors.adjacency import Adjacency, symmetrised
from lsml_dask.neighbors.index import CALIBRATED_K, CellIndex, probes_for_recall
from lsml_dask.neighbors.nearest import Neighbors, as_points
from lsml_dask.neighbors.screening import distances_to
from lsml_dask.neighbors.sorting import CALIBRATION_K, Cells, sort_into_cells
from lsml_dask.numbering import Numbering

Grid = tuple[int, ...]  # height, width and, for colour, channels

_LARGE_FROM = 100_000
_REGION_VALUES = 16 << 20
_QUERIES_A_TASK = 1024


@dataclass(frozen=True)
class Graph:
    """The positions of each item's nearest others and the squared distances to them, by position."""

    neighbors: WritableTable
    distances: WritableTable
    twins: WritableTable  # the first position that is identical to each
    gaps: WritableTable  # the squared distance to the nearest that is not, or infinity

    def write(self, part: slice, near: Neighbors) -> None:
        items = np.arange(part.start, part.stop, dtype=np.int32)[:, None]
        self.neighbors[part] = near.rows
        self.distances[part] = near.distances
        self.twins[part] = np.hstack([items, np.where(near.distances[:, :1] == 0, near.rows[:, :1], items)]).min(axis=1)
        self.gaps[part] = near.distances.min(axis=1, where=near.distances > 0, initial=np.inf)


@dataclass(frozen=True)
class Known:
    """What an earlier run found out about the very same vectors."""

    cells: Cells | None = None
    neighbors: Table | None = None


@dataclass(frozen=True)
class SharedIndex:
    """An index for tasks. Its cells' starts are a table, or they would pass through the scheduler with each."""

    index: CellIndex
    starts: Table

    @classmethod
    def of(cls, workspace: Workspace, index: CellIndex) -> "SharedIndex":
        return cls(replace(index, starts=index.starts[:0]), workspace.share(index.starts))

    def around(self, part: slice) -> CellIndex:
        """Return the index for a task that searches for the items of this part."""
        return replace(self.index, vectors=Held(self.index.vectors, part), starts=self.starts[:])


class Space:
    """All the items' vectors at one point of a chain. `rows` gives each one's row, if the table is in another order."""

    def __init__(
        self,
        workspace: Workspace,
        table: Table,
        grid: Grid | None = None,
        known: Known | None = None,
        rows: Table | None = None,
    ) -> None:
        self.known = known or Known()
        self.found_graph: Graph | None = None  # by a search at full recall, and so worth keeping
        self.workspace = workspace
        self.table = table
        self.grid = grid
        self._rows = rows
        self.length, self.width = table.shape
        self.parts = workspace.heavy_parts(table)
        self.is_large = self.length >= _LARGE_FROM
        self.memo: dict[Hashable, Any] = {}  # for what a method derives from the vectors alone, across fits
        self._graph: Graph | None = None

    def new_table(self, dtype: type | np.dtype, *width: int) -> WritableTable:
        """Return an empty table with a row for each item, cut into the same parts."""
        return self.workspace.table((self.length, *width), dtype, self.parts)

    @cached_property
    def cells(self) -> Cells:
        options = self.workspace.graph
        rows = Numbering.counting(self.length) if self._rows is None else self._rows
        if self.length < max(options.exact_below, 2 * options.cell_rows):
            return Cells(CellIndex.exact(self.table), rows)
        cells = self.known.cells or sort_into_cells(self.workspace, self.table, rows)
        assert cells.probe_ranks is not None
        probes = probes_for_recall(cells.probe_ranks[:, :CALIBRATED_K], options.recall)
        return replace(cells, index=replace(cells.index, probes=probes))

    @cached_property
    def positions(self) -> Table:
        """The position of each row."""
        counting = Numbering.counting(self.length)
        is_in_order = self._rows is None and self.cells.index.centroids is None
        return counting if is_in_order else scatter(self.workspace, counting, self.cells.order)

    @cached_property
    def regions(self) -> list[slice]:
        """Even runs of positions, each as long as one task can hold. Most of an item's neighbours are in its own."""
        most = min(self.workspace.graph.region_rows, _REGION_VALUES // self.width)
        count = 1 if self.cells.index.centroids is None else -(-self.length // most)
        return spans(self.length, -(-self.length // count))

    def graph(self, k: int, *, rough: bool = False) -> Graph:
        """Return a graph with at least `min(k, length - 1)` neighbours an item.

        A rough graph of a large collection may miss twice as many. That saves much time, at little cost in quality.
        """
        k = min(k, self.length - 1)
        if self._graph is None or self._graph.neighbors.shape[1] < k:
            index = self.cells.index
            ranks = self.cells.probe_ranks
            probes = None
            known = self.known.neighbors
            if ranks is not None and k <= CALIBRATION_K:
                recall = self.workspace.graph.recall ** (2 if rough and self.is_large else 1)
                probes = probes_for_recall(ranks[:, :k], recall)
            graph = Graph(*(self.new_table(dtype, *width) for width in ([k], []) for dtype in (np.int32, np.float32)))
            if known is not None and known.shape[1] == k and not rough:
                self.workspace.run("distances", _measure, self.parts, index.vectors, known, graph)
            else:
                shared = SharedIndex.of(self.workspace, index)
                self.workspace.run("neighbours", _search, self.parts, shared, probes, graph)
                self.found_graph = None if rough else graph
            self._graph = graph
        return self._graph

    def cuts(self, dissimilar: Array) -> Table:
        """Return the coded pairs of positions that no graph may join."""
        return self.workspace.share(edges.pair_codes(self.positions[dissimilar] if len(dissimilar) else dissimilar))

    def adjacency(self, k: int, dissimilar: Array, moved: Table | None = None) -> Adjacency:
        """Return the symmetric k-nearest-neighbour graph, with no edge between a dissimilar pair.

        `moved` gives other points by position. Each item then takes the neighbours it has that are nearest there.
        """
        neighbors = self.graph(k, rough=True).neighbors
        if moved is not None and neighbors.shape[1] > k:
            candidates = neighbors
            neighbors = self.workspace.table((self.length, k), np.int32, self.regions)
            self.workspace.run("closest", _closest, self.regions, moved, candidates, neighbors)
        return symmetrised(self.workspace, self.regions, neighbors, k, self.cuts(dissimilar))

    def nearest_rows(self, queries: Array, k: int) -> Neighbors:
        jobs = [queries[span] for span in spans(len(queries), _QUERIES_A_TASK)]
        found = self.workspace.run("search", _nearest_rows, jobs, self.cells, k)
        return Neighbors(np.vstack([near.rows for near in found]), np.vstack([near.distances for near in found]))

    def moved(self, by_position: Table) -> "Space":
        """Return the same items at other points. Identical items all go where the first of them does."""
        return Space(self.workspace, Taken(by_position, self.graph(1).twins), rows=self.cells.order)

    def by_row(self) -> Table:
        return self.table if self._rows is None else scatter(self.workspace, self.table, self._rows)


def _search(part: slice, shared: SharedIndex, probes: int | None, out: Graph) -> None:
    index = shared.around(part)
    near = index.nearest(index.vectors[part], out.neighbors.shape[1] + 1, probes)
    out.write(part, near.without(np.arange(part.start, part.stop)))


def _measure(part: slice, vectors: Table, known: Table, out: Graph) -> None:
    out.write(part, _measured(part, vectors, known))


def _closest(part: slice, vectors: Table, candidates: Table, out: WritableTable) -> None:
    near = _measured(part, vectors, candidates)
    out[part] = np.take_along_axis(near.rows, np.argsort(near.distances, kind="stable")[:, : out.shape[1]], 1)


def _measured(part: slice, vectors: Table, neighbors: Table) -> Neighbors:
    vectors = Held(vectors, part)
    chosen = neighbors[part]
    rows, local = edges.compact(chosen)
    return Neighbors(chosen, distances_to(as_points(vectors[part]), as_points(vectors[rows]), local))


def _nearest_rows(queries: Array, cells: Cells, k: int) -> Neighbors:
    return cells.nearest_rows(queries, k)
