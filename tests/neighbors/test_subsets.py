"""Subsets of an index, and the scan that needs no kernels."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from lsml_dask.compute.workspace import Workspace
from lsml_dask.neighbors import nearest
from lsml_dask.neighbors.space import Space
from lsml_dask.neighbors.subsets import subset
from lsml_dask.settings import GraphOptions
from tests.support import blobs, overlap


@given(st.integers(1, 300), st.integers(1, 70), st.integers(1, 12), st.sampled_from([0, 1e4]), st.integers(0, 9))
def test_numpy_and_the_kernels_give_the_very_same_neighbours(count, width, k, offset, seed):
    rng = np.random.default_rng(seed)
    points = nearest.as_points(offset + rng.normal(size=(count, width)))[rng.integers(count, size=count)]
    plain = nearest.Neighbors.none(1, k)
    nearest._scan_plainly(points[0], points, [slice(0, count // 2), slice(count // 2, count)], plain)
    for batch in (2, 8):
        found = nearest.exact_nearest(points[[0] * batch], points, k)
        assert np.array_equal(found.rows[:1], plain.rows) and np.array_equal(found.distances[:1], plain.distances)


def test_a_subset_is_searched_well_from_outside_though_strays_lie_among_the_others():
    points, labels = blobs(12_000, 3, 4, spread=0.3)
    cells = Space(Workspace(graph=GraphOptions(cell_rows=8)), nearest.as_points(points)).cells
    vectors = cells.index.vectors[:]
    rows = cells.order[:]
    chosen = np.flatnonzero((labels[rows] == 1) | (rows % 100 == 2))
    queries = points[labels == 0][:60]
    index = subset(cells.index, chosen)
    assert len(index.starts) > 200
    assert overlap(np.argsort(cdist(queries, vectors[chosen]))[:, :20], index.nearest(queries, 20).rows) > 0.97
