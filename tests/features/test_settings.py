"""`hf.size` and `hf.precision`, `hf.block`, and timm's models."""

import json
import sys

import numpy as np
import pytest

from lsml_dask import InputError
from lsml_dask.features import pretrained
from lsml_dask.features.huggingface import HuggingFace
from tests.features.tiny import PICTURES, SIZE, STAGES, TINY, VISION, described, unit
from tests.support import index

DINO = VISION | {"num_hidden_layers": 2, "layerscale_value": 0.7}
CROPPED = {"size": {"shortest_edge": 40}, "crop_size": {"height": 32, "width": 32}}
RESNET = {"embedding_size": 8, "hidden_sizes": [8, 16], "depths": [1, 1]}
STRETCH = {"interpolate_pos_encoding": True}


@pytest.mark.parametrize(
    ("kind", "config", "vector"),
    [
        ("ViTModel", VISION, lambda model, pixels: model(pixels, **STRETCH).pooler_output),
        ("DeiTModel", VISION, lambda model, pixels: model(pixels, **STRETCH).pooler_output),
        ("SiglipVisionModel", VISION, lambda model, pixels: model(pixels, **STRETCH).pooler_output),
        ("ViTMAEModel", VISION | {"mask_ratio": 0.0}, lambda model, pixels: model(pixels, **STRETCH)[0].mean(1)),
        ("Dinov2Model", DINO, lambda model, pixels: model(pixels).pooler_output),
        ("ResNetModel", RESNET, lambda model, pixels: model(pixels).pooler_output.flatten(1)),
        ("SegformerModel", STAGES, lambda model, pixels: model(pixels)[0].mean((2, 3))),
        (
            "CLIPModel",
            {"text_config": TINY, "vision_config": VISION},
            lambda model, pixels: model.get_image_features(pixels, **STRETCH).pooler_output,
        ),
    ],
)
def test_a_model_takes_another_size_and_half_precision(hf, save, kind, config, vector):
    folder, model = save(kind, **config)
    pixels = hf.ViTImageProcessorPil(size={"height": 48, "width": 48})(PICTURES, return_tensors="pt").pixel_values
    np.testing.assert_allclose(
        whole := described(HuggingFace(str(folder), size=48)), unit(vector(model, pixels)), atol=1e-5
    )
    half = described(HuggingFace(str(folder), size=48, precision="bfloat16"))
    assert (half * whole).sum(axis=1).min() > 0.99 and not np.array_equal(half, whole)


@pytest.fixture
def dino(hf, save):
    """The folder, and what transformers gives at 64 px. No weight is left at 0 or 1, where a slip would not show."""
    folder, model = save("Dinov2Model", **DINO)
    for weight in model.parameters():
        weight.data += 0.1 * weight.data.clone().normal_()
    model.save_pretrained(folder)
    hf.BitImageProcessorPil(**CROPPED).save_pretrained(folder)
    inputs = hf.BitImageProcessorPil(size={"shortest_edge": 80}, crop_size=64)(PICTURES, return_tensors="pt")
    pretrained._loaded.clear()
    return folder, unit(model(**inputs).pooler_output)


@pytest.mark.parametrize("half", ["bfloat16", "float16"])
def test_each_arithmetic_of_a_gpu_gives_nearly_the_same_vectors(dino, monkeypatch, half):
    import torch

    monkeypatch.setattr("lsml_dask.features.towers.half_type", lambda device: getattr(torch, half))
    folder, expected = dino
    np.testing.assert_allclose(described(HuggingFace(str(folder), size=64, precision="bfloat16")), expected, atol=0.03)


def test_a_block_gives_its_normalised_class_token(hf, save):
    folder, model = save("Dinov2Model", **DINO)
    pixels = hf.ViTImageProcessorPil(size=SIZE)(PICTURES, return_tensors="pt")
    token = model(**pixels, output_hidden_states=True).hidden_states[1][:, 0]
    expected = unit(token - token.mean(1, keepdim=True))
    np.testing.assert_allclose(described(HuggingFace(str(folder), block=1)), expected, atol=1e-5)


