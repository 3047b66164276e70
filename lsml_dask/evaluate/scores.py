"""Retrieval scores of any embedding, in bounded memory: queries go in batches, and the table is read in blocks."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from lsml_dask.arrays import Array, Table, block_rows, groups, sample_rows, spans
from lsml_dask.errors import InputError
from lsml_dask.features.projection import squared_distances
from lsml_dask.neighbors.nearest import exact_nearest

_DISTANCES = 48 << 20  # float32 distances held at once
_KMEANS_VALUES = 16 << 20


@dataclass(frozen=True)
class Retrieval:
    purity: Array  # the mean over the queries, for k = 1, 2, …
    purities: Array  # of each query, at the largest k
    precisions: Array  # the average precision of each query; NaN for one that has no classmate

    @property
    def mean_average_precision(self) -> float:
        return 0.0 if np.isnan(self.precisions).all() else float(np.nanmean(self.precisions))


def _checked(embedding: Table, labels: ArrayLike) -> Array:
    labels = np.asarray(labels)
    if len(embedding.shape) != 2 or labels.shape != embedding.shape[:1]:
        raise InputError(f"An embedding of shape {embedding.shape} needs one label a row, not {labels.shape}.")
    return labels


def _rows(selection: ArrayLike | None, length: int) -> Array:
    return np.arange(length) if selection is None else np.arange(length)[np.asarray(selection)]


def _distance_rows(embedding: Table, queries: Array, gallery: Array | None) -> Iterator[Array]:
    """Yield each query's squared distances to all rows. Its own, and those outside the gallery, are infinite."""
    length, width = embedding.shape
    for batch in spans(len(queries), max(1, min(1024, _DISTANCES // length))):
        points = np.asarray(embedding[queries[batch]])
        distances = np.empty((len(points), length), np.float32)
        for span in spans(length, block_rows(max(width, len(points)))):
            distances[:, span] = squared_distances(points, np.asarray(embedding[span]))
        distances[np.arange(len(points)), queries[batch]] = np.inf
        if gallery is not None:
            distances[:, ~gallery] = np.inf
        yield from distances


def retrieval(embedding: Table, labels: ArrayLike, k: int, queries: Array, gallery: Array | None = None) -> Retrieval:
    """Score purity up to k, and mAP. Only the items in the `gallery` mask are ranked, and never the query itself."""
    labels = _checked(embedding, labels)
    k = min(k, (len(labels) if gallery is None else int(gallery.sum())) - 1)
    if k < 1 or not len(queries):
        raise InputError("Scoring needs k ≥ 1, at least one query, and at least two items.")
    hits = np.zeros(k)
    purities = np.empty(len(queries))
    precisions = np.full(len(queries), np.nan)
    for number, distances in enumerate(_distance_rows(embedding, queries, gallery)):
        ordered = np.sort(distances)
        is_relevant = labels == labels[queries[number]]
        nearest = np.flatnonzero(distances <= ordered[k - 1])
        is_hit = is_relevant[nearest[np.argsort(distances[nearest], kind="stable")[:k]]]
        hits += is_hit
        purities[number] = is_hit.mean()
        wanted = np.sort(distances[is_relevant & np.isfinite(distances)])
        if len(wanted):  # items at one distance are retrieved together, as in scikit-learn
            precisions[number] = np.mean(wanted.searchsorted(wanted, "right") / ordered.searchsorted(wanted, "right"))
    return Retrieval(np.cumsum(hits) / np.arange(1, k + 1) / len(queries), purities, precisions)


def partner_ranks(embedding: Table, pairs: Array, gallery: Array | None = None) -> Array:
    """Find where each pair's second item stands in the results of its first, from 1. Ties share a rank."""
    queries, which = np.unique(pairs[:, 0], return_inverse=True)
    ranks = np.empty(len(pairs))
    for (_, of_query), distances in zip(groups(which), _distance_rows(embedding, queries, gallery), strict=True):
        ordered = np.sort(distances)
        wanted = distances[pairs[of_query, 1]]
        ranks[of_query] = (ordered.searchsorted(wanted) + ordered.searchsorted(wanted, "right") + 1) / 2
    return ranks


def purity_curve(embedding: Table, labels: ArrayLike, k: int = 20, queries: ArrayLike | None = None) -> Array:
    """Compute cumulative neighbour purity: for 1 to k neighbours, the share that have the query's label.

    Parameters
    ----------
    embedding : array of shape (n_samples, n_features)
        NumPy, memory-mapped, zarr or dask. It is read in blocks.
    labels : array-like of shape (n_samples,)
    k : int, default=20
    queries : array-like, optional
        Row numbers or a mask. By default all rows.

    Returns
    -------
    ndarray of shape (min(k, n_samples - 1),)

    Examples
    --------
    >>> embedding, labels = np.array([[0.0], [1.0], [5.0], [6.0]]), ["a", "a", "b", "b"]
    >>> purity_curve(embedding, labels, k=2).tolist()
    [1.0, 0.5]
    """
    return retrieval(embedding, labels, k, _rows(queries, embedding.shape[0])).purity


def mean_average_precision(embedding: Table, labels: ArrayLike, queries: ArrayLike | None = None) -> float:
    """Compute the average precision of the whole ranking, as a mean over the queries that have a classmate.

    Parameters
    ----------
    embedding : array of shape (n_samples, n_features)
        NumPy, memory-mapped, zarr or dask. It is read in blocks.
    labels : array-like of shape (n_samples,)
    queries : array-like, optional
        Row numbers or a mask. By default all rows.

    Returns
    -------
    float

    Examples
    --------
    >>> embedding, labels = np.array([[0.0], [1.0], [5.0], [6.0]]), ["a", "a", "b", "b"]
    >>> mean_average_precision(embedding, labels)
    1.0
    """
    return retrieval(embedding, labels, 1, _rows(queries, embedding.shape[0])).mean_average_precision


def knn_accuracy(embedding: Table, labels: ArrayLike, train: ArrayLike, k: int = 3) -> float:
    """Score a vote among the k nearest `train` rows by its accuracy on all others. The nearest breaks a tie.

    Parameters
    ----------
    embedding : array of shape (n_samples, n_features)
        NumPy, memory-mapped, zarr or dask. It is read in blocks.
    labels : array-like of shape (n_samples,)
    train : array-like
        Row numbers or a mask.
    k : int, default=3

    Returns
    -------
    float

    Examples
    --------
    >>> embedding, labels = np.array([[0.0], [1.0], [5.0], [6.0]]), ["a", "a", "b", "b"]
    >>> knn_accuracy(embedding, labels, train=[0, 3], k=1)
    1.0
    """
    labels = _checked(embedding, labels)
    known = _rows(train, len(labels))
    tested = np.setdiff1d(np.arange(len(labels)), known)
    if not len(known) or not len(tested):
        raise InputError("kNN accuracy needs some rows to train on and some left to test.")
    size = block_rows(embedding.shape[1])
    origin = np.asarray(embedding[known[:1]])  # distances are taken in float32, which a large offset would drown
    correct = 0
    for batch in spans(len(tested), size):
        points = np.asarray(embedding[tested[batch]]) - origin
        found = None
        for span in spans(len(known), size):
            near = exact_nearest(points, np.asarray(embedding[known[span]]) - origin, min(k, len(known)))
            near.rows[:] += span.start
            found = near if found is None else found.merged(near)
        assert found is not None
        votes = labels[known[found.rows]]
        winner = (votes[:, :, None] == votes[:, None, :]).sum(axis=2).argmax(axis=1)
        correct += int((votes[np.arange(len(votes)), winner] == labels[tested[batch]]).sum())
    return correct / len(tested)


def rand_index(embedding: Table, labels: ArrayLike, seed: int = 0) -> float:
    """Compute the Rand index of k-means with one cluster a class. The centres of a large table come from a sample.

    Parameters
    ----------
    embedding : array of shape (n_samples, n_features)
        NumPy, memory-mapped, zarr or dask. It is read in blocks.
    labels : array-like of shape (n_samples,)
    seed : int, default=0

    Returns
    -------
    float

    Examples
    --------
    >>> embedding, labels = np.array([[0.0], [1.0], [5.0], [6.0]]), ["a", "a", "b", "b"]
    >>> rand_index(embedding, labels)
    1.0
    """
    from sklearn.cluster import KMeans
    from sklearn.metrics import rand_score

    labels = _checked(embedding, labels)
    length, width = embedding.shape
    sample = np.asarray(embedding[sample_rows(length, _KMEANS_VALUES // width, seed)])
    model = KMeans(len(np.unique(labels)), n_init=10, random_state=seed).fit(sample)
    clusters = [model.predict(np.asarray(embedding[span])) for span in spans(length, block_rows(width))]
    return float(rand_score(labels, np.concatenate(clusters)))
