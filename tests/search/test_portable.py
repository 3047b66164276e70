"""The transform as an ONNX file, run by onnxruntime beside the store's own."""

import numpy as np
import onnx
import onnxruntime
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from onnx import numpy_helper

from lsml_dask import open_index
from lsml_dask.index.chain import StoredChain
from lsml_dask.methods.registry import METHODS
from lsml_dask.search.portable.export import export_transform
from lsml_dask.search.portable.steps import translated
from lsml_dask.storage import schema
from lsml_dask.storage.store import Store
from tests.support import SMALL_CELLS, blobs, index, matrix, stored

POINTS, CLASSES = blobs(500, 12, 4)
POINTS = POINTS.astype(np.float32)
INDEXED, OUTSIDE = np.split(POINTS, [300])
LABELS = {str(row): CLASSES[row] for row in range(40)}


def run(path, vectors):
    return onnxruntime.InferenceSession(path).run(["embeddings"], {"vectors": vectors})[0]


def build(folder, points=INDEXED, **options):
    np.save(folder / "x.npy", points)
    index(folder / "x.npy", folder / "store", **options)
    return folder / "store"


def constants(path):
    (loop,) = (node for node in onnx.load(path).graph.node if node.op_type == "Loop")
    return [numpy_helper.to_array(tensor) for tensor in loop.attribute[0].g.initializer]


def test_every_method_has_a_step_that_can_be_written():
    assert {method.step for method in METHODS.values()} <= set(translated.registry)


@pytest.mark.parametrize(
    "options",
    [
        {"method": "none", "dim": 0, "cosine": True},
        {"method": "lrml", "dim": 5},
        {"method": "kernel-rca,contrastive,lsml"},
        {"method": "lsml", "set": SMALL_CELLS},
    ],
    ids=lambda options: options["method"],
)
def test_the_file_places_queries_as_the_store_does(tmp_path, lsml, options):
    store = build(tmp_path, labels=LABELS, **options)
    out = tmp_path / "out.onnx"
    assert "exactly as the store does" in lsml("export", store, out).err
    onnx.checker.check_model(out, full_check=True)
    queries = np.vstack([OUTSIDE, INDEXED[:9], INDEXED[:9] + 1e-3, 30 * OUTSIDE[:9], 0 * OUTSIDE[:1]])
    expected = open_index(store).transform(queries)
    np.testing.assert_allclose(run(out, queries), expected, rtol=1e-4, atol=1e-4 * expected[:200].std())
    for count in (0, 1):
        assert run(out, queries[:count]).shape == (count, expected.shape[1])


def test_the_file_weighs_facets_by_their_learned_shares(tmp_path, store, lsml):
    noise = np.random.default_rng(0).normal(size=(500, 6)).astype(np.float32)
    table = {"id": list(map(str, range(300))), "noise": list(noise[:300]), "signal": list(INDEXED)}
    pq.write_table(pa.table(table), tmp_path / "x.parquet")
    index(tmp_path / "x.parquet", store, vector_column=["noise", "signal"], labels=LABELS, method="rca")
    assert Store.open(store).generation().manifest.shares["signal"] > 0.5
    lsml("export", store, tmp_path / "out.onnx")
    queries = np.hstack([noise[300:], OUTSIDE])
    np.testing.assert_allclose(run(tmp_path / "out.onnx", queries), open_index(store).transform(queries), atol=1e-4)


@pytest.mark.parametrize("points", [INDEXED[:1], INDEXED[:3], np.tile(INDEXED[:2], (20, 1))], ids=len)
def test_few_items_and_copies_are_placed_alike(tmp_path, lsml, points):
    store = build(tmp_path, points, method="lsml", dim=0)
    lsml("export", store, tmp_path / "out.onnx")
    np.testing.assert_allclose(run(tmp_path / "out.onnx", POINTS), open_index(store).transform(POINTS), atol=1e-4)


def test_a_bounded_file_keeps_so_many_items_and_says_what_that_costs(tmp_path):
    store = build(tmp_path, labels=LABELS, method="lsml")
    few, many = (export_transform(Store.open(store).generation(), str(tmp_path / f"{n}.onnx"), n) for n in (30, 250))
    assert max(len(array) for array in constants(few.path) if array.ndim == 2) == few.landmarks == 30
    assert "among the store's first ten" in few.summary

    def first_ten(placed):
        return np.argsort(((placed[:, None] - matrix(store)) ** 2).sum(axis=2))[:, :10]

    expected = first_ten(open_index(store).transform(OUTSIDE))
    same = (first_ten(run(few.path, OUTSIDE))[:, :, None] == expected[:, None]).any(axis=2).mean()
    assert few.cost.same == pytest.approx(same, abs=0.08) and few.cost.same < many.cost.same


def test_a_forgotten_item_is_no_landmark_of_a_kernel_map(tmp_path, lsml):
    store = build(tmp_path, labels=LABELS, method="kernel-rca")
    out = tmp_path / "out.onnx"

    def landmarks():
        lsml("export", store, out)
        (kernel_map,) = StoredChain(Store.open(store).generation()).steps
        origin = np.median(kernel_map.landmarks, axis=0)
        (held,) = (array for array in constants(out) if array.shape == kernel_map.landmarks.T.shape)
        return held.T / -2 + origin

    secret = stored(store, schema.FEATURES)["7"]
    assert np.abs(landmarks() - secret).max(axis=1).min() < 1e-4
    assert lsml("forget", store, "7").status == 0
    assert np.abs(landmarks() - secret).max(axis=1).min() > 0.1
    np.testing.assert_allclose(run(out, OUTSIDE), open_index(store).transform(OUTSIDE), atol=1e-3)


def test_a_forgotten_item_is_not_in_the_file(tmp_path, lsml):
    store = build(tmp_path, labels=LABELS, method="lsml")
    out = tmp_path / "out.onnx"
    secrets = [stored(store, spec)["77"] for spec in (schema.FEATURES, schema.EMBEDDINGS)]
    lsml("export", store, out)
    assert all(secret.tobytes() in out.read_bytes() for secret in secrets)
    assert lsml("forget", store, "77").status == 0
    lsml("export", store, out)
    assert not any(secret.tobytes() in out.read_bytes() for secret in secrets)
    assert max(np.abs(array).max() for array in constants(out)) < 1e6
    chain = StoredChain(Store.open(store).generation())
    np.testing.assert_allclose(run(out, POINTS), chain.embed(chain.reduction.apply(POINTS).astype("f4")), atol=1e-4)
    assert "no --column or --since" in lsml("export", store, out, "--since", 1).refusal
