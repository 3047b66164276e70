"""k-means, with the centres numbered so that a run of them lies close together."""

import numpy as np
import scipy

from lsml_dask.arrays import Array
from lsml_dask.neighbors.nearest import as_points


def kmeans(points: Array, count: int, seed: int, rounds: int = 8) -> Array:
    import faiss

    if count >= len(points):
        return as_points(points)
    mean = points.mean(axis=0, dtype=np.float64)
    centred = as_points(points - mean.astype(points.dtype))
    model = faiss.Kmeans(points.shape[1], count, niter=rounds, seed=seed, min_points_per_centroid=1)
    threads = faiss.omp_get_max_threads()
    faiss.omp_set_num_threads(1)  # the task has one core, and the centres must not depend on the machine's count
    try:
        model.train(centred)
    finally:
        faiss.omp_set_num_threads(threads)
    return as_points(model.centroids + mean)


def group_means(points: Array, labels: Array, count: int) -> Array:
    """Return the mean of each group's points, or zero for an empty group."""
    shares = (1 / np.bincount(labels, minlength=count)[labels]).astype(points.dtype)
    return scipy.sparse.csr_array((shares, (labels, np.arange(len(labels)))), shape=(count, len(labels))) @ points


def toured_kmeans(points: Array, count: int, seed: int) -> Array:
    centres = kmeans(as_points(points), count, seed)
    return centres[_tour(centres)]


def _tour(points: Array) -> Array:
    """Order points so that neighbours are near, by halving them along their widest direction again and again."""
    if len(points) <= 2:
        return np.arange(len(points))
    centred = points.astype(np.float64) - points.mean(axis=0)
    one_end = centred[np.argmax((centred**2).sum(axis=1))]
    other_end = centred[np.argmax(((centred - one_end) ** 2).sum(axis=1))]
    halves = np.array_split(np.argsort(centred @ (other_end - one_end), kind="stable"), 2)
    return np.concatenate([half[_tour(points[half])] for half in halves])
