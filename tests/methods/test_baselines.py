import numpy as np
import pytest
from scipy import optimize

from lsml_dask.methods.baselines import lmnn
from tests.support import blobs

POINTS, LABELS = blobs(90, 12)


def test_lmnn_loss_is_the_sum_over_triplets_and_its_gradient_is_right():
    points = POINTS[:15, :3]
    groups = LABELS[:15]
    matrix = np.eye(3) + 0.1
    targets, real = lmnn.target_neighbors(points, groups, 2)
    apart = ((points[:, None] @ matrix - points @ matrix) ** 2).sum(axis=2)
    expected = sum(
        0.7 * apart[i, j] + 0.3 * np.maximum(1 + apart[i, j] - apart[i, groups != groups[i]], 0).sum()
        for i in range(15)
        for j in targets[i]
    )

    def at(flat):
        return lmnn.loss_and_gradient(flat.reshape(3, 3), points, groups, targets, real, 0.3)

    assert at(matrix)[0] == pytest.approx(expected)
    np.testing.assert_allclose(
        at(matrix)[1].ravel(), optimize.approx_fprime(matrix.ravel(), lambda f: at(f)[0]), rtol=1e-4
    )
