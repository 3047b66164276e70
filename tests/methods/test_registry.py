"""What holds for every method, and that a new one needs only its own code and one line."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pytest
from scipy.spatial.distance import pdist

import lsml_dask
from lsml_dask import DistBoost, InputError, open_index
from lsml_dask.evaluate.samplers import sample_labels
from lsml_dask.evaluate.scores import purity_curve
from lsml_dask.feedback.feedback import Feedback
from lsml_dask.methods.chains import Learner
from lsml_dask.methods.method import Fit, Method
from lsml_dask.methods.registry import METHODS
from lsml_dask.storage.schema import Spec
from tests.support import blobs, index, matrix

POINTS, LABELS = blobs(90, 12)
SCALES = Spec("scales", "float64", ("axis",), "what each axis is multiplied by")


@dataclass
class SquashOptions:
    limit: float = 2.0


@dataclass
class Squash:
    """A toy step of a kind that the package has never seen."""

    scales: np.ndarray
    limit: float

    @property
    def width(self):
        return len(self.scales)

    def apply(self, block):
        return np.clip(block * self.scales, -self.limit, self.limit)

    def save(self, writer):
        writer.array(SCALES, self.scales)
        return {"limit": self.limit}

    @classmethod
    def load(cls, reader, facts):
        return cls(reader.array(SCALES), facts["limit"])


def fit_squash(space, feedback, options):
    return Fit(Squash(1 / space.table[feedback.anchors].std(axis=0), options.limit), notes=["a toy"])


def test_a_toy_method_is_set_chained_stored_and_queried(monkeypatch, tmp_path, store, lsml):
    monkeypatch.setitem(METHODS, "squash", Method(SquashOptions, fit_squash, Squash))
    np.save(source := tmp_path / "x.npy", POINTS)
    (tmp_path / "pairs.csv").write_text("0,3\n6,9\n")
    outcome = index(source, store, dim=0, pairs=tmp_path / "pairs.csv", method="squash", set="squash.limit=1.5")
    expected = np.clip(POINTS / POINTS[[0, 3, 6, 9]].std(axis=0), -1.5, 1.5)
    assert outcome.notes == ["squash: a toy"]
    np.testing.assert_allclose(matrix(store), expected, atol=1e-5)
    np.testing.assert_allclose(open_index(store).transform(POINTS), expected, atol=1e-5)
    assert "It has: limit" in lsml("index", source, "--store", store, "--set", "squash.size=1").refusal

    index(source, store, method="lsml,squash,rca")
    np.testing.assert_allclose(open_index(store).transform(POINTS), matrix(store), atol=1e-5)
    monkeypatch.delitem(METHODS, "squash")
    with pytest.raises(InputError, match="learned with 'squash'"):
        open_index(store).transform(POINTS)


@pytest.mark.parametrize("name", ["LRML", "SDML", "S3ML", "RCA", "WeightedRCA", "KernelRCA", "LMNN", "LLMA"])
def test_labels_count_as_all_their_pairs(name):
    few = sample_labels(LABELS, 6)
    kind = getattr(lsml_dask, name)
    pairs = [pair for c in range(3) for pair in combinations(np.flatnonzero(few == c), 2)]
    by_labels = kind().fit_transform(POINTS, few)
    by_pairs = kind().fit_transform(POINTS, similar=pairs)
    np.testing.assert_allclose(pdist(by_labels), pdist(by_pairs), rtol=1e-3, atol=1e-6)


@pytest.mark.parametrize(
    "name", ["LRML", "SDML", "S3ML", "RCA", "WeightedRCA", "KernelRCA", "LMNN", "LLMA", "DistBoost", "Contrastive"]
)
def test_each_method_learns_to_ignore_a_noisy_direction(name):
    points, labels = blobs(240, 4, spread=0.5)
    points[:, 0] += np.random.default_rng(1).normal(size=240) * 25
    model = getattr(lsml_dask, name)()
    few = sample_labels(labels, 30)
    if isinstance(model, DistBoost):
        distances = model.fit(points, few).pairwise_distances(points) + 2 * np.eye(240)
        purity = (labels[np.argsort(distances)[:, :20]] == labels[:, None]).mean()
    else:
        purity = purity_curve(model.fit_transform(points, few), labels)[-1]
    assert purity > purity_curve(points, labels)[-1] + 0.05


@pytest.mark.parametrize("method", ["kernel-rca", "contrastive", "kernel-rca,contrastive,lsml", "lrml", "lsml"])
def test_a_query_from_far_outside_the_data_gets_distances_that_show_it(tmp_path, store, method):
    np.save(tmp_path / "x.npy", POINTS)
    (tmp_path / "labels.csv").write_text("".join(f"{row},{LABELS[row]}\n" for row in range(45)))
    index(tmp_path / "x.npy", store, labels=tmp_path / "labels.csv", method=method, set="lrml.normalize=true")
    opened = open_index(store)
    centre = POINTS.mean(axis=0)
    assert opened.query(centre + 50 * (POINTS[0] - centre))[0].distance > 2 * pdist(matrix(store)).max()


@pytest.mark.parametrize(("name", "options"), [("s3ml", {}), ("2dsml", {"graph": "propagated"}), ("llma", {})])
def test_labels_that_make_too_many_pairs_are_refused_before_any_work(name, options):
    labels = Feedback.of(np.arange(4000), np.arange(4000) % 4)
    with pytest.raises(InputError, match="1,998,000 similar pairs"):
        Learner.of(name, options).check(4000, 60, labels)
