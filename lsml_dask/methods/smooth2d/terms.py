"""The terms of 2DSML, accumulated over tasks in one pass."""

import numpy as np

from lsml_dask.arrays import Array
from lsml_dask.compute.tables import Table
from lsml_dask.features.pca import Moments
from lsml_dask.features.reduction import moments
from lsml_dask.feedback.feedback import Feedback
from lsml_dask.methods.accumulation import pair_scatter, scatter_of_rows, similar_scatter, summed
from lsml_dask.methods.smooth2d.metric import GRAPH_NEIGHBORS, Terms
from lsml_dask.methods.smooth2d.propagation import propagate
from lsml_dask.neighbors.space import Space


def accumulate(space: Space, feedback: Feedback, graph: str) -> tuple[Moments, Terms]:
    workspace, spread = space.workspace, moments(space.workspace, space.table)
    neighbors = similar = dissimilar = np.zeros((space.width,) * 2)
    if graph == "neighbors":
        neighbors = graph_scatter(space, space.edges(GRAPH_NEIGHBORS, feedback.dissimilar))
    if graph == "propagated":
        similar, dissimilar = propagated_scatters(space, feedback)
    elif graph != "none":
        similar = similar_scatter(workspace, space.table, feedback)
        dissimilar = pair_scatter(workspace, space.table, feedback.dissimilar, feedback.dissimilar_weights)
    return spread, Terms(spread.covariance, neighbors, similar, dissimilar)


def graph_scatter(space: Space, edges: Table) -> Array:
    vectors = space.cells.index.vectors
    return summed(vectors, space.workspace.map("X L Xᵀ", _graph_part, space.parts, vectors, edges))


def _graph_part(part: slice, vectors: Table, edges: Table) -> Array:
    pairs = _edge_list(part, edges)
    return scatter_of_rows(vectors, pairs, np.ones(len(pairs)))


def propagated_scatters(space: Space, feedback: Feedback) -> tuple[Array, Array]:
    """Of the positive and of the negative part of S³ML's graph."""
    edges, degree = space.edges(GRAPH_NEIGHBORS, feedback.dissimilar), np.zeros(space.length, np.int32)
    for part in space.parts:
        np.add.at(degree, _edge_list(part, edges).ravel(), 1)

    def edges_at(positions: Array) -> Array:
        return np.concatenate(
            space.workspace.run("propagation", _edges_at, space.parts, edges, space.workspace.share(positions))
        )

    similar, similar_weights = feedback.all_similar()
    given = space.positions[np.concatenate([similar, feedback.dissimilar])]
    pairs, weights = propagate(given, np.append(similar_weights, -feedback.dissimilar_weights), degree, edges_at)
    positive, negative = (
        pair_scatter(space.workspace, space.cells.index.vectors, pairs[chosen], np.abs(weights[chosen]))
        for chosen in (weights > 0, weights < 0)
    )
    return positive, negative


def _edges_at(part: slice, edges: Table, positions: Table) -> Array:
    pairs = _edge_list(part, edges)
    return pairs[np.isin(pairs, positions[:]).any(axis=1)]


def _edge_list(part: slice, edges: Table) -> Array:
    block = edges[part]
    heads, slots = np.nonzero(block >= 0)
    return np.column_stack([heads + part.start, block[heads, slots]])
