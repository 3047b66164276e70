from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize

from lsml_dask import Contrastive
from lsml_dask.compute.workspace import Workspace
from lsml_dask.evaluate import purity_curve, sample_labels, sample_pairs
from lsml_dask.feedback.feedback import Feedback
from lsml_dask.methods.chains import Learner
from lsml_dask.methods.contrastive.descent import gradient
from lsml_dask.methods.contrastive.examples import Examples, draw_examples
from lsml_dask.neighbors.space import Space
from tests import references
from tests.support import judged_lists, masked_blobs

POINTS, LABELS = masked_blobs()
SIMILAR, DISSIMILAR = judged_lists(POINTS, LABELS, 60)


@given(st.integers(0, 100), st.integers(0, 6), st.integers(0, 6), st.sampled_from([0.1, 0.3]))
def test_the_gradient_is_that_of_the_loss(seed, pairs, triplets, temperature):
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(12, 3))
    matrix = np.eye(3) + rng.normal(0, 0.2, (3, 3))
    batch = Examples(rng.integers(12, size=(pairs, 2)), rng.integers(12, size=(triplets, 3)))
    negatives = np.arange(5)

    def loss(flat):
        return references.contrastive_loss(points, flat.reshape(3, 3), *batch, negatives, temperature)

    found = gradient(points, matrix, batch, negatives, temperature)
    np.testing.assert_allclose(found.ravel(), optimize.approx_fprime(matrix.ravel(), loss), atol=1e-4, rtol=1e-4)


def triplets():
    pairs = sample_pairs(LABELS, 300)
    others = np.random.default_rng(0).integers(900, size=300)
    return np.column_stack([pairs, others])[LABELS[others] != LABELS[pairs[:, 0]]]


@pytest.mark.parametrize(
    ("feedback", "least"),
    [
        ({"similar": SIMILAR, "dissimilar": DISSIMILAR}, 0.15),
        ({"dissimilar": DISSIMILAR}, 0.03),
        ({"triplets": triplets()}, 0.15),
        ({"y": sample_labels(LABELS, 10)}, 0.15),
    ],
    ids=["ticks and crosses", "crosses", "triplets", "labels"],
)
def test_each_kind_of_feedback_teaches(feedback, least):
    moved = Contrastive().fit_transform(POINTS, **feedback)
    np.testing.assert_allclose(np.linalg.norm(moved, axis=1), 1, atol=1e-6)
    assert purity_curve(moved, LABELS)[-1] > purity_curve(Contrastive().fit_transform(POINTS), LABELS)[-1] + least


def test_wide_rows_learn_as_narrow_ones_do():
    basis = np.linalg.qr(np.random.default_rng(0).normal(size=(300, 16)))[0]
    purities = [
        purity_curve(Contrastive().fit_transform(rows, similar=SIMILAR, dissimilar=DISSIMILAR), LABELS)[-1]
        for rows in (POINTS, POINTS @ basis.T)
    ]
    assert purities[1] == pytest.approx(purities[0], abs=0.03)


def test_examples_follow_the_feedback_and_its_weights():
    given = np.array([[0, 1], [2, 3]]), np.array([[0, 4], [5, 6], [5, 7]])
    feedback = Feedback.of(similar=given[0], dissimilar=given[1], similar_weights=np.array([1.0, 4.0]))
    pairs, triplets = draw_examples(feedback, 300, np.random.default_rng(0))
    assert Counter(map(tuple, pairs.tolist())) == {(0, 1): 30, (1, 0): 30, (2, 3): 120, (3, 2): 120}
    assert Counter(map(tuple, triplets.tolist())) == {(0, 1, 4): 100, (5, -1, 6): 100, (5, -1, 7): 100}


def test_the_rows_that_it_reads_do_not_grow_with_the_collection():
    class Endless:
        shape = (10**8, 16)
        dtype = POINTS.dtype
        read = 0

        def __getitem__(self, rows):
            self.read += len(rows)
            return POINTS[rows % 900]

    table = Endless()
    feedback = Feedback.of(similar=SIMILAR, dissimilar=DISSIMILAR)
    Learner.of("contrastive", {}).fit(Space(Workspace(), table), feedback)
    assert len(feedback.taught) < table.read <= 2 * 4096 + len(feedback.taught)
