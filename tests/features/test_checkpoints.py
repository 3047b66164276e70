"""Checkpoints of many kinds, each tiny and random, as transformers saves them."""

import json
import shutil
import warnings

import numpy as np
import pytest
from PIL import Image

from lsml_dask import InputError, open_index
from lsml_dask.features import pretrained
from lsml_dask.features.huggingface import HuggingFace
from lsml_dask.features.onnx import Onnx
from lsml_dask.features.preprocessing import Preprocessing, completed, is_known
from lsml_dask.storage.store import Store
from tests.features.tiny import PICTURES, SIZE, STAGES, TINY, VISION, described, unit
from tests.support import add_photos, index, name_of


def pixels(hf):
    return hf.ViTImageProcessorPil(size=SIZE)(PICTURES, return_tensors="pt").pixel_values


def edit_weights(folder, edit):
    from safetensors.numpy import load_file, save_file

    path = folder / "model.safetensors"
    save_file(edit(load_file(path)), path, {"format": "pt"})


def without(word):
    return lambda weights: {name: weight for name, weight in weights.items() if word not in name}


@pytest.mark.parametrize(
    "edit",
    [
        without("cls_token"),
        without("layernorm.bias"),
        lambda weights: {f"backbone.other.{name}": weight for name, weight in weights.items()},
        lambda weights: weights | {"layernorm.weight": np.ones(3, np.float32)},
    ],
)
def test_missing_renamed_or_misshapen_weights_are_refused(save, edit, photos, store, lsml):
    edit_weights(folder := save()[0], edit)
    assert "would be random" in lsml("index", photos, "--store", store, "--features", f"hf:{folder}").refusal


def test_weights_that_the_vector_does_not_need_may_be_missing(hf, save):
    folder, model = save("ViTForImageClassification")
    expected = model.vit(pixels(hf)).last_hidden_state[:, 0]
    np.testing.assert_allclose(described(HuggingFace(str(folder))), unit(expected), atol=1e-5)
    folder, model = save("CLIPModel", "clip", text_config=TINY, vision_config=VISION, projection_dim=8)
    edit_weights(folder, without("text_"))
    expected = model.get_image_features(pixels(hf)).pooler_output
    np.testing.assert_allclose(described(HuggingFace(str(folder))), unit(expected), atol=1e-5)
    edit_weights(folder, without("visual_projection"))
    with pytest.raises(InputError, match="would be random"):
        described(HuggingFace(str(folder)))


@pytest.mark.parametrize(
    ("kind", "config", "axes"),
    [("IJepaModel", VISION, 1), ("SegformerModel", STAGES, (2, 3)), ("ViTMAEModel", VISION, 1)],
)
def test_a_model_with_no_class_token_or_with_masks_gives_the_mean_of_all_patches(hf, save, kind, config, axes):
    folder, model = save(kind, **config)
    model.config.mask_ratio = 0.0
    found = described(HuggingFace(str(folder)))
    np.testing.assert_allclose(found, unit(model(pixels(hf)).last_hidden_state.mean(axes)), atol=1e-5)
    np.testing.assert_array_equal(found, described(HuggingFace(str(folder))))


def test_what_is_no_model_of_images_is_refused(save, tmp_path):
    save(folder="cut")[0].joinpath("model.safetensors").write_bytes(b"cut short")
    save(folder="bare")[0].joinpath("preprocessor_config.json").unlink()
    save("BertModel", "text", **TINY)
    for name, message in {"cut": "Cannot use", "bare": "is no model", "text": "Cannot use"}.items():
        with pytest.raises(InputError, match=message):
            described(HuggingFace(str(tmp_path / name)))


def exported(model, folder, batch=3):
    import torch

    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(model, (torch.zeros(batch, 3, 32, 32),), folder / "model.onnx", dynamo=False)
    return Onnx(str(folder / "model.onnx"))


def test_settings_nested_in_a_processor_config_are_read_and_watched(hf, save):
    folder, model = save("ViTMSNModel")
    extractors = HuggingFace(str(folder)), exported(model, folder)
    settings = json.loads((folder / "preprocessor_config.json").read_text())
    expected = described(extractors[0])
    (folder / "preprocessor_config.json").unlink()
    for extractor in extractors:
        (folder / "processor_config.json").write_text(json.dumps({"image_processor": settings}))
        np.testing.assert_allclose(described(extractor), expected, atol=1e-4)
        (folder / "processor_config.json").write_text(json.dumps({"image_processor": settings | {"resample": 0}}))
        assert not np.allclose(described(extractor), expected, atol=1e-3)


def test_an_export_with_no_class_token_is_pooled_and_one_with_masks_is_refused(save):
    folder, model = save("IJepaModel")
    np.testing.assert_allclose(described(exported(model, folder)), described(HuggingFace(str(folder))), atol=1e-4)
    folder, model = save("ViTMAEModel", "masked")
    with pytest.raises(InputError, match="another vector each time"):
        described(exported(model, folder))


