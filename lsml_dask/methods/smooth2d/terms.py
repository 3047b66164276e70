"""The terms of 2DSML, accumulated over tasks in one pass."""

import numpy as np

from lsml_dask.arrays import Array, Table, spans_of
from lsml_dask.compute.exchange import Inbox, Sent, deliver, send
from lsml_dask.compute.workspace import Inline, Shelf, Workspace
from lsml_dask.features.passes import moments
from lsml_dask.features.pca import Moments
from lsml_dask.feedback.feedback import Feedback
from lsml_dask.methods.accumulation import pair_scatter, scatter_of_rows, similar_scatter, summed
from lsml_dask.methods.smooth2d.metric import GRAPH_NEIGHBORS, Terms
from lsml_dask.methods.smooth2d.propagation import Entries, given_entries, propagate, symmetric
from lsml_dask.neighbors.adjacency import Adjacency
from lsml_dask.neighbors.space import Space

_ENTRIES_A_TASK = 2048


def accumulate(space: Space, feedback: Feedback, graph: str) -> tuple[Moments, Terms]:
    """Return the rows' moments, and the terms of the named graph."""
    workspace = space.workspace
    spread = moments(workspace, space.table)
    neighbors = similar = dissimilar = np.zeros((space.width,) * 2)
    if graph == "neighbors":
        neighbors = graph_scatter(space, space.adjacency(GRAPH_NEIGHBORS, feedback.dissimilar))
    if graph == "propagated":
        similar, dissimilar = propagated_scatters(space, feedback)
    elif graph != "none":
        similar = similar_scatter(workspace, space.table, feedback)
        dissimilar = pair_scatter(workspace, space.table, feedback.dissimilar, feedback.dissimilar_weights)
    return spread, Terms(spread.covariance, neighbors, similar, dissimilar)


def graph_scatter(space: Space, adjacency: Adjacency) -> Array:
    vectors = space.cells.index.vectors
    return summed(vectors, space.workspace.map("X L Xᵀ", _graph_part, space.parts, vectors, adjacency))


def _graph_part(part: slice, vectors: Table, adjacency: Adjacency) -> Array:
    bounds, others = adjacency.edges(part)
    pairs = np.column_stack([np.arange(part.start, part.stop).repeat(np.diff(bounds)), others])
    pairs = pairs[pairs[:, 0] < pairs[:, 1]]
    return scatter_of_rows(vectors, pairs, np.ones(len(pairs)))


def propagated_scatters(space: Space, feedback: Feedback) -> tuple[Array, Array]:
    """Return X L Xᵀ of the positive and of the negative part of S³ML's graph, which goes from task to task."""
    workspace = space.workspace
    similar, weights = feedback.all_similar()
    totals = np.zeros((2, space.width, space.width))
    pairs = space.positions[np.concatenate([similar, feedback.dissimilar])]
    given = given_entries(pairs, np.append(weights, -feedback.dissimilar_weights))
    cuts = np.unique(np.searchsorted(given.columns, given.columns[::_ENTRIES_A_TASK]))  # no column is cut in two
    jobs = [given.where(span) for span in spans_of(np.diff(cuts, append=len(given.columns)))]
    if jobs:
        adjacency = space.adjacency(GRAPH_NEIGHBORS, feedback.dissimilar)
        shelf = workspace.shelf()
        sent = workspace.run("propagation", _propagate, jobs, adjacency, space.parts[0].stop, shelf)
        inboxes = [inbox for inbox in deliver(workspace, shelf, sent, len(space.parts)) if len(inbox)]
        totals = sum(workspace.map("X L Xᵀ", _propagated_part, inboxes, space.cells.index.vectors), totals)
    return totals[0], totals[1]


def _propagate(given: Entries, adjacency: Adjacency, part_rows: int, shelf: Shelf) -> Sent:
    entries = propagate(given, adjacency)
    return send(shelf, np.minimum(entries.rows, entries.columns) // part_rows, **entries._asdict())


def _propagated_part(inbox: Inbox, vectors: Table) -> Array:
    records = inbox.read()
    rows, columns, weights = symmetric(Entries(*(records[name] for name in Entries._fields)))
    pairs = np.column_stack([rows, columns])
    inline = Workspace(Inline())
    return np.array(
        [pair_scatter(inline, vectors, pairs[part], np.abs(weights[part])) for part in (weights > 0, weights < 0)]
    )
