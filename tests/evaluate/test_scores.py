from itertools import combinations

import dask.array as da
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.metrics import average_precision_score
from sklearn.neighbors import KNeighborsClassifier

from lsml_dask import InputError, arrays, evaluate
from lsml_dask.evaluate import scores
from tests.support import blobs, nearest


@given(st.integers(0, 100), st.integers(1, 25), st.booleans())
def test_purity_and_map_equal_their_definitions_in_any_block_size(monkeypatch, seed, k, tiny_blocks):
    monkeypatch.setattr(scores, "_DISTANCES", 200 if tiny_blocks else 10**6)
    monkeypatch.setattr(arrays, "BLOCK_BYTES", 1000 if tiny_blocks else 10**6)
    points, labels = blobs(50, spread=3, seed=seed)
    hits = labels[nearest(points, k)] == labels[:, None]
    distances = cdist(points, points)
    precisions = [
        average_precision_score(np.delete(labels == labels[q], q), -np.delete(distances[q], q)) for q in range(9)
    ]
    np.testing.assert_allclose(evaluate.purity_curve(points, labels, k), [hits[:, : j + 1].mean() for j in range(k)])
    assert evaluate.mean_average_precision(points, labels, np.arange(9)) == pytest.approx(np.mean(precisions))


def test_knn_accuracy_equals_scikit_learn(monkeypatch):
    monkeypatch.setattr(arrays, "BLOCK_BYTES", 2000)
    points, labels = blobs(classes=2, spread=3)
    expected = KNeighborsClassifier(3).fit(points[:70], labels[:70]).score(points[70:], labels[70:])
    assert evaluate.knn_accuracy(points, labels, np.arange(300) < 70) == pytest.approx(expected)


def test_rand_index_of_a_toy_case():
    points = np.array([[0.0], [1], [10], [11]])
    assert evaluate.rand_index(points, list("aabb")) == 1
    assert evaluate.rand_index(points, list("abab")) == pytest.approx(2 / 6)


def test_scores_take_a_dask_array():
    points, labels = blobs(spread=3)
    np.testing.assert_array_equal(
        evaluate.purity_curve(da.from_array(points, 64), labels), evaluate.purity_curve(points, labels)
    )


@given(st.lists(st.integers(0, 3), min_size=2, max_size=12), st.booleans())
def test_the_pair_sampler_can_draw_every_pair_and_no_more(labels, similar):
    allowed = {pair for pair in combinations(range(len(labels)), 2) if (labels[pair[0]] == labels[pair[1]]) == similar}
    assert {tuple(sorted(pair)) for pair in evaluate.sample_pairs(labels, len(allowed), similar=similar)} == allowed
    with pytest.raises(InputError, match=f"only {len(allowed)} such pairs"):
        evaluate.sample_pairs(labels, len(allowed) + 1, similar=similar)


@pytest.mark.parametrize(("per_class", "counts"), [(3, [3, 3]), (0.1, [1, 4])])
def test_the_label_sampler_takes_a_count_or_a_share(per_class, counts):
    drawn = evaluate.sample_labels(["x"] * 10 + ["y"] * 40, per_class)
    assert [(drawn[:10] == 0).sum(), (drawn[10:] == 1).sum(), (drawn < 0).sum()] == [*counts, 50 - sum(counts)]
