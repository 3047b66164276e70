import numpy as np
import pytest

from lsml_dask.compute.workspace import Workspace
from lsml_dask.estimators.base import feedback_of
from lsml_dask.evaluate import holdout, sample_labels, sample_pairs
from lsml_dask.methods.auto.choice import choose
from lsml_dask.neighbors.space import Space
from tests.support import blobs


def choice(points, labels=None, pairs=None):
    return choose(Space(Workspace(), points.astype(np.float32)), feedback_of(len(points), labels, pairs, None), {})


def test_a_global_metric_is_chosen_where_one_direction_is_noise():
    points, labels = blobs(classes=6, spread=0.5)
    points[:, :3] += np.random.default_rng(1).normal(size=(300, 3)) * 100
    for made in (choice(points, pairs=sample_pairs(labels, 60)), choice(points, sample_labels(labels, 10))):
        assert made.chain[0].name == "weighted-rca"
        assert [score.gain > 0.5 for score in made.scores if score.chosen] == [True]


def test_pairs_that_mean_nothing_leave_euclidean_distance_in_place():
    made = choice(blobs()[0], pairs=sample_pairs(np.zeros(300), 100))
    assert made.chain == [] and "beyond the noise" in made.note
    assert len(made.scores) == 8 and made.scores[0].chosen


def test_too_few_pairs_are_not_tested():
    made = choice(blobs()[0], pairs=[[0, 3], [1, 4]])
    assert (made.chain, made.scores) == ([], []) and "had 2" in made.note


@pytest.mark.parametrize("classes", [10, 50_000])
def test_the_sample_is_bounded_and_still_holds_pairs_to_test(classes):
    labels = np.arange(200_000) % classes
    rows, feedback = holdout.sample_around(feedback_of(200_000, labels, sample_pairs(labels, 50_000), None), 200_000, 0)
    assert len(rows) == holdout.MAX_ITEMS
    for fold in holdout.folds(feedback, 0):
        assert len(fold.hidden) > 150
        assert (labels[rows[fold.hidden[:, 0]]] == labels[rows[fold.hidden[:, 1]]]).all()
        assert not {*map(tuple, fold.hidden)} & {*map(tuple, fold.shown.similar)}
