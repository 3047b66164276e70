"""k-means cells, numbered so that a run of cells is a compact region."""

import math

import numpy as np
import scipy

from lsml_dask.arrays import Array, groups
from lsml_dask.neighbors.index import DISTRICT_PROBES, CellIndex
from lsml_dask.neighbors.nearest import as_points, exact_nearest

_FLAT_CELLS = 1024  # up to here, finding a query's districts first saves nothing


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
    """The mean of each group's points; zero for an empty group."""
    shares = (1 / np.bincount(labels, minlength=count)[labels]).astype(points.dtype)
    return scipy.sparse.csr_array((shares, (labels, np.arange(len(labels)))), shape=(count, len(labels))) @ points


def fit_cells(sample: Array, count: int, seed: int) -> CellIndex:
    """About `count` centres. They are found district by district, so the cost grows as √count for each point."""
    sample = as_points(sample)
    districts = kmeans(sample, math.ceil(math.sqrt(count)), seed)
    districts = districts[_tour(districts)]
    kept, centres = [], []
    for district, members in groups(exact_nearest(sample, districts, 1).rows[:, 0]):
        own = kmeans(sample[members], max(1, round(count * len(members) / len(sample))), seed)
        kept.append(district)
        centres.append(own[_tour(own)])
    starts = np.cumsum([0, *map(len, centres)])

    def index(centroids: Array) -> CellIndex:
        if len(centroids) <= _FLAT_CELLS:
            return CellIndex.exact(centroids)
        return CellIndex(centroids, starts, CellIndex.exact(districts[kept]), DISTRICT_PROBES)

    # One round of Lloyd's method over all cells mends the seams between districts.
    centroids = np.concatenate(centres)
    cells = index(centroids).nearest(sample, 1).rows[:, 0]
    used = np.unique(cells)
    centroids[used] = group_means(sample, cells, len(centroids))[used]
    return index(centroids)


def _tour(points: Array) -> Array:
    """An order in which neighbours are near: halve along the widest direction, again and again."""
    if len(points) <= 2:
        return np.arange(len(points))
    centred = points.astype(np.float64) - points.mean(axis=0)
    one_end = centred[np.argmax((centred**2).sum(axis=1))]
    other_end = centred[np.argmax(((centred - one_end) ** 2).sum(axis=1))]
    halves = np.array_split(np.argsort(centred @ (other_end - one_end), kind="stable"), 2)
    return np.concatenate([half[_tour(points[half])] for half in halves])
