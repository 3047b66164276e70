"""Words as vectors, beside transformers' own."""

import os

import numpy as np
import pytest

from lsml_dask import InputError
from lsml_dask.features import words
from lsml_dask.features.registry import extractor_of, parse_extractor, recipe_of
from lsml_dask.features.words import describe_words, word_facet
from tests.features.tiny import MOST_TOKENS, PICTURES, described, save_word_model, unit


def recipe(features, **settings):
    return recipe_of(parse_extractor(features, {"hf": settings}).resolved(None), None)


@pytest.mark.parametrize("kind", ["Siglip", "CLIP"])
def test_both_towers_give_transformers_vectors_and_each_is_loaded_alone(hf, tmp_path, kind):
    found = recipe(f"ccv+{save_word_model(tmp_path, kind)}")
    facet = word_facet(found)
    texts = ["Red JUG", "a blue flower", "a " * (MOST_TOKENS - 1), "bus " * MOST_TOKENS]
    vectors, were_cut = describe_words(facet, texts)

    model = hf.AutoModel.from_pretrained(tmp_path)
    padding = {"padding": "max_length", "max_length": MOST_TOKENS, "truncation": True, "return_tensors": "pt"}
    tokens = hf.AutoTokenizer.from_pretrained(tmp_path)([text.lower() for text in texts], **padding)
    pixels = hf.AutoImageProcessor.from_pretrained(tmp_path, backend="pil")(PICTURES, return_tensors="pt")
    expected = model(**tokens, **pixels)
    np.testing.assert_allclose(vectors, unit(expected.text_embeds), atol=1e-5)
    np.testing.assert_allclose(described(extractor_of(found))[:, 1024:], unit(expected.image_embeds), atol=1e-5)
    assert were_cut == [False, False, False, True] and vectors[0] @ vectors[1] < 0.99
    np.testing.assert_allclose(describe_words(facet, texts[:1])[0], vectors[:1], atol=1e-5)

    (extractor,) = extractor_of(found).models
    for_pictures = extractor.network("auto").network._model
    for_words = words._text_tower(extractor)._model
    assert not for_pictures.text_model.encoder.layers and not for_words.vision_model.encoder.layers


def test_odd_texts_get_vectors(tmp_path):
    facet = word_facet(recipe(save_word_model(tmp_path)))
    assert describe_words(facet, ["", "caf\udce9", "red\0", *["jug"] * 40])[0].shape == (43, 16)
    assert describe_words(facet, [])[0].shape == (0, 16)


def test_only_the_output_of_a_model_with_a_text_tower_takes_words(save, tmp_path):
    assert word_facet(recipe(f"ccv+hf:{save()[0]}")) is None
    assert word_facet(recipe(save_word_model(tmp_path / "both"), block=1)) is None
    assert word_facet(recipe_of(None, (4,))) is None


def test_a_model_without_its_tokenizer_or_its_text_weights_or_that_has_changed_is_refused(tmp_path):
    from safetensors.numpy import load_file, save_file

    features = save_word_model(tmp_path)
    before = word_facet(recipe(features))
    weights = load_file(tmp_path / "model.safetensors")
    del weights["text_model.head.weight"]
    save_file(weights, tmp_path / "model.safetensors", {"format": "pt"})
    with pytest.raises(InputError, match="not the one that the index was built with"):
        describe_words(before, ["red"])
    with pytest.raises(InputError, match="would be random"):
        describe_words(word_facet(recipe(features)), ["red"])
    (tmp_path / "tokenizer.json").unlink()
    with pytest.raises(InputError, match="has no tokenizer"):
        describe_words(word_facet(recipe(features)), ["red"])


def test_using_a_model_changes_nothing_in_the_callers_program(hf, tmp_path, capfd):
    import torch

    def state():
        logging = hf.logging.get_verbosity(), hf.logging.is_progress_bar_enabled()
        torch_state = torch.get_num_threads(), torch.is_grad_enabled(), torch.get_rng_state().tolist()
        return logging, torch_state, dict(os.environ)

    features = save_word_model(tmp_path)
    capfd.readouterr()
    before = state()
    found = recipe(features)
    described(extractor_of(found))
    describe_words(word_facet(found), ["red"])
    assert state() == before and capfd.readouterr() == ("", "")


@pytest.mark.external
def test_siglip_tells_real_photographs_apart_by_words():
    from sklearn.datasets import load_sample_image

    found = recipe("siglip")
    pictures = extractor_of(found).describe(map(load_sample_image, ["china.jpg", "flower.jpg"]))
    vectors, were_cut = describe_words(word_facet(found), ["A Chinese Pagoda", "an orange flower", "word " * 70])
    scores = vectors[:2] @ pictures.T
    assert were_cut == [False, False, True]
    assert scores.diagonal().min() > max(scores[0, 1], scores[1, 0]) + 0.04
