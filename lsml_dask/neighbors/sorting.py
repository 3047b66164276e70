"""Sort a table by cell. An item's place in that order is its position."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from lsml_dask.arrays import Array, Table, WritableTable, sample_rows, stable_order
from lsml_dask.compute.exchange import Inbox, Sent, deliver, send, with_parts
from lsml_dask.compute.workspace import Shelf, Workspace
from lsml_dask.neighbors.centroids import fit_centroids
from lsml_dask.neighbors.index import CellIndex, probe_ranks
from lsml_dask.neighbors.nearest import Neighbors, exact_nearest

CALIBRATION_K = 30
_CALIBRATION_QUERIES = 256


@dataclass(frozen=True)
class Cells:
    index: CellIndex
    order: Table  # the row at each position
    probe_ranks: Array | None = None

    def nearest_rows(self, queries: Array, k: int) -> Neighbors:
        near = self.index.nearest(queries, k)
        return Neighbors(self.order[near.rows], near.distances)


class _Assigned(NamedTuple):
    sent: Sent
    near: Neighbors  # to the calibration's queries, with the cell of each in place of its row


def sort_into_cells(workspace: Workspace, table: Table, rows: Table) -> Cells:
    """Sort a table by cell, keeping its order within each. `rows` gives the row of each of its items."""
    (centroids, shares) = fit_centroids(workspace, table)
    parts = workspace.parts(table)
    shelf = workspace.shelf()
    # The same pass finds the true neighbours of a few items, which tell how many cells a search must probe.
    queries = table[sample_rows(table.shape[0], _CALIBRATION_QUERIES, workspace.seed + 1)]
    receivers = len(workspace.light_parts(table))
    expected = workspace.share(np.append(0, np.cumsum(shares)) * receivers)
    sent = []
    truth = Neighbors.none(len(queries), CALIBRATION_K + 1)
    shared = table, rows, centroids, expected, receivers, workspace.share(queries), shelf
    for assigned in workspace.map("assign", _assign, parts, *shared):
        sent.append(assigned.sent)
        truth = truth.merged(assigned.near)

    jobs = [job for job in with_parts(deliver(workspace, shelf, sent, receivers)) if len(job[0])]
    vectors = workspace.table(table.shape, table.dtype, [part for _, part in jobs])
    order = workspace.table(table.shape[:1], np.int32, [part for _, part in jobs])
    sizes = np.zeros(len(centroids), np.int64)
    for cells, counts in workspace.map("shuffle", _sort, jobs, vectors, order):
        sizes[cells] += counts
    ranks = workspace.call("probes", probe_ranks, centroids, queries, truth.rows[:, 1:])
    return Cells(CellIndex(vectors, np.append(0, np.cumsum(sizes)), centroids), order, ranks)


def _assign(
    part: slice,
    table: Table,
    rows: Table,
    centroids: CellIndex,
    expected: Table,
    receivers: int,
    queries: Table,
    shelf: Shelf,
) -> _Assigned:
    """Send each item to where it is expected to stand. Even a cell of a million copies is spread over many tasks."""
    block = table[part]
    bounds = expected[:]
    centroids = replace(centroids, vectors=centroids.vectors[:])
    cells = centroids.nearest(block, 1).rows[:, 0]
    near = exact_nearest(queries[:], block, CALIBRATION_K + 1)
    places = np.interp(cells + np.arange(part.start, part.stop) / table.shape[0], np.arange(len(bounds)), bounds)
    to = np.minimum(places.astype(np.int32), receivers - 1)
    sent = send(shelf, to, cell=cells, row=rows[part].astype(np.int32), vector=block)
    return _Assigned(sent, Neighbors(cells[near.rows], near.distances))


def _sort(job: tuple[Inbox, slice], vectors: WritableTable, order: WritableTable) -> tuple[Array, Array]:
    inbox, part = job
    records = inbox.read()
    by_cell = stable_order(records["cell"] - records["cell"].min())
    vectors[part] = records["vector"][by_cell]
    order[part] = records["row"][by_cell]
    return np.unique(records["cell"], return_counts=True)
