"""Several facets from one extractor, and the recipes that record them."""

import io
import threading
from dataclasses import dataclass, replace

import numpy as np
import pytest
from PIL import Image

from lsml_dask import InputError, open_index
from lsml_dask.features import pretrained
from lsml_dask.features.joined import Joined, Part
from lsml_dask.features.onnx import Onnx
from lsml_dask.features.registry import anchored, essence, extractor_of, parse_extractor, recipe_of
from lsml_dask.sources.images.decode import decode
from lsml_dask.storage.manifests import Facet
from tests.features.onnx_models import save_colour_model
from tests.features.tiny import PICTURES, save_dino
from tests.support import index, name_of


def names(features):
    return [part.name for part in parse_extractor(features, {}).parts]


def test_facets_are_named_as_users_call_them_and_count_once():
    assert names("photo+siglip") == ["dino", "look", "ccv", "siglip"]
    assert names("ccv+photo") == ["ccv", "dino", "look"]
    assert names("hf:a/b+pixels+hf:c/d+onnx:e.onnx") == ["hf", "pixels", "hf2", "onnx"]


@pytest.mark.parametrize("features", ["ccv+", "+ccv", "ccv+colour", "ccv+hf:", "dino:x", "ccv+hf"])
def test_an_unknown_part_is_refused(features):
    with pytest.raises(InputError, match="not known"):
        parse_extractor(features, {})


@pytest.mark.parametrize("name", ["c++", "a+b", "mine+ccv", "x+hf:y"])
def test_a_plus_in_a_path_joins_nothing(tmp_path, monkeypatch, name):
    (tmp_path / name / name).mkdir(parents=True)
    monkeypatch.chdir(tmp_path / name)
    remembered = anchored(f"pixels+hf:{name}+ccv")
    monkeypatch.chdir("/")
    _, model, last = parse_extractor(remembered, {}).parts
    assert (model.extractor.model, last.name) == (str(tmp_path / name / name), "ccv")


def test_a_setting_is_for_every_facet_of_an_extractor_or_for_one_preset():
    extractor = parse_extractor("dino+look+siglip", {"hf": {"size": 112}, "siglip": {"size": 256}})
    assert [part.extractor.size for part in extractor.parts] == [112, 112, 256]
    assert len(extractor.models) == 2


def test_columns_of_vectors_are_facets_that_cannot_stand_in_for_each_other():
    recipe = recipe_of(None, (7,), {"clip": 4, "colour": 3})
    assert recipe.columns == {"clip": slice(0, 4), "colour": slice(4, 7)}
    assert len(set(map(essence, recipe.facets))) == 2 and extractor_of(recipe) is None
    assert recipe_of(None, (7,)).facets[0].width == 7


@pytest.fixture(scope="module")
def dino(tmp_path_factory):
    return save_dino(tmp_path_factory.mktemp("dino"))


def jpeg(width, height):
    noise = np.random.default_rng(0).integers(0, 256, (40, 50, 3), np.uint8)
    Image.fromarray(noise).resize((width, height)).save(file := io.BytesIO(), "JPEG")
    return file.getvalue()


def test_each_facet_of_photo_is_what_it_is_alone_and_the_model_runs_once(dino):
    def described(extractor):
        return extractor.describe(decode(file, extractor.short_side) for file in files)

    files = [jpeg(384, 256), jpeg(1500, 2000), jpeg(120, 160), jpeg(30, 20)]
    recipe = recipe_of(parse_extractor("photo", dino).resolved(None), None)
    photo = extractor_of(recipe)
    assert [facet.width for facet in recipe.facets] == [16, 16, 1024] and len(photo.models) == 1
    together = described(photo)
    for facet in recipe.facets:
        alone = parse_extractor(facet.name, dino).resolved(None)
        assert extractor_of(recipe.model_copy(update={"facets": [facet]})) == alone
        np.testing.assert_allclose(together[:, recipe.columns[facet.name]], described(alone), atol=1e-6)
    assert not np.allclose(together[:, :16], together[:, 16:32], atol=0.01)


def test_a_facet_named_after_its_extractor_is_recognised(dino):
    (facet,) = recipe_of(parse_extractor("dino", dino).resolved(None), None).facets
    released = {
        key: facet.parameters[key] for key in ("model", "identity", "batch_size", "revision", "size", "precision")
    }
    assert essence(Facet(name="hf", extractor="hf", parameters=released)) == essence(facet)


def test_a_photo_index_finds_a_picture_by_itself(dino, photos, store):
    index(photos, store, features="photo", set=dino, method="none")
    assert open_index(store).query(photos / name_of(4))[0].id == name_of(4)


def test_a_facet_of_another_version_still_describes_but_warns_and_is_not_reused(tmp_path, caplog):
    extractor = parse_extractor(save_colour_model(tmp_path / "model.onnx"), {}).resolved(None)
    recipe = recipe_of(extractor, None)
    old = recipe.facets[0].model_copy(update={"version": 0})
    earlier = extractor_of(recipe.model_copy(update={"facets": [old]}))
    assert essence(old) != essence(recipe.facets[0]) and extractor.resolved(None, earlier) == extractor
    assert not caplog.text
    assert earlier.describe([np.asarray(PICTURES[0])]).shape == (1, 12) and "describe them anew" in caplog.text


def test_a_model_runs_on_one_batch_while_the_next_is_read_and_no_more(tmp_path):
    read = []
    second_is_read = threading.Event()

    @dataclass(frozen=True)
    class Waiting(Onnx):
        def run(self, device, pictures, depths):
            assert second_is_read.wait(10) and len(read) <= pictures[0][0, 0, 0] + 4
            return [np.array([picture[0, 0, :1] for picture in pictures])]

    def images():
        for number in range(7):
            read.append(number)
            if number == 3:
                second_is_read.set()
            yield np.full((16, 16, 3), number, np.uint8)

    save_colour_model(tmp_path / "model.onnx")
    extractor = Joined((Part("onnx", Waiting(str(tmp_path / "model.onnx"), batch_size=2)),))
    assert extractor.describe(images()).ravel().tolist() == list(range(7))
    assert extractor.describe([]).size == 0


def test_a_known_width_loads_no_model(tmp_path):
    first = parse_extractor(save_colour_model(tmp_path / "model.onnx"), {}).resolved(None)
    earlier = replace(first, parts=(replace(first.parts[0], width=99),))
    assert (first.width(), first.resolved(None, earlier).width()) == (12, 99)
    assert not any(model.model == str(tmp_path / "model.onnx") for model, _ in pretrained._loaded)
