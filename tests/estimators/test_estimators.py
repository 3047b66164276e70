import warnings

import dask
import dask.array as da
import numpy as np
import pytest
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import lsml_dask
from lsml_dask import LLMA, LMNN, LSML, DistBoost, InputError, KernelRCA, TwoDSML, WeightedRCA
from lsml_dask.evaluate import sample_labels
from tests.support import blobs

NAMES = ["LSML", "KernelLSML", "LLMA", "Mahalanobis", "LRML", "SDML", "S3ML", "RCA", "WeightedRCA", "KernelRCA", "LMNN"]
NAMES += ["Contrastive"]
TRANSFORMERS = [*(getattr(lsml_dask, name)() for name in NAMES), LSML(mode="paper"), TwoDSML(image_shape=(1, -1))]


@pytest.mark.parametrize("estimator", [*TRANSFORMERS, DistBoost(n_rounds=2)], ids=repr)
def test_scikit_learn_accepts_it(estimator):
    with warnings.catch_warnings(action="ignore"):
        results = check_estimator(estimator)
    assert sum(result["status"] == "passed" for result in results) > 30


@pytest.mark.parametrize("estimator", TRANSFORMERS, ids=repr)
@pytest.mark.parametrize(
    "points",
    [np.ones((1, 3)), np.eye(2, 3), np.eye(3, 9), np.ones((40, 3)), np.tile(np.arange(40.0)[:, None], 3) * [1, 2, 0]],
    ids=["one", "two", "fewer than dimensions", "identical", "dependent"],
)
def test_degenerate_data_give_finite_results(estimator, points):
    last = len(points) - 1
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        for feedback in ({}, {"y": np.arange(len(points)) // 2}, {"similar": [[0, last]]}, {"dissimilar": [[0, last]]}):
            assert np.isfinite(clone(estimator).fit_transform(points, **feedback)).all()


@pytest.mark.parametrize("estimator", [LSML(), TwoDSML(image_shape=(2, 4)), KernelRCA(n_landmarks=30)], ids=repr)
@pytest.mark.parametrize("on_cluster", [False, True])
def test_a_dask_array_gives_a_dask_array_with_the_same_values(estimator, on_cluster, client, tmp_path):
    points, labels = blobs(2500)
    few = sample_labels(labels, 10)
    expected = clone(estimator).fit_transform(points, few)
    with dask.config.set({"temporary-directory": str(tmp_path), "scheduler": client if on_cluster else "threads"}):
        model = clone(estimator)
        moved = model.fit_transform(da.from_array(points, chunks=(700, 3)), few)
        assert isinstance(moved, da.Array)
        np.testing.assert_allclose(moved.compute(), expected, atol=1e-5)
        np.testing.assert_allclose(
            model.transform(da.from_array(points[:50], chunks=20)).compute(), expected[:50], atol=1e-5
        )


@pytest.mark.parametrize("wrap", [np.asarray, da.from_array])
def test_nan_is_refused_with_its_row(wrap):
    points = blobs()[0]
    points[123, 4] = np.nan
    with pytest.raises(InputError, match="row 123 holds nan"):
        LSML().fit(wrap(points))


def test_methods_chain_in_a_pipeline():
    points, labels = blobs()
    few = sample_labels(labels, 10)
    expected = LSML().fit_transform(WeightedRCA().fit_transform(points, few), few)
    np.testing.assert_array_equal(make_pipeline(WeightedRCA(), LSML()).fit_transform(points, few), expected)


@pytest.mark.parametrize("estimator", [LMNN(), LLMA(), DistBoost()], ids=repr)
def test_baselines_state_their_limit(estimator):
    with pytest.raises(InputError, match="past the limit of 4,000"):
        estimator.fit(np.zeros((4001, 2)), np.zeros(4001))
