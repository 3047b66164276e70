"""Facets, widths and unit lengths, through real stores. An item has a shape and a colour, each in a column."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from lsml_dask import open_index
from lsml_dask.errors import InputError
from lsml_dask.evaluate import purity_curve
from lsml_dask.features.projection import unit_rows
from lsml_dask.storage.store import Store
from tests.support import blobs, index, judged_lists, matrix, nearest, overlap

COUNT = 300
SHAPE, SHAPES = blobs(COUNT, 12, 6)
COLOUR, COLOURS = (array[np.random.default_rng(1).permutation(COUNT)] for array in blobs(COUNT, 10, 5, seed=2))
BOTH = ["shape", "colour"]


@pytest.fixture
def table(tmp_path):
    columns = {"id": list(map(str, range(COUNT))), "shape": SHAPE.tolist(), "colour": (1000 * COLOUR).tolist()}
    pq.write_table(pa.table(columns), tmp_path / "items.parquet")
    return tmp_path / "items.parquet"


def clicks(classes, queries=12):
    similar, dissimilar = judged_lists(SHAPE, classes, queries)
    return [(str(a), str(b), verdict) for verdict, pairs in ((1, similar), (0, dissimilar)) for a, b in pairs]


def listed(store, **options):
    lists = open_index(store).query_batch(ids=list(map(str, range(COUNT))), k=10, **options)
    return np.array([[int(result.id) for result in results] for results in lists])


def test_marks_choose_the_facet_and_the_run_says_so(table, store):
    outcome = index(table, store, vector_column=BOTH, pairs=clicks(COLOURS))
    assert outcome.shares == {"shape": 0, "colour": 1} and outcome.method.startswith("shares,")
    assert outcome.verdict.startswith("Learned from 117 marks. Your marks are mostly about colour (100%).")
    assert purity_curve(matrix(store), COLOURS)[-1] > 0.9
    assert overlap(listed(store, learned=False), nearest(SHAPE, 10)) == 1  # what came before feedback is untouched
    vectors = np.hstack([SHAPE, 1000 * COLOUR])[:20]
    assert np.allclose(open_index(store).transform(vectors), matrix(store)[:20], rtol=1e-4)


@pytest.mark.parametrize("pairs", [None, clicks(SHAPES, 4)], ids=["no feedback", "marks about the first facet"])
def test_other_facets_change_nothing_until_marks_ask_for_them(table, tmp_path, pairs):
    assert index(table, tmp_path / "both", vector_column=BOTH, pairs=pairs).shares == {"shape": 1, "colour": 0}
    index(table, tmp_path / "one", vector_column="shape", pairs=pairs)
    assert np.allclose(matrix(tmp_path / "both"), matrix(tmp_path / "one"), atol=1e-4)


def test_a_fixed_share_needs_no_click_and_outweighs_any(table, store):
    outcome = index(table, store, vector_column=BOTH, set="shares.colour=1")
    assert "With the shares that you set, similar is about colour (100%)." in outcome.verdict
    assert overlap(listed(store), nearest(COLOUR, 10)) == 1
    outcome = index(table, store, set="shares.colour=0.25", pairs=clicks(COLOURS, 5), method="lsml")
    assert outcome.shares == {"shape": 0.75, "colour": 0.25}
    scaled = [np.sqrt(share / facet.var(axis=0).sum()) * facet for share, facet in ((0.75, SHAPE), (0.25, COLOUR))]
    assert overlap(listed(store, learned=False), nearest(np.hstack(scaled), 10)) > 0.999


@pytest.mark.parametrize(
    ("shares", "message"),
    [
        (["shares.size=1"], "no such facet. They have: shape, colour"),
        (["shares.shape=2"], "a number from 0 to 1"),
        (["shares.shape=0.6", "shares.colour=0.6"], "add up to more than 1"),
        (["shares.shape=0", "shares.colour=0"], "every facet a share of 0"),
    ],
)
def test_shares_that_cannot_apply_are_refused(table, store, shares, message):
    with pytest.raises(InputError, match=message):
        index(table, store, vector_column=BOTH, set=shares)


def test_features_that_cannot_tell_say_so(table, store):
    outcome = index(table, store, vector_column="shape", pairs=clicks(COLOURS, 30))
    assert "These features cannot tell what your marks are about: try vectors from another model" in outcome.verdict
    assert "cannot tell" not in index(table, store, pairs=clicks(SHAPES, 30)).verdict


def test_the_width_follows_the_data_at_the_first_fit_and_then_stays(tmp_path):
    rng = np.random.default_rng(0)
    flat = rng.normal(size=(500, 8)) @ rng.normal(size=(8, 200)) + rng.normal(size=(500, 200)) / 100
    rich = rng.normal(size=(500, 126)) @ np.linalg.qr(rng.normal(size=(200, 126)))[0].T + flat / 100

    def width(points, name, **options):
        index(points, tmp_path / name, refit="always", **options)
        return matrix(tmp_path / name).shape[1]

    assert [width(flat, "a"), width(rich, "a"), width(rich, "a", repair=True)] == [60, 60, 60]
    assert [width(rich, "a", dim=20), width(rich, "a", unset="dim")] == [20, 128]
    assert overlap(nearest(matrix(tmp_path / "a"), 10), nearest(rich, 10)) > 0.99
    assert [width(rich[:30], "b"), width(rich, "b")] == [29, 128]  # so few items settle nothing


@pytest.mark.parametrize(("points", "cosine"), [(SHAPE, True), (unit_rows(SHAPE).astype(np.float16), None)])
def test_a_query_is_scaled_as_the_stored_vectors_are(store, points, cosine):
    index(points, store, cosine=cosine)
    assert overlap(listed(store), nearest(unit_rows(SHAPE), 10)) > 0.99
    query = np.random.default_rng(0).normal(size=12)
    short, long = (open_index(store).query(length * query) for length in (0.05, 20))
    assert [result.id for result in short] == [result.id for result in long]


def test_other_vectors_keep_their_lengths(store):
    index(SHAPE, store)
    assert overlap(listed(store), nearest(SHAPE, 10)) == 1
    assert not Store.open(store).generation().manifest.reduction["facets"][0]["to_unit"]
