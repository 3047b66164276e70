"""Pretrained features, with facebook/dinov2-small."""

import os
import pickle
import shutil
import subprocess
import sys
import warnings

import numpy as np
import pytest

from lsml_dask import InputError, open_index
from lsml_dask.features import pretrained
from lsml_dask.features.huggingface import HuggingFace
from lsml_dask.features.registry import parse_extractor
from lsml_dask.storage import schema
from tests.features.tiny import unit
from tests.support import add_photos, index, matrix, name_of, picture

pytestmark = pytest.mark.external

MODEL = "facebook/dinov2-small"
NUMBERS = (0, 3, 1, 2)  # in the order of their names


@pytest.fixture(scope="module")
def reference():
    """The model's folder, the model, and its features as transformers computes them."""
    import transformers

    folder = HuggingFace(MODEL).files()[0].parent
    model = transformers.AutoModel.from_pretrained(folder)
    processor = transformers.AutoImageProcessor.from_pretrained(folder)
    pooled = (
        model(**processor(images=[picture(n) for n in NUMBERS], return_tensors="pt")).pooler_output.detach().numpy()
    )
    return folder, model, pooled / np.linalg.norm(pooled, axis=1, keepdims=True)


def test_workers_compute_the_features_of_transformers_and_the_store_names_the_model(
    reference, tmp_path, store, client, lsml
):
    index(add_photos(tmp_path / "in", NUMBERS), store, features=f"hf:{MODEL}", dim=0, chunk_size=1, client=client)
    np.testing.assert_allclose(matrix(store, schema.FEATURES), reference[2], atol=1e-4)
    features = lsml("info", store, "--json").json["features"]
    assert features["model"] == MODEL and len(features["identity"]) == 64
    copies = client.run(lambda: len({id(loaded) for loaded in pretrained._loaded.values()}))
    assert max(copies.values()) == 1
    assert open_index(store).query(picture(1).resize((96, 64)))[0].id == name_of(1)


def test_an_onnx_export_gives_the_same_features_and_a_changed_model_is_noticed(reference, tmp_path, store):
    import torch

    folder, model, expected = reference
    names = {"input_names": ["pixel_values"], "output_names": ["last_hidden_state", "pooler_output"]}
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(model, (torch.zeros(3, 3, 224, 224),), tmp_path / "model.onnx", dynamo=False, **names)
    shutil.copyfile(folder / "preprocessor_config.json", tmp_path / "preprocessor_config.json")
    index(add_photos(tmp_path / "in", NUMBERS), store, features=f"onnx:{tmp_path / 'model.onnx'}", dim=0)
    np.testing.assert_allclose(matrix(store, schema.FEATURES), expected, atol=1e-3)

    (tmp_path / "preprocessor_config.json").unlink()
    pretrained._loaded.clear()
    with pytest.raises(InputError, match="not the one that the index was built with"):
        open_index(store).query(picture(1))
    assert index(tmp_path / "in", store).decoded == 4


def test_a_file_that_is_no_model_is_refused(photos, store, tmp_path, lsml):
    (tmp_path / "model.onnx").write_text("no")
    assert "Cannot load" in lsml("index", photos, "--store", store, "--features", f"onnx:{tmp_path}/model.onnx").refusal
    assert not store.exists()


def test_a_new_host_fetches_the_recorded_revision(tmp_path, monkeypatch):
    recorded = HuggingFace(MODEL).resolved(None)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    assert HuggingFace(MODEL).resolved(None, recorded) == recorded
    assert [path.name for path in tmp_path.glob("*/snapshots/*")] == [recorded.revision]
    assert not list(tmp_path.glob("*/refs/main"))


def test_the_preset_is_the_model_at_98_px_and_a_query_finds_its_vector(reference, tmp_path, store, lsml):
    import transformers

    photos = add_photos(tmp_path / "in", NUMBERS)
    sizes = {"size": {"shortest_edge": 112}, "crop_size": 98}
    assert lsml("index", photos, "--store", store, "--features", "dino", "--dim", 0, "--method", "none").status == 0
    recorded = lsml("info", store, "--json").json["features"]
    assert recorded.items() >= {"model": MODEL, "size": 98, "precision": "bfloat16"}.items()
    processor = transformers.AutoImageProcessor.from_pretrained(reference[0], backend="pil", **sizes)
    expected = unit(reference[1](**processor([picture(n) for n in NUMBERS], return_tensors="pt")).pooler_output)
    assert (matrix(store, schema.FEATURES) * expected).sum(axis=1).min() > 0.999
    assert open_index(store).query(photos / name_of(1))[0] == (name_of(1), pytest.approx(0, abs=0.02))

    spelt_out = {"hf": {"size": 98, "precision": "bfloat16", "batch_size": 3}}
    assert index(photos, store, features=f"hf:{MODEL}", set=spelt_out).decoded == 0
    assert index(photos, store, features="dino", set="hf.precision=float32").decoded == 4
    np.testing.assert_allclose(matrix(store, schema.FEATURES), expected, atol=1e-4)


def test_workers_on_different_cpus_and_batches_of_any_size_agree():
    """The child's libraries use nothing newer than AVX2, so it multiplies in float32."""
    from sklearn.datasets import load_sample_images

    photographs = [
        photo[top : top + 200, left : left + 300]
        for photo in load_sample_images().images
        for top in (0, 200)
        for left in (0, 300)
    ]
    images = [*photographs, *(np.asarray(picture(n)) for n in NUMBERS), np.zeros((9, 9), np.uint8)]
    extractor = parse_extractor("dino", {}).resolved(None)
    script = """if True:
        import pickle, sys
        import torch
        from lsml_dask.features.hardware import half_type

        extractor, images = pickle.load(sys.stdin.buffer)
        assert half_type(torch.device("cpu")) is None
        pickle.dump(extractor.describe(images), sys.stdout.buffer)
    """
    older = {"ATEN_CPU_CAPABILITY": "avx2", "ONEDNN_MAX_CPU_ISA": "AVX2", "CUDA_VISIBLE_DEVICES": ""}
    job = {"input": pickle.dumps((extractor, images)), "env": os.environ | older}
    theirs = pickle.loads(
        subprocess.run([sys.executable, "-c", script], stdout=subprocess.PIPE, check=True, **job).stdout
    )
    ours = extractor.describe(images)
    alone = np.vstack([extractor.describe([image]) for image in images])
    assert (ours * theirs).sum(axis=1).min() > 0.999 and (ours * alone).sum(axis=1).min() > 0.9995