@pytest.mark.parametrize("given", [{}, {"size": 240}])
@pytest.mark.parametrize(
    "name", ["ViT", "Beit", "Siglip", "DeiT", "Bit", "CLIP", "ConvNext", "MobileNetV1", "MobileNetV2", "Segformer"]
)
def test_what_a_preprocessor_leaves_out_is_its_default(hf, tmp_path, name, given):
    if name == "Siglip" and given:
        given = {"size": {"height": 240, "width": 240}}
    (path := tmp_path / "preprocessor_config.json").write_text(
        json.dumps({"image_processor_type": f"{name}ImageProcessor"} | given)
    )
    assert is_known(path, None)
    theirs = hf.AutoImageProcessor.from_pretrained(tmp_path, backend="pil")
    ours = Preprocessing(completed({"height": 224, "width": 224}, path))
    for size in [(300, 260), (101, 333)]:
        image = Image.fromarray(pretrained.probe()).resize(size, 0)
        found = ours.normalised(ours.framed(np.asarray(image))[None])
        np.testing.assert_allclose(found, theirs(image).pixel_values, atol=1e-4)


@pytest.mark.parametrize(
    ("name", "given"),
    [
        ("Levit", {"size": 224, "crop_size": 224}),
        ("MobileViT", {"size": 288, "crop_size": 256}),
        ("MobileViT", {"size": 288, "do_flip_channel_order": False}),
        ("EfficientNet", {"image_std": [0.4, 0.5, 0.6], "resample": 0}),
        ("EfficientNet", {"rescale_offset": True, "rescale_factor": 2 / 255, "include_top": False}),
        ("EfficientNet", {"rescale_offset": True, "do_normalize": False, "do_center_crop": True}),
    ],
)
def test_a_preprocessors_special_steps_are_taken(hf, tmp_path, name, given):
    test_what_a_preprocessor_leaves_out_is_its_default(hf, tmp_path, name, given)


def test_a_preprocessor_with_no_name_is_the_models_or_vits_and_an_unknown_one_must_say_all(tmp_path):
    (path := tmp_path / "preprocessor_config.json").write_text('{"size": 32}')
    (config := tmp_path / "config.json").write_text('{"model_type": "data2vec-vision"}')
    assert [completed(SIZE, *files)["resample"] for files in ([path], [path, config])] == [2, 3]
    config.write_text('{"model_type": "novel"}')
    with pytest.raises(InputError, match="has no 'resample'"):
        completed(SIZE, path, config)


@pytest.mark.parametrize(
    "processor",
    [
        lambda hf: hf.PoolFormerImageProcessorPil(size={"shortest_edge": 32}, crop_size=SIZE),
        lambda hf: hf.BitImageProcessorPil(size={"shortest_edge": 32}, do_center_crop=False),
    ],
)
def test_a_processor_that_is_not_known_runs_itself_and_pads_no_picture_to_anothers_shape(hf, save, processor):
    folder, model = save("SegformerModel", **STAGES)
    processor(hf).save_pretrained(folder)
    extractor = HuggingFace(str(folder)).resolved(None)
    pictures = [*PICTURES, PICTURES[0].resize((40, 90))]
    expected = [unit(model(**processor(hf)(image, return_tensors="pt"))[0].mean((2, 3)))[0] for image in pictures]
    assert extractor.preprocessing is None
    np.testing.assert_allclose(extractor.describe(map(np.asarray, pictures)), expected, atol=1e-5)


def test_dinov3_needs_no_torchvision(hf, save):
    folder, model = save("DINOv3ViTModel", **VISION | {"num_register_tokens": 2})
    settings = {"image_processor_type": "DINOv3ViTImageProcessorFast", "size": SIZE, "default_to_square": True}
    (folder / "preprocessor_config.json").write_text(json.dumps(settings))
    imagenet = {"image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]}
    expected = model(**hf.ViTImageProcessorPil(size=SIZE, **imagenet)(PICTURES, return_tensors="pt")).pooler_output
    np.testing.assert_allclose(described(HuggingFace(str(folder))), unit(expected), atol=1e-5)


def test_a_librarys_message_is_not_cut_in_mid_sentence():
    error = ImportError("\nThis requires the Torchvision library but it was\nnot found. Install it.\n\nMore advice.")
    assert pretrained.gist(error) == "This requires the Torchvision library but it was not found. Install it."


def test_a_store_stays_with_its_revision_when_main_moves(save, tmp_path, store, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    (refs := tmp_path / "hub/models--us--tiny/refs").mkdir(parents=True)
    photos = add_photos(tmp_path / "in", range(3))
    commits = ["a" * 40, "b" * 40]
    for seed, commit in enumerate(commits):
        save(folder=refs.parent / "snapshots" / commit, seed=seed)
        (refs / "main").write_text(commit)
        pretrained._loaded.clear()
        assert index(photos, store, features="hf:us/tiny", method="none").committed == (seed == 0)
        assert open_index(store).query(PICTURES[1])[0] == (name_of(1), pytest.approx(0, abs=1e-4))
    assert Store.open(store).generation().manifest.recipe.facets[0].parameters["revision"] == commits[0]
    shutil.rmtree(refs.parent / "snapshots" / commits[0])
    with pytest.raises(InputError, match=f"Cannot get the model us/tiny at {commits[0]}"):
        index(photos, store)
    assert index(photos, store, set=f"hf.revision={commits[1]}").decoded == 3
