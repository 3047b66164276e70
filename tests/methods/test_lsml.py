import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from lsml_dask import LSML, InputError, KernelLSML
from lsml_dask.evaluate import purity_curve, sample_labels, sample_pairs
from lsml_dask.feedback.feedback import Feedback
from lsml_dask.methods.lsml.separation import HORIZON
from lsml_dask.methods.lsml.sweep import sweep
from lsml_dask.methods.lsml.targets import averaged_targets
from lsml_dask.neighbors import space
from tests import references
from tests.support import blobs, nearest, overlap

seeds = st.integers(0, 1000)


def class_means(points, labels):
    return {row: points[labels == labels[row]].mean(axis=0) for row in np.flatnonzero(labels >= 0)}


@given(seeds, st.integers(1, 5), st.sampled_from([0, 100]))
def test_paper_mode_equals_a_literal_loop_over_equation_3(seed, width, offset):
    points, labels = blobs(60, width, seed=seed)
    points = points + offset
    few = sample_labels(labels, 4, seed)
    moved = LSML(mode="paper", n_neighbors=None).fit_transform(points, few)
    np.testing.assert_allclose(moved, references.equation_3(points, class_means(points, few)), atol=1e-5)


def test_paper_mode_pulls_connected_pairs_part_of_the_way():
    points = blobs(40, 3)[0]
    moved = LSML(mode="paper", pull=0.5).fit_transform(points, similar=[[0, 1], [1, 2], [5, 6]])
    np.testing.assert_allclose(moved[:3], (points[:3] + points[:3].mean(axis=0)) / 2)


@given(seeds, st.sampled_from([2, 7, 40]))
def test_default_mode_equals_a_ridge_regression_for_each_item(seed, width):
    points, labels = blobs(120, width, seed=seed)
    few = sample_labels(labels, 14, seed)
    targets = {row: 0.99 * mean + 0.01 * points[row] for row, mean in class_means(points, few).items()}
    expected = references.default_lsml(points, targets)
    np.testing.assert_allclose(LSML(smoothing=0).fit_transform(points, few), expected, atol=3e-3)


def test_smoothing_uses_the_graph_of_the_output():
    points, labels = blobs(150)
    options = {"pull": 0.7}  # so that no two anchors meet, and the graph has no ties
    few = sample_labels(labels, 5)
    swept = LSML(smoothing=0, **options).fit_transform(points, few)
    np.testing.assert_allclose(LSML(**options).fit_transform(points, few), references.smoothed(swept), atol=1e-4)
    np.testing.assert_allclose(LSML().fit_transform(points), references.smoothed(points), atol=1e-4)


def test_in_a_large_collection_smoothing_ranks_the_inputs_neighbours_anew(monkeypatch):
    monkeypatch.setattr(space, "_LARGE_FROM", 150)
    points, labels = blobs(150, spread=1)
    few = sample_labels(labels, 5)
    swept = LSML(smoothing=0, pull=0.7).fit_transform(points, few)
    expected = references.smoothed(swept, among=nearest(points, 30))
    np.testing.assert_allclose(LSML(pull=0.7).fit_transform(points, few), expected, atol=1e-4)
    assert np.abs(expected - references.smoothed(swept)).max() > 0.01


def test_an_item_waits_for_those_that_it_follows():
    values = np.ones((4, 1))
    links = np.array([[-1, -1], [3, -1], [-1, -1], [0, 2]], np.int32)
    assert sweep(np.array([1, 9, 2, 5]), links, np.full((4, 2), 0.5), values) == 3
    assert values.ravel().tolist() == [1, 2, 1, 2]


@pytest.mark.parametrize("mode", ["default", "paper"])
def test_affine_maps_give_each_item_its_position(mode):
    points, labels = blobs(100, 4)
    points = points + 500
    model = LSML(mode=mode, smoothing=0)
    moved = model.fit_transform(points, sample_labels(labels, 5))
    matrices, offsets = model.affine_maps(np.arange(100))
    np.testing.assert_allclose(np.einsum("ird,id->ir", matrices, points) + offsets, moved, atol=2e-3)


def test_a_linear_kernel_gives_plain_lsml_and_rbf_does_not():
    points, labels = blobs()
    few = sample_labels(labels, 6)
    plain = LSML(smoothing=0).fit_transform(points, few)
    np.testing.assert_allclose(KernelLSML(kernel="linear", smoothing=0).fit_transform(points, few), plain, atol=3e-3)
    assert np.abs(KernelLSML(smoothing=0).fit_transform(points, few) - plain).max() > 0.05


def test_targets_may_have_any_dimension():
    points = blobs(200, 5)[0]
    plane = points[:, :2] * 3
    targets = np.full((200, 2), np.nan)
    targets[:60] = plane[:60]
    model = LSML()
    moved = model.fit_transform(points, targets=targets)
    np.testing.assert_allclose(moved[:60], plane[:60], atol=1e-5)
    assert np.corrcoef(moved[60:].ravel(), plane[60:].ravel())[0, 1] > 0.9
    np.testing.assert_array_equal(model.transform(points), moved)
    np.testing.assert_array_equal(LSML().fit_transform(points, targets=dict(enumerate(plane[:60]))), moved)


