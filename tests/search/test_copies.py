"""Copies among vectors are grouped in every kind of generation, and other items are not."""

import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

from lsml_dask.compute.workspace import Workspace
from lsml_dask.index.copies import copy_groups, lacks_sketches, lowest_linked
from lsml_dask.neighbors.copies import MAX_GROUP, CopyRule, find_copies, fit_copy_rule
from lsml_dask.neighbors.index import CellIndex
from lsml_dask.neighbors.space import Space
from lsml_dask.settings import GraphOptions
from lsml_dask.storage import schema
from lsml_dask.storage.store import Store
from tests.promises.test_formats import fixture_photos
from tests.support import SMALL_CELLS, blobs, frozen_store, index, picture

POINTS = blobs(600, 24)[0]


def near(points, seed=0):
    return points + 0.1 * np.random.default_rng(seed).normal(size=points.shape)


def grouped(points, rule=None, neighbors=0, **graph):
    """With `neighbors`, they are read off a graph of so many."""
    space = Space(Workspace(graph=GraphOptions(**graph)), points.astype(np.float32))
    rule = rule or fit_copy_rule(space.workspace, space.cells)
    found = space.graph(neighbors) if neighbors else None
    return lowest_linked(find_copies(space.workspace, space.cells, rule, graph=found), len(points))


def groups_in(store, generation=None):
    opened = Store.open(store).generation(generation)
    ids = opened[schema.IDS][:]
    groups = copy_groups(opened)
    assert groups.dtype == np.int32 and (groups[groups] == groups).all() and (groups <= np.arange(len(ids))).all()
    return sorted(sorted(ids[groups == first].tolist()) for first in np.flatnonzero(np.bincount(groups) > 1))


@given(st.integers(1, MAX_GROUP), st.integers(0, 99), st.sampled_from([0, 3, 30]))
def test_the_groups_are_those_of_the_definition(count, seed, neighbors):
    rng = np.random.default_rng(seed)
    rule = CopyRule(0.42, 300.5)
    points = np.round(rng.normal(size=(count, 2)) * 10 ** rng.uniform(0, 3, (count, 1)))
    joined = np.zeros((count, count), bool)
    for item, distances in enumerate(cdist(points, points)):
        for reach in distances[distances <= rule.radius]:
            beyond = distances[distances > reach]
            if reach == 0 or (len(beyond) and reach <= rule.ratio * beyond.min()):
                joined[item] |= distances <= reach
    components = connected_components(joined, directed=False)[1]
    expected = [np.argmax(components == component) for component in components]
    np.testing.assert_array_equal(grouped(points, rule, neighbors), expected)


@given(st.integers(0, 99), st.sampled_from([2, 8]), st.sampled_from([10, 30]))
def test_a_graph_gives_the_groups_that_a_search_does(seed, width, neighbors):
    rng = np.random.default_rng(seed)
    rule = CopyRule(0.42, 5.0)
    origins = np.arange(12).repeat(rng.integers(1, 90, 12))
    spreads = 10 ** rng.uniform(-2, -0.3, (12, 1))
    points = rng.normal(size=(12, width))[origins] + spreads[origins] * rng.normal(size=(len(origins), width))
    np.testing.assert_array_equal(grouped(points, rule, neighbors, part_rows=256), grouped(points, rule))


def test_a_graph_spares_nearly_every_item_its_search(monkeypatch):
    searched = []
    plain = CellIndex.nearest

    def counted(index, queries, k, probes=None):
        searched.append(len(queries) * (k > MAX_GROUP))
        return plain(index, queries, k, probes)

    monkeypatch.setattr(CellIndex, "nearest", counted)
    grouped(np.random.default_rng(0).uniform(size=(3000, 5)), CopyRule(0.42, 10.0), 30)
    assert searched and sum(searched) <= 30


@pytest.mark.parametrize("graph", [{}, SMALL_CELLS["graph"] | {"cell_rows": 64}])
@pytest.mark.parametrize(("originals", "copies"), [(600, 1), (5, 1), (5, MAX_GROUP - 1), (40, 20), (40, 40)])
@pytest.mark.parametrize("neighbors", [0, 30])
def test_copies_are_grouped_however_many_there_are(originals, copies, graph, neighbors):
    origins = np.append(np.arange(600), np.arange(originals).repeat(copies))
    assert (grouped(near(POINTS[origins]), None, neighbors, **graph) == origins).mean() >= (0.99 if graph else 1)


@pytest.mark.parametrize("graph", [{}, SMALL_CELLS["graph"]])
@pytest.mark.parametrize("distinct", [1, 7])
@pytest.mark.parametrize("neighbors", [0, 30])
def test_identical_items_are_grouped_in_any_number(distinct, graph, neighbors):
    origins = np.arange(1000) % distinct
    np.testing.assert_array_equal(grouped(POINTS[origins], None, neighbors, **graph), origins)


