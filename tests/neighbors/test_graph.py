import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array

from lsml_dask.compute.workspace import Workspace
from lsml_dask.neighbors import centroids
from lsml_dask.neighbors.nearest import exact_nearest
from lsml_dask.neighbors.space import Space
from lsml_dask.settings import GraphOptions
from tests import references
from tests.support import blobs, nearest, overlap


def in_cells(points, **options):
    layout = GraphOptions(**{"exact_below": 1, "cell_rows": 16, "part_rows": 128} | options)
    return Space(Workspace(graph=layout), points.astype(np.float32))


@given(st.integers(1, 1500), st.integers(1, 9), st.integers(1, 70), st.integers(1, 40), st.sampled_from([0, 1000]))
def test_exact_search_equals_sorting_all_distances(count, queries, width, k, offset):
    rng = np.random.default_rng(count)
    k = min(k, count)
    table, asked = ((rng.normal(size=(n, width)) + offset).astype(np.float32) for n in (count, queries))
    distances = ((asked[:, None].astype(float) - table) ** 2).sum(axis=2)
    near = exact_nearest(asked, table, k)
    np.testing.assert_allclose(near.distances, np.sort(distances)[:, :k], rtol=1e-5)
    np.testing.assert_allclose(near.distances, np.take_along_axis(distances, near.rows, 1), rtol=1e-5)


@pytest.mark.parametrize(("width", "cell_rows"), [(3, 16), (20, 32), (5, 8)], ids=["easy", "hard", "districts"])
def test_cells_reach_the_recall_asked_for(width, cell_rows, monkeypatch):
    points, _ = blobs(2500, width)
    monkeypatch.setattr(centroids, "_FLAT_CELLS", 200)
    space = in_cells(points, cell_rows=cell_rows, recall=0.95)
    index = space.cells.index
    order = space.cells.order
    assert index.probes < len(index.centroids)
    assert (index.centroids.centroids is not None) == (cell_rows == 8)
    assert overlap(order[space.graph(10).neighbors][space.positions[:]], nearest(points, 10)) > 0.93


def test_a_query_gets_the_same_answer_in_any_batch():
    points = blobs(1000)[0].astype(np.float32).round(0)  # full of ties
    index = in_cells(points).cells.index
    together = index.nearest(points[:200], 12)
    for row in range(0, 200, 7):
        alone = index.nearest(points[row : row + 1], 12)
        np.testing.assert_array_equal(alone.rows[0], together.rows[row])


def test_every_place_is_filled_when_the_probed_cells_hold_too_few():
    points = blobs(400)[0]
    rows = in_cells(points).cells.index.nearest(points[:10], 300, probes=1).rows
    assert all(len(set(row)) == 300 and row.min() >= 0 for row in rows)


@pytest.mark.parametrize("distinct", [1, 7])
def test_copies_never_find_themselves(distinct):
    neighbors = in_cells(np.tile(blobs(distinct)[0], (1400 // distinct, 1))).graph(30).neighbors
    assert all(len(set(row) - {item, -1}) == 30 for item, row in enumerate(neighbors))


def test_edges_are_the_symmetric_graph_less_the_dissimilar():
    points = blobs(200)[0].astype(np.float32)
    space = in_cells(points, exact_below=1000)
    expected = references.neighbor_adjacency(points)
    cut = np.argwhere(expected)[:20]
    bounds, others = space.adjacency(6, cut).edges(slice(0, 200))
    found = csr_array((np.ones(len(others)), others, bounds), (200, 200)).toarray()
    np.testing.assert_array_equal(found, expected - references.adjacency(200, cut))