def test_torch_out_of_memory_is_a_smaller_batch(dino):
    import torch

    def small_card(module, arguments):
        if len(arguments[0]) > 1:
            raise torch.OutOfMemoryError("CUDA ran short")

    folder, expected = dino
    extractor = HuggingFace(str(folder), size=64).resolved(None)
    extractor.network("auto").network._model.embeddings.register_forward_pre_hook(small_card)
    np.testing.assert_allclose(described(extractor), expected, atol=1e-5)


def test_a_card_that_torch_cannot_use_is_left_alone(dino, monkeypatch, caplog):
    monkeypatch.setattr("lsml_dask.features.hardware.accelerators", lambda: ["cuda:99"])
    folder, expected = dino
    np.testing.assert_allclose(described(HuggingFace(str(folder), size=64)), expected, atol=1e-5)
    assert "runs on the CPU, and not on cuda:99" in caplog.text


def test_a_torchvision_of_another_torch_is_named(dino, tmp_path, monkeypatch):
    (tmp_path / "torchvision.py").write_text("raise RuntimeError('operator torchvision::nms does not exist')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "torchvision", raising=False)
    with pytest.raises(InputError, match="torchvision does not fit the installed torch"):
        described(HuggingFace(str(dino[0])))


def test_weights_may_be_in_shards(dino):
    from safetensors.numpy import load_file

    folder, expected = dino
    shard = (folder / "model.safetensors").rename(folder / "model-00001-of-00001.safetensors")
    listing = {"metadata": {}, "weight_map": dict.fromkeys(load_file(shard), shard.name)}
    (folder / "model.safetensors.index.json").write_text(json.dumps(listing))
    np.testing.assert_allclose(described(HuggingFace(str(folder), size=64)), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("hf.size=20", "patches of 8 px. Give a multiple of that, such as 16 or 24"),
        ("hf.block=2", "is number 1"),
        ("hf.size=0", "hf.size='0'"),
        ("hf.size=big", "hf.size='big'"),
        ("hf.precision=int4", "'float32' or 'bfloat16'"),
    ],
)
def test_a_bad_value_is_refused_by_name(save, photos, store, lsml, assignment, message):
    assert (
        message in lsml("index", photos, "--store", store, "--features", f"hf:{save()[0]}", "--set", assignment).refusal
    )
    assert not store.exists()


def test_a_size_that_the_model_cannot_take_is_refused(save, photos, store, lsml):
    folder = save("SegformerModel", **STAGES)[0]  # whose attention pools 8×8 patches
    ran = lsml("index", photos, "--store", store, "--features", f"hf:{folder}", "--set", "hf.size=8")
    assert "with hf.size=8" in ran.refusal and not store.exists()


def test_only_a_setting_that_changes_the_vectors_describes_anew(save, photos, store):
    index(photos, store, features=f"hf:{save()[0]}", method="none")
    changes = "hf.precision=float32", "hf.size=16", "hf.precision=bfloat16"
    assert [index(photos, store, set=change).decoded for change in changes] == [0, 30, 30]


@pytest.mark.external
def test_a_timm_model_without_timm_says_what_to_install(photos, store, lsml, monkeypatch):
    monkeypatch.setitem(sys.modules, "timm", None)
    assert (
        "lsml-dask[timm]" in lsml("index", photos, "--store", store, "--features", "hf:timm/resnet18.a1_in1k").refusal
    )


@pytest.mark.external
@pytest.mark.parametrize("size", [None, 96])
def test_a_timm_model_gives_timms_features(size):
    timm = pytest.importorskip("timm", reason="timm needs a torchvision that was built for this torch")
    import torch

    model = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=0).eval()
    settings = timm.data.resolve_model_data_config(model) | ({"input_size": (3, size, size)} if size else {})
    expected = model(torch.stack(list(map(timm.data.create_transform(**settings), PICTURES))))
    np.testing.assert_allclose(described(HuggingFace("timm/resnet18.a1_in1k", size=size)), unit(expected), atol=1e-5)
