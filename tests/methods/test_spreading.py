import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from lsml_dask.methods import regression, spreading
from lsml_dask.methods.regression import Regression
from lsml_dask.methods.spreading import spread_labels
from tests.support import blobs, masked_blobs


@given(st.integers(6, 20), st.integers(2, 25), st.integers(0, 99))
def test_a_label_is_left_out_as_a_new_fit_would_leave_it_out(count, landmarks, seed):
    (points, classes), rows = blobs(25, 4, 3, seed), np.arange(25 - count, 25)
    scorer = Regression(points, np.arange(landmarks), rows, classes[rows]).solved()
    ((_, found),), points = scorer.left_out(rows, classes[rows]), points / scorer.scaled.width
    values = np.exp(-cdist(points, points[:landmarks]))
    penalty = regression.RIDGE * (values[:landmarks] + regression.JITTER * np.eye(landmarks))
    for row, scores in zip(rows, found, strict=True):
        rest = rows[rows != row]
        weights = np.linalg.solve(values[rest].T @ values[rest] + penalty, values[rest].T @ np.eye(3)[classes[rest]])
        means = [points[rest[classes[rest] == own]].mean(axis=0) for own in range(3)]
        np.testing.assert_allclose(scores, values[row] @ weights + np.exp(-cdist(points, means))[row], atol=5e-3)


@given(st.integers(2, 60), st.integers(2, 40), st.integers(0, 99))
def test_the_sample_takes_every_class_in_turn_and_no_row_twice(count, most, seed):
    rng = np.random.default_rng(seed)
    labelled, classes = np.sort(rng.choice(60, count, replace=False)), rng.geometric(0.4, count)
    known, unknown = spreading._sampled(60, labelled, classes, most)
    assert (
        len({*labelled[known], *unknown}) == most and not set(unknown) & set(labelled) and set(unknown) < {*range(60)}
    )
    assert len(set(classes[known])) == min(len(known), len(set(classes)))


def test_the_learned_space_spreads_the_labels_and_has_no_part_in_a_doubt():
    (points, classes), labelled, rest = masked_blobs(600), np.arange(30), np.arange(30, 600)
    plain, learned = (spread_labels(points, own, labelled, classes[:30]) for own in (points, points[:, 8:]))
    np.testing.assert_array_equal(plain.doubts, learned.doubts)
    before, after = (np.mean(own.guesses(rest).classes == classes[rest]) for own in (plain, learned))
    assert after > before + 0.05


def test_the_confidence_is_about_the_share_that_is_right():
    (points, classes), rest = blobs(900, 8, 6, spread=2), np.arange(150, 900)
    guesses = spread_labels(points, points, np.arange(150), classes[:150]).guesses(rest)
    is_right, is_sure = guesses.classes == classes[rest], guesses.confidences > np.median(guesses.confidences)
    assert guesses.confidences.mean() == pytest.approx(is_right.mean(), abs=0.08)
    assert is_right[is_sure].mean() > is_right[~is_sure].mean() + 0.2


@pytest.mark.parametrize("labels", [2, 6, 60])
@pytest.mark.parametrize("kind", ["identical", "copies", "outlier", "far", "tiny"])
def test_awkward_rows_give_proper_numbers(kind, labels):
    points, classes = blobs(60, 8, 2, spread=0.3)
    points = {
        "identical": 0 * points,
        "copies": points[classes],
        "outlier": np.vstack([points[:-1], np.full(8, 1e15)]),
        "far": points + 1e9,
        "tiny": points * 1e-20,
    }[kind]
    spread = spread_labels(points, points - points[0], np.arange(labels), classes[:labels])
    guesses = spread.guesses(np.arange(59))
    for shares in (guesses.confidences, spread.labelled.confidences, spread.doubts):
        assert ((shares >= 0) & (shares <= 1)).all()
    assert kind == "identical" or (guesses.classes == classes[:59]).all()


def test_many_labels_of_many_classes_take_no_matrix_of_both(monkeypatch):
    monkeypatch.setattr(spreading, "_VALUES", 1 << 19)
    points, classes = blobs(16_000, 32, 4000, spread=0.3)
    tracemalloc.start()
    spread = spread_labels(points, points, np.arange(12_000), classes[:12_000])
    guesses, peak = spread.guesses(np.arange(12_000, 16_000)), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 12_000 * 4000 * 4 / 2 and np.mean(guesses.classes == classes[12_000:]) > 0.95
