"""The classifier behind `predict`, and the choice of items to name."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from lsml_dask.methods.labelling import regression
from lsml_dask.methods.labelling.classifier import fit_classifier
from lsml_dask.methods.labelling.labels import Labels, in_turns
from lsml_dask.methods.labelling.offering import offers
from lsml_dask.methods.labelling.regression import Regression
from lsml_dask.methods.labelling.sample import MAX_ROWS, Sample
from tests.support import blobs, masked_blobs


def fitted(points, rows, classes, embeddings=None, size=MAX_ROWS):
    sample = Sample(points, points if embeddings is None else embeddings, size)
    rows = np.sort(rows)
    return fit_classifier(sample, Labels(rows, classes[rows], np.ones(len(rows), bool)))


def first_of_each(classes, counts):
    return np.concatenate([np.flatnonzero(classes == number)[:count] for number, count in enumerate(counts)])


@given(st.integers(6, 20), st.integers(2, 25), st.integers(0, 99))
def test_a_label_is_left_out_as_a_new_fit_would_leave_it_out(count, landmark_count, seed):
    points, classes = blobs(25, 4, 3, seed)
    points = (points / 10).astype(np.float32)
    trust = np.random.default_rng(seed).choice([0.05, 1], count)
    fit = Regression(points[:landmark_count], points[:count], classes[:count], trust)
    values = np.exp(-cdist(points, points[:landmark_count]))
    penalty = regression.RIDGE * (values[:landmark_count] + regression.JITTER * np.eye(landmark_count))
    others = values[count:].astype(np.float32)
    _, among = fit.left_out_among(np.arange(count), others, others @ fit.scorer.weights)

    for row, scores in enumerate(fit.left_out(np.arange(count))):
        rest = np.delete(np.arange(count), row)
        weighted = values[rest].T * trust[rest]
        outputs = values @ np.linalg.solve(weighted @ values[rest] + penalty, weighted @ np.eye(3)[classes[rest]])
        means = [points[rest[classes[rest] == number]].mean(axis=0) for number in range(3)]
        nearness = fit.scorer.mean_share * np.exp(-cdist(points, means))
        np.testing.assert_allclose(scores, (outputs + nearness)[row], atol=5e-3)
        np.testing.assert_allclose(among[:, row], outputs[count:, classes[row]], atol=5e-3)


@given(st.lists(st.integers(0, 5), min_size=1))
def test_labels_are_taken_from_every_class_in_turn(classes):
    order = in_turns(np.array(classes))
    ordered = [classes[at] for at in order]
    turns = [ordered[:at].count(number) for at, number in enumerate(ordered)]
    assert sorted(order) == list(range(len(classes))) and turns == sorted(turns)


def test_the_learned_space_spreads_the_labels():
    points, classes = masked_blobs(600)
    plain, learned = (fitted(points, np.arange(30), classes, space).sampled for space in (points, points[:, 8:]))
    assert np.mean(learned.classes == classes) > np.mean(plain.classes == classes) + 0.05


def test_the_confidence_is_about_the_share_that_is_right():
    points, classes = blobs(900, 8, 6, spread=2)
    guesses = fitted(points, np.arange(150), classes).classifier.guesses(points[150:])
    is_right = guesses.classes == classes[150:]
    is_sure = guesses.confidences > np.median(guesses.confidences)
    assert guesses.confidences.mean() == pytest.approx(is_right.mean(), abs=0.08)
    assert is_right[is_sure].mean() > is_right[~is_sure].mean() + 0.2


@pytest.mark.parametrize("rare", [1, 3])
def test_many_labels_of_one_class_do_not_crowd_out_the_others(rare):
    points, classes = blobs(900, 24, 6, seed=1, spread=2)
    rows = np.sort(first_of_each(classes, [30 * rare] + [rare] * 5))
    few = fitted(points, first_of_each(classes, [rare] * 6), classes)
    many = fitted(points, rows, classes)
    was_right, is_right = (fit.sampled.classes == classes for fit in (few, many))
    assert is_right.mean() >= was_right.mean() - 0.02
    assert is_right[classes > 0].mean() >= was_right[classes > 0].mean() - 0.04
    assert np.mean(many.judged.verdicts.classes == classes[rows]) > 0.97


@pytest.mark.parametrize("taught", [1, 3])
def test_an_item_of_no_taught_kind_has_a_low_confidence(taught):
    points, classes = blobs(750, 24, 15)
    confidences = fitted(points, first_of_each(classes, [8] * taught), classes).sampled.confidences
    assert np.mean(confidences[classes >= taught] > 0.5) < 0.02 and np.mean(confidences[classes < taught]) > 0.65


def test_labels_that_were_given_in_clumps_still_vouch_for_the_rest_of_their_kind():
    points, classes = blobs(600, 6, 4, spread=0.4)
    clumps = np.argsort(cdist(points[:4], points), axis=1)[:, :12].ravel()
    guesses = fitted(points, clumps, classes).sampled
    assert np.mean(guesses.classes == classes) > 0.98 and guesses.confidences.mean() > 0.7


def test_a_clump_of_labels_claims_no_kind_that_was_not_taught():
    points, classes = blobs(600, 24, 10)
    clumps = np.argsort(cdist(points[:6], points), axis=1)[:, :12].ravel()
    confidences = fitted(points, clumps, classes).sampled.confidences
    assert np.mean(confidences[classes >= 6] > 0.5) < 0.05 and confidences[classes < 6].mean() > 0.7


def test_a_new_kind_in_a_well_labelled_archive_has_a_low_confidence():
    points, classes = blobs(800, 24, 8)
    confidences = fitted(points, first_of_each(classes, [80] * 7), classes).sampled.confidences[-160:]
    assert confidences[classes[-160:] == 7].max() < 0.5 and np.median(confidences[classes[-160:] < 7]) > 0.6


def test_labels_that_the_items_say_nothing_about_give_the_confidence_of_a_blind_guess():
    points, _ = blobs(1200, 8, 6)
    classes = np.random.default_rng(0).integers(4, size=1200)
    assert fitted(points, np.arange(600), classes).sampled.confidences[600:].mean() == pytest.approx(0.25, abs=0.08)


def test_items_beyond_the_sample_get_the_confidence_of_those_in_it():
    points, classes = blobs(3000, 8, 6, spread=2)
    fit = fitted(points, np.arange(60), classes, size=500)
    guesses = fit.classifier.guesses(points[60:])
    assert guesses.confidences.mean() == pytest.approx(fit.sampled.confidences.mean(), abs=0.04)
    assert guesses.confidences.mean() == pytest.approx(np.mean(guesses.classes == classes[60:]), abs=0.1)


@pytest.mark.parametrize("labels", [1, 2, 6, 60])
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
    fit = fitted(points, np.arange(labels), classes, points - points[0])
    for chances in (fit.sampled.confidences, fit.judged.verdicts.confidences, fit.judged.doubts):
        assert ((chances >= 0) & (chances <= 1)).all()
    assert kind == "identical" or labels == 1 or (fit.sampled.classes == classes)[:59].all()


@pytest.mark.parametrize("count", [1, 2, 3])
def test_a_tiny_archive_keeps_its_labels(count):
    points, classes = blobs(count, 4, 2)
    rows = np.arange(min(count, 2))
    assert fitted(points, rows, classes).judged.verdicts.classes.tolist() == rows.tolist()


def test_many_labels_of_many_classes_take_no_matrix_of_both():
    points, classes = blobs(13_000, 32, 3000, spread=0.3)
    tracemalloc.start()
    guesses = fitted(points, np.arange(12_000), classes, size=128).classifier.guesses(points[12_000:])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 12_000 * 3000 * 4 and np.mean(guesses.classes == classes[12_000:]) > 0.95


@given(st.integers(3, 40), st.integers(0, 2), st.integers(0, 99))
def test_each_offer_is_the_one_that_stands_for_most(size, named_count, seed):
    rng = np.random.default_rng(seed)
    sample = Sample(points := rng.normal(size=(size, 3)), points, MAX_ROWS)
    needs = rng.uniform(0.1, 1, size) * (np.arange(size) >= named_count)
    found = offers(sample, np.arange(named_count), np.ones(size, bool), needs, 5)

    distances = cdist(sample.directions, sample.directions, "sqeuclidean")
    likeness = 1 - distances / distances.max(axis=1, keepdims=True)
    chosen = list(range(named_count))
    assert len(found) == min(5, size - named_count)
    for offer in found:
        covered = likeness[:, chosen].max(axis=1, initial=0)
        gains = needs @ (likeness - covered[:, None]).clip(0)
        assert offer.centre not in chosen and gains[offer.centre] >= np.delete(gains, chosen).max() - 1e-4
        chosen.append(offer.centre)
    for offer in found:
        assert (distances[offer.members, offer.centre] <= distances[offer.members][:, chosen].min(axis=1) + 1e-5).all()
