"""The symmetric neighbour graph, in which an item has any number of edges."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lsml_dask.arrays import Array, Rows, Table, WritableTable
from lsml_dask.compute.exchange import Inbox, Sent, deliver, send, with_parts
from lsml_dask.compute.workspace import Shelf, Workspace
from lsml_dask.neighbors import edges


class Edges(NamedTuple):
    """The edges of some items, as the rows of a sparse matrix."""

    bounds: Array
    others: Array


@dataclass(frozen=True)
class Adjacency:
    """The graph by position, with each edge listed at both its ends."""

    runs: Table  # where each item's edges start in `others`, and how many it has
    others: Table

    def degrees(self, positions: Array) -> Array:
        return self.runs[positions][:, 1]

    def edges(self, positions: Rows) -> Edges:
        starts, degrees = self.runs[positions].T
        bounds = np.append(0, np.cumsum(degrees))
        if isinstance(positions, slice):
            return Edges(bounds, self.others[int(starts[0]) : int(starts[0] + bounds[-1])])
        return Edges(bounds, self.others[np.arange(bounds[-1]) + (starts - bounds[:-1]).repeat(degrees)])


def symmetrised(workspace: Workspace, parts: list[slice], neighbors: Table, k: int, cuts: Table) -> Adjacency:
    """Join each item to its first k neighbours, but for the coded pairs in `cuts`."""
    shelf = workspace.shelf()
    sent = workspace.run("edges", _send_edges, parts, neighbors, k, cuts, parts[0].stop, shelf)
    inboxes = with_parts(deliver(workspace, shelf, sent, len(parts)))
    runs = workspace.table((neighbors.shape[0], 2), np.int64, parts)
    others = workspace.table((inboxes[-1][1].stop,), np.int32, [span for _, span in inboxes])
    workspace.run("edges", _receive_edges, list(zip(parts, inboxes, strict=True)), runs, others)
    return Adjacency(runs, others)


def _send_edges(part: slice, neighbors: Table, k: int, cuts: Table, part_rows: int, shelf: Shelf) -> Sent:
    items = np.arange(part.start, part.stop)
    near = neighbors[part][:, :k]
    rows, local = edges.compact(near)
    heads, slots = np.nonzero(
        ~edges.repeated(items, near, neighbors[rows][:, :k][local]) & ~edges.among(items, near, cuts[:])
    )
    codes = edges.pair_codes(np.column_stack([items[heads], near[heads, slots]]))
    return send(shelf, (codes >> 32) // part_rows, code=codes)


def _receive_edges(job: tuple[slice, tuple[Inbox, slice]], runs: WritableTable, others: WritableTable) -> None:
    part, (inbox, span) = job
    codes = np.sort(inbox.read()["code"])
    degrees = np.bincount((codes >> 32) - part.start, minlength=part.stop - part.start)
    runs[part] = np.column_stack([span.start + np.cumsum(degrees) - degrees, degrees])
    others[span] = codes.astype(np.int32)