def test_one_wrong_pair_does_not_merge_two_classes():
    points, labels = blobs(classes=2, spread=2)
    pairs = np.vstack([sample_pairs(labels, 500), [[0, 1]]])
    assert purity_curve(LSML().fit_transform(points, similar=pairs), labels)[-1] > 0.97
    assert purity_curve(LSML(mode="paper").fit_transform(points, similar=pairs), labels)[-1] < 0.7


@pytest.mark.parametrize("seed", range(3))
def test_a_dissimilar_pair_ends_no_nearer_in_rank(seed):
    points, labels = blobs(400, seed=seed, spread=2)
    near = nearest(points, 40)
    apart = np.array([(i, near[i, (7 * i) % 40]) for i in range(0, 400, 8)])

    def ranks(embedding):
        distances = cdist(embedding, embedding)
        return np.array([(distances[a] < distances[a, b]).sum() for a, b in np.vstack([apart, apart[:, ::-1]])])

    few = sample_labels(labels, 10, seed)
    assert (ranks(LSML().fit_transform(points, few)) < np.minimum(ranks(points), HORIZON)).any()
    assert (ranks(LSML().fit_transform(points, few, dissimilar=apart)) >= np.minimum(ranks(points), HORIZON + 1)).all()


def test_new_items_follow_their_neighbours_whatever_the_batch():
    points, labels = blobs(600, spread=1.8)
    model = LSML()
    moved = model.fit_transform(points[:500], sample_labels(labels[:500], 30))
    placed = model.transform(points[500:])

    def agreement(gallery, queries):
        return (labels[np.argsort(cdist(queries, gallery))[:, :20]] == labels[500:, None]).mean()

    assert agreement(moved, placed) > agreement(points[:500], points[500:]) + 0.03
    np.testing.assert_array_equal(model.transform(points[:500]), moved)
    np.testing.assert_array_equal(np.vstack([model.transform(row[None]) for row in points[500:]]), placed)


@pytest.mark.parametrize(("scale", "offset"), [(1e6, 0), (1e-6, 0), (1, 1e8)])
def test_scale_and_offset_change_no_neighbours(scale, offset):
    points, labels = blobs()
    pairs = sample_pairs(labels, 20)
    plain, other = (LSML().fit_transform(x, similar=pairs) for x in (points, points * scale + offset))
    np.testing.assert_allclose((other - offset) / scale, plain, atol=0.02)
    assert overlap(nearest(other, 20), nearest(plain, 20)) > 0.99


@pytest.mark.parametrize("mode", ["default", "paper"])
def test_identical_items_get_one_position(mode):
    points = np.tile(blobs(7)[0], (50, 1))
    moved = LSML(mode=mode).fit_transform(points, similar=[[0, 1], [7, 2], [3, 10]], dissimilar=[[4, 11], [5, 6]])
    assert np.isfinite(moved).all()
    np.testing.assert_array_equal(moved, np.tile(moved[:7], (50, 1)))


@pytest.mark.parametrize("model", [LSML(), LSML(mode="paper"), KernelLSML()], ids=repr)
def test_what_lies_far_from_every_label_stays_finite(model):
    points, labels = blobs(100)
    points[50:] += 1e5
    moved = model.fit_transform(points, np.where(np.arange(100) < 12, labels, -1))
    assert np.isfinite(moved).all()
    assert np.isfinite(model.transform(np.full((1, 8), 1e12))).all()


@pytest.mark.parametrize(
    ("model", "shape", "feedback", "message"),
    [
        (LSML(n_neighbors=None), (2501, 2), {}, "2,501 items with n_neighbors=None is past the limit of 2,500"),
        (LSML(mode="paper"), (5, 257), {}, "257 dimensions"),
        (LSML(lam=-1), (5, 2), {}, "lsml.lam=-1"),
        (LSML(), (5, 2), {"similar": [[0, 5]]}, "similar names row 5"),
        (LSML(), (5, 2), {"similar": [0, 1, 2]}, r"shape \(m, 2\)"),
        (LSML(), (5, 2), {"y": [0, 1]}, "X has 5 rows"),
        (LSML(), (5, 2), {"targets": np.full((5, 2), np.nan)}, "at least one row"),
    ],
)
def test_refusals_quote_the_offending_value(model, shape, feedback, message):
    with pytest.raises(InputError, match=message):
        model.fit(np.zeros(shape), **feedback)


def test_items_that_share_a_label_keep_their_order():
    points, labels = blobs(150, spread=3)
    found = nearest(LSML().fit_transform(points, labels), 10)
    within = cdist(points, points) + 1e9 * ((labels[:, None] != labels) + np.eye(150))
    assert (labels[found] == labels[:, None]).all() and len(np.unique(found)) > 140
    assert overlap(found, np.argsort(within)[:, :10]) > 0.6


def test_a_heavy_pair_draws_its_ends_together_more_than_a_light_one():
    points = np.array([[0.0], [1], [10], [11]])
    pairs = np.array([[0, 1], [2, 3]])
    targets = averaged_targets(points, Feedback.of(similar=pairs, similar_weights=np.array([1, 0.02]))).ravel()
    assert targets[1] - targets[0] == 0 and targets[3] - targets[2] == pytest.approx((0.98 / 1.02) ** 10)


def test_points_of_a_sphere_stay_on_it():
    points = blobs(150)[0]
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    expected = references.smoothed(points)
    np.testing.assert_allclose(
        LSML().fit_transform(points), expected / np.linalg.norm(expected, axis=1)[:, None], atol=1e-4
    )