def test_large_groups_do_not_pass_for_few_dimensions():
    points = blobs(600, 8)[0]
    origins = np.append(np.arange(600), np.arange(50).repeat(30))
    space = Space(Workspace(), near(points[origins]).astype(np.float32))
    assert fit_copy_rule(space.workspace, space.cells).ratio == 0.42


@pytest.mark.parametrize("width", [1, 2, 5])
def test_a_dense_region_does_not_chain_and_few_dimensions_give_few_groups_by_chance(width):
    rng = np.random.default_rng(0)
    points = np.vstack([rng.uniform(size=(1500, width)), rng.uniform(10, 30, (1500, width))])
    sizes = np.bincount(grouped(points))
    assert sizes.max() <= 4 and (sizes == 1).sum() >= 0.97 * len(points)


@pytest.mark.parametrize("origins", [[0], [0, 1], [0, 0, 2], [0, 1, 2, 3, 2]])
def test_a_tiny_archive(origins):
    assert grouped(near(POINTS[origins])).tolist() == origins


def test_nights_removals_and_forgetting_keep_the_groups(tmp_path, store, lsml):
    items = {f"n{number}": point for number, point in enumerate(POINTS)} | {"a0": near(POINTS[0])}

    def night(new, gone=(), **options):
        items.update(new)
        for name in gone:
            del items[name]
        np.savez(tmp_path / "in.npz", X=list(items.values()), ids=list(items))
        index(tmp_path / "in.npz", store, **options)
        return groups_in(store)

    assert night({}, method="none", set=SMALL_CELLS, refit="never") == [["a0", "n0"]]
    new = {"b0": near(POINTS[0], 1), "a5": near(POINTS[5]), "x": -POINTS[9], "y": near(-POINTS[9])}
    assert night(new, ["n1", "n2"]) == [["a0", "b0", "n0"], ["a5", "n5"], ["x", "y"]]
    expected = [["a0", "b0"], ["n7", "n8"], ["x", "y", "z"]]
    assert night({"z": -POINTS[9], "a5": -POINTS[5], "n7": near(POINTS[8])}, ["n0", "n3", "n4"]) == expected
    assert Store.open(store).generation().deltas and groups_in(store, 1) == [["a0", "n0"]]
    assert lsml("forget", store, "x", "a0").status == 0
    assert groups_in(store) == (expected := [["n7", "n8"], ["y", "z"]])
    assert night({}, ["x", "a0"], refit="always", method="mahalanobis") == expected
    assert night({}, method="lsml") == expected


def test_a_night_of_many_identical_items_joins_them_to_the_old_one(tmp_path, store):
    for count in (0, 100):
        np.save(tmp_path / "in.npy", POINTS[np.append(np.arange(600), np.full(count, 3))])
        index(tmp_path / "in.npy", store, method="none", refit="never")
    assert Store.open(store).generation().deltas and [len(group) for group in groups_in(store)] == [101]


def test_a_dissimilar_mark_parts_two_with_or_without_a_refit(tmp_path, store):
    np.save(tmp_path / "in.npy", np.vstack([POINTS[:100], POINTS[0] + [[0.001], [0.05], [0.051]]]))
    index(tmp_path / "in.npy", store, method="none")
    assert groups_in(store) == [["0", "100", "101", "102"]]
    (tmp_path / "pairs.csv").write_text("a,b,similar\n100,101,0\n")
    for refit in ("never", "always"):
        index(tmp_path / "in.npy", store, pairs=tmp_path / "pairs.csv", refit=refit)
        assert groups_in(store) == [["0", "100"], ["101", "102"]]


def test_format_1_finds_them_when_asked_and_stores_them_at_its_next_run(tmp_path):
    old = frozen_store("format-1-no-refit", tmp_path)
    assert groups_in(old) == []
    photos = fixture_photos(tmp_path / "photos", range(1, 14))
    # Both are new: the fixture's pictures are so tiny that its small copies of them are made otherwise today.
    picture(50, (12, 8)).save(photos / "new.bmp")
    picture(50, (12, 8)).save(photos / "copy.png")
    index(photos, old, no_refit=True)
    assert not lacks_sketches(Store.open(old).generation()) and groups_in(old) == [["copy.png", "new.bmp"]]


def test_reading_the_groups_compiles_nothing(taught):
    program = "import sys; from lsml_dask.index.copies import *; from lsml_dask.storage.store import Store\n"
    program += "copy_groups(Store.open(sys.argv[1]).generation()); sys.exit('numba' in sys.modules)"
    subprocess.run([sys.executable, "-c", program, taught], check=True)
