"""Feedback sets the facets' shares. Here an item has a shape and a colour, each in a facet of its own."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lsml_dask.compute.workspace import Inline, Workspace
from lsml_dask.evaluate import sample_labels, sample_pairs
from lsml_dask.features.fitting import Wanted, fit_reduction
from lsml_dask.feedback.feedback import Feedback
from lsml_dask.methods.outvoting import without_outvoted
from lsml_dask.methods.shares import fit_shares, learn_shares
from lsml_dask.methods.verdicts import sampled_verdicts
from lsml_dask.neighbors.space import Space
from tests.support import blobs, judged_lists, nearest

SHAPE_FACET, SHAPES = blobs(600, 12, 6)
ORDER = np.random.default_rng(1).permutation(600)
COLOUR_FACET, COLOURS = (array[ORDER] for array in blobs(600, 10, 5, seed=2))
FIRST = np.array([1.0, 0.0])


def shares_from(feedback, second=COLOUR_FACET):
    descriptors = np.hstack([SHAPE_FACET, 1000 * second])
    wanted = [Wanted("shape", slice(0, 12), None), Wanted("second", slice(12, descriptors.shape[1]), None)]
    reduction = fit_reduction(Workspace(Inline()), descriptors, wanted).mixed(FIRST)
    return learn_shares(sampled_verdicts(descriptors, reduction, feedback, 0), FIRST)


def feedback_of_kind(kind, classes):
    similar, dissimilar = judged_lists(SHAPE_FACET, classes, 15)
    labels = sample_labels(classes, 6)
    triplets = np.random.default_rng(0).integers(600, size=(400, 3))
    query, closer, farther = classes[triplets.T]
    one_class = np.flatnonzero(classes == 0)[:25]
    return {
        "clicks": Feedback.of(similar=similar, dissimilar=dissimilar),
        "ticks": Feedback.of(similar=similar),
        "pairs": Feedback.of(similar=sample_pairs(classes, 40)),
        "labels": Feedback.of(np.flatnonzero(labels >= 0), labels[labels >= 0]),
        "one label": Feedback.of(one_class, np.zeros(25, int)),
        "triplets": Feedback.of(triplets=triplets[(query == closer) & (query != farther)]),
    }[kind]


@pytest.mark.parametrize("kind", ["clicks", "ticks", "pairs", "labels", "one label", "triplets"])
def test_every_kind_of_feedback_finds_its_facet(kind):
    assert shares_from(feedback_of_kind(kind, COLOURS))[1] > 0.8
    assert shares_from(feedback_of_kind(kind, SHAPES)) is FIRST


def test_a_few_marks_on_lists_do_not_unseat_the_facet_that_made_the_lists():
    rng = np.random.default_rng(0)
    shares = []
    for _ in range(20):  # both facets matter alike, but results hardly differ in the first
        distances = np.column_stack([rng.normal(0.5, 0.1, 100), rng.gamma(4, 0.3, 100)])
        verdicts = rng.logistic(size=100) < 2 * (1.7 - distances.sum(axis=1))
        shares.append(fit_shares(distances, verdicts, FIRST))
    moved = [share for share in shares if share is not FIRST]
    assert len(moved) > 10 and 0.25 < np.mean(moved, axis=0)[0] < 0.6


def test_coin_flips_seldom_move_the_shares():
    rng = np.random.default_rng(0)
    prior = np.array([1.0, 0, 0])
    fits = [fit_shares(rng.gamma(4, 0.4, (count, 3)), rng.random(count) < 0.5, prior) for count in [30, 600] * 40]
    assert sum(shares is not prior for shares in fits) <= 2


def test_marking_only_the_mistakes_does_not_hand_all_to_a_poor_facet():
    poor = SHAPE_FACET[:, :6] + np.random.default_rng(0).normal(size=(600, 6)) * 5
    near = np.column_stack([np.arange(600).repeat(100), nearest(SHAPE_FACET, 100).ravel()])
    mistakes = near[np.not_equal(*SHAPES[near].T)][::5]
    feedback = Feedback.of(similar=sample_pairs(SHAPES, 600), dissimilar=mistakes)
    assert shares_from(feedback, poor)[0] > 0.8


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(0, 40), st.integers(1, 4), st.integers(0, 99))
def test_shares_are_shares_whatever_the_verdicts(count, facets, seed):
    rng = np.random.default_rng(seed)
    distances = rng.gamma(2, 1, (count, facets)) * rng.integers(2, size=facets)
    shares = fit_shares(distances, distances[:, -1] < 1.5, np.eye(facets)[0])
    assert shares.min() >= 0 and shares.sum() == pytest.approx(1)


def test_a_wrong_tick_between_two_groups_is_outvoted_and_a_right_one_is_not():
    points, classes = blobs(300, 8, 3, spread=0.3)
    right = sample_pairs(classes, 30)
    across = sample_pairs(classes, 60, similar=False)
    space = Space(Workspace(Inline()), points.astype(np.float32))
    marked = Feedback.of(similar=np.vstack([right, across[:4]]), dissimilar=across[4:])
    assert np.array_equal(without_outvoted(space, marked).similar, Feedback.of(similar=right).similar)
    agreed = Feedback.of(similar=across[4:], dissimilar=across[:4])
    assert len(without_outvoted(space, agreed).similar) == 56
