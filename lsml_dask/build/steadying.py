"""Leave in place each item that a steady refit would hardly move.

One more click shifts nearly every item a little, and that reorders results which are all but tied. An item is compared
with where it was published, so small shifts cannot add up: it always lies near where the last fit would put it.
"""

from typing import NamedTuple

import numpy as np

from lsml_dask.arrays import Array, Table, WritableTable, as_slice
from lsml_dask.neighbors.space import Graph, Space

SLACK = 0.25  # of the distance to the nearest different item, before the local step


class _Places(NamedTuple):
    """Where the rows are and were, and the graph of the local step's inputs."""

    fitted: Table
    published: Table  # the last generation's embeddings
    old_rows: Table  # each row's number there, or -1 for a new item
    graph: Graph
    positions: Table  # in the graph, by row
    rows: Table  # by position

    def settled(self, rows: Array) -> Array:
        """Return the published place of each of these old items, or its fitted one if that is beyond the slack."""
        fitted = self.fitted[as_slice(rows)]
        published = self.published[as_slice(self.old_rows[as_slice(rows)])]
        gaps = np.nan_to_num(self.graph.gaps[self.positions[as_slice(rows)]], posinf=0)
        stays = ((fitted - published) ** 2).sum(axis=1) <= SLACK**2 * gaps
        return np.where(stays[:, None], published, fitted)

    def nearest_old(self, rows: Array) -> Array:
        """Return the nearest old item to each of these, or -1 if all its neighbours are new."""
        positions = self.graph.neighbors[self.positions[rows]]
        neighbors = self.rows[positions.ravel()].reshape(positions.shape)
        is_old = self.old_rows[neighbors.ravel()].reshape(positions.shape) >= 0
        return np.where(is_old.any(axis=1), neighbors[np.arange(len(rows)), is_old.argmax(axis=1)], -1)


def steadied(inputs: Space, fitted: Table, published: Table, old_rows: Table) -> Table:
    """Return where a local step has `fitted` the rows of `inputs`, but keep the `published` places that are near."""
    workspace = inputs.workspace
    places = _Places(
        fitted, published, workspace.share(old_rows), inputs.graph(1), inputs.positions, inputs.cells.order
    )
    out = inputs.new_table(np.float32, fitted.shape[1])
    workspace.run("steadying", _steady, inputs.parts, places, out)
    return out


def _steady(part: slice, places: _Places, out: WritableTable) -> None:
    rows = np.arange(part.start, part.stop)
    block = np.array(places.fitted[part], np.float32)
    is_old = places.old_rows[part] >= 0
    if is_old.any():
        block[is_old] = places.settled(rows[is_old])
    if not is_old.all():  # a new item keeps its offset from the nearest old one, so a copy lands on its original
        new = np.flatnonzero(~is_old)
        guides = places.nearest_old(rows[new])
        guided = new[guides >= 0]
        if len(guided):
            guides = guides[guides >= 0]
            block[guided] = places.settled(guides) + (block[guided] - places.fitted[guides])
    out[part] = block
