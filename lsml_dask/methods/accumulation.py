"""X L Xᵀ of pairs and of classes, accumulated over tasks."""

from collections.abc import Iterable

import numpy as np

from lsml_dask.arrays import Array, Table, block_rows, spans
from lsml_dask.compute.workspace import Workspace
from lsml_dask.feedback.feedback import Feedback
from lsml_dask.methods.scatter import ClassMoments, class_moments, class_scatter, edge_scatter
from lsml_dask.neighbors.edges import compact


def summed(table: Table, scatters: Iterable[Array]) -> Array:
    return sum(scatters, np.zeros((table.shape[1],) * 2))


def scatter_of_rows(table: Table, pairs: Array, weights: Array) -> Array:
    if not len(pairs):
        return np.zeros((table.shape[1],) * 2)
    rows, local = compact(pairs)
    return edge_scatter(table[rows], local[:, 0], local[:, 1], weights)


def pair_scatter(workspace: Workspace, table: Table, pairs: Array, weights: Array) -> Array:
    """Sum the outer products of the pairs' differences, by weight."""
    rows = 2 * block_rows(table.shape[1])
    jobs = spans(len(pairs), max(rows, 1 << 20) if table.shape[0] <= 2 * rows else rows)
    shared = workspace.share(pairs), workspace.share(weights)
    return summed(table, workspace.map("pairs", _pair_part, jobs, table, *shared))


def _pair_part(span: slice, table: Table, pairs: Table, weights: Table) -> Array:
    return scatter_of_rows(table, pairs[span], weights[span])


def within_scatter(workspace: Workspace, table: Table, rows: Array, classes: Array, *, as_pairs: bool) -> Array:
    """Sum the scatter of each class about its mean or, with `as_pairs`, that of all the pairs within each class."""
    sizes = np.bincount(classes)
    weights = sizes.astype(np.float64) if as_pairs else np.ones(len(sizes))
    second = np.zeros((table.shape[1],) * 2)
    sums = np.zeros((len(sizes), table.shape[1]))
    # Each item is measured from the first of its class, so that a class of copies has no scatter at all.
    firsts = rows[np.unique(classes, return_index=True)[1]]
    shared = [workspace.share(array) for array in (rows, firsts[classes], classes, weights[classes])]
    for part in workspace.map("classes", _class_part, spans(len(rows), block_rows(table.shape[1])), table, *shared):
        second += part.second
        sums[part.classes] += part.sums
    return class_scatter(second, sums, sizes, weights)


def _class_part(span: slice, table: Table, rows: Table, firsts: Table, classes: Table, weights: Table) -> ClassMoments:
    origins, local = np.unique(firsts[span], return_inverse=True)
    return class_moments(table[rows[span]] - table[origins].astype(np.float64)[local], classes[span], weights[span])


def similar_scatter(workspace: Workspace, table: Table, feedback: Feedback) -> Array:
    """Return the scatter of the similar pairs, with labels counted as all their pairs."""
    within = within_scatter(workspace, table, feedback.labelled, feedback.classes, as_pairs=True)
    return within + pair_scatter(workspace, table, feedback.similar, feedback.similar_weights)
