"""Choose how many principal axes to keep, by how well the items' neighbours survive."""

import numpy as np

from lsml_dask.arrays import Array, sample_rows
from lsml_dask.features.projection import Projection, squared_distances

WIDTHS = 60, 96, 128, 192, 256
SAMPLE_ROWS = 4096

_QUERIES = 512
_NEIGHBORS = 10
_TRUE_NEIGHBORS = 20  # a neighbour survives if it is among this many by the full vectors: nearly tied ones may swap
_SERVED = 0.9  # the share of the queries that must lose at most one. A mean would hide a part of the archive.


def choose_width(sample: Array, axes: Projection) -> int:
    """Return the narrowest of `WIDTHS` at which the first of these principal axes keep the sample's neighbours."""
    if len(sample) <= _TRUE_NEIGHBORS + 1:
        return WIDTHS[0]
    queries = sample_rows(len(sample), _QUERIES, 0)
    reduced = axes.apply(sample)
    full = _distances_to_others(sample, queries)
    reach = np.partition(full, _TRUE_NEIGHBORS - 1, axis=1)[:, _TRUE_NEIGHBORS - 1, None]
    reach += 1e-9 * np.median(full)  # copies are tied, but for rounding
    for width in WIDTHS:
        found = np.argpartition(_distances_to_others(reduced[:, :width], queries), _NEIGHBORS, axis=1)[:, :_NEIGHBORS]
        lost = (np.take_along_axis(full, found, axis=1) > reach).sum(axis=1)
        if width >= axes.width or np.mean(lost <= 1) >= _SERVED:
            return width
    return WIDTHS[-1]


def _distances_to_others(points: Array, queries: Array) -> Array:
    distances = squared_distances(points[queries], points)
    distances[np.arange(len(queries)), queries] = np.inf
    return distances
