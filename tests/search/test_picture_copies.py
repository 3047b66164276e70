"""Copies of pictures are found by the pictures themselves, whatever the features are."""

import io
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw, ImageEnhance

from lsml_dask.compute.workspace import Workspace
from lsml_dask.features.pixels import previews
from lsml_dask.index.copies import SKETCH_VECTORS, lowest_linked
from lsml_dask.neighbors import likeness
from lsml_dask.neighbors.picture_copies import find_picture_copies, sketched
from lsml_dask.neighbors.space import Space
from lsml_dask.settings import GraphOptions
from lsml_dask.storage.store import Store
from tests.search.test_copies import groups_in
from tests.support import SMALL_CELLS, encoded, index

EDITS = {
    "small": lambda image: image.resize((image.width * 2 // 3, image.height * 2 // 3)),
    "thumbnail": lambda image: image.resize((image.width * 3 // 10, image.height * 3 // 10)),
    "rough": lambda image: Image.open(io.BytesIO(encoded(image, "JPEG", quality=40))),
    "bright": lambda image: ImageEnhance.Brightness(image).enhance(1.25),
    "grey": lambda image: image.convert("L"),
    "mirrored": lambda image: image.transpose(Image.Transpose.FLIP_LEFT_RIGHT),
    "turned": lambda image: image.transpose(Image.Transpose.ROTATE_90),
}


def scene(number, size=(192, 144)):
    coarse = np.random.default_rng(number).integers(0, 200, (12, 16, 3), np.uint8)
    return Image.fromarray(coarse).resize(size, Image.Resampling.BICUBIC)


def page(number):
    """Words in one layout, inside a dark frame that outweighs them."""
    image = Image.new("RGB", (320, 448), "white")
    draw = ImageDraw.Draw(image)
    draw.rectangle((0, 0, 319, 447), outline="black", width=20)
    rng = np.random.default_rng(number)
    for top in range(40, 400, 14):
        for left in range(36, 280, 8):
            draw.rectangle((left, top, left + rng.integers(2, 7), top + 5), fill="grey")
    return image


def small(images):
    return np.array([previews(np.asarray(image.convert("RGB")))[0] for image in images])


def grouped(pixels, **graph):
    workspace = Workspace(graph=GraphOptions(**graph))
    sketches = Space(workspace, sketched(workspace, pixels)).cells
    return lowest_linked(find_picture_copies(workspace, sketches, pixels), len(pixels)).tolist()


@given(st.integers(0, 99), st.integers(0, 3), st.booleans())
def test_the_distance_is_that_of_the_best_turn_and_no_turn_changes_a_sketch(seed, turns, is_mirrored):
    pixels = np.random.default_rng(seed).integers(256, size=(2, 32, 32, 1), dtype=np.uint8)
    turned = np.rot90(pixels[:, ::-1] if is_mirrored else pixels, turns, (1, 2))
    np.testing.assert_allclose(likeness.sketches(turned), likeness.sketches(pixels).astype(int), atol=1)

    first, second = likeness.signatures(pixels)[:, :-2].reshape(2, 32, 32).astype(float)
    products = [np.sum(np.rot90(side, k) * second) for side in (first, first[::-1]) for k in range(4)]
    expected = 2 - 2 * max(*products, 0) / np.linalg.norm(first) / np.linalg.norm(second)
    found = likeness.distances(likeness.signatures(pixels[:1]), likeness.signatures(turned)[None])
    np.testing.assert_allclose(found, [[0, expected]], atol=2e-3)


@pytest.mark.parametrize("graph", [{}, SMALL_CELLS["graph"]])
def test_edited_pictures_join_their_originals(graph):
    originals = [scene(number) for number in range(100)]
    edited = [edit(original) for original in originals[:10] for edit in EDITS.values()]
    assert grouped(small(originals + edited), **graph) == [*range(100), *np.arange(10).repeat(len(EDITS))]


def test_pages_in_one_layout_are_not_copies_but_the_same_page_is():
    pages = [page(number) for number in range(12)]
    assert grouped(small([*pages, EDITS["turned"](pages[3])])) == [*range(12), 3]


def test_one_design_in_two_colours_is_two_pictures():
    design = np.asarray(scene(0).convert("L"))[..., None]
    tints = [(1, 0.5, 0.5), (0.5, 0.5, 1), (0.9, 0.45, 0.45)]
    assert grouped(small(Image.fromarray((design * tint).astype(np.uint8)) for tint in tints)) == [0, 1, 0]


def test_the_same_picture_is_grouped_in_any_number_even_if_it_is_plain():
    pictures = small([scene(0), Image.new("RGB", (8, 8), "white"), Image.new("RGB", (8, 8), "black")])
    assert grouped(pictures[np.arange(300) % 3]) == [0, 1, 2] * 100


def test_nights_find_copies_of_the_base_and_of_earlier_nights(tmp_path, store, lsml):
    (photos := tmp_path / "photos").mkdir()

    def night(images, gone=(), **options):
        for name, image in images.items():
            image.save(photos / f"{name}.png", compress_level=0)
        for name in gone:
            (photos / f"{name}.png").unlink()
        index(photos, store, **options)
        return [[name.removesuffix(".png") for name in group] for group in groups_in(store)]

    first = {f"n{number}": scene(number) for number in range(60)}
    assert night(first | {"a0": EDITS["grey"](scene(0))}, method="none", set=SMALL_CELLS, refit="never") == [
        ["a0", "n0"]
    ]
    assert night({"a1": EDITS["turned"](scene(1)), "x": scene(100)}, ["n2"]) == [["a0", "n0"], ["a1", "n1"]]
    assert night({}, ["n3", "a0"]) == [["a1", "n1"]]
    expected = [["a1", "n1"], ["a59", "n59"], ["x", "y"]]
    assert (
        night({"y": EDITS["bright"](scene(100)), "a2": EDITS["grey"](scene(2)), "a59": EDITS["small"](scene(59))})
        == expected
    )
    assert Store.open(store).generation().deltas

    assert night({}, refit="always", method="mahalanobis") == expected
    steps = []
    assert night({}, method="none", progress=lambda stage, step, *_: steps.append(step)) == expected
    assert steps and not {"sketches", "copies"} & set(steps)
    assert lsml("forget", store, "x.png").status == 0
    assert np.count_nonzero(~Store.open(store).generation().base[SKETCH_VECTORS][:].any(axis=1)) == 1
    assert night({}) == expected[:2]


def test_photographs_that_were_edited_and_saved_again(data, tmp_path, store):
    (photos := tmp_path / "photos").mkdir()
    paths = sorted(data.glob("corel1k/*/*.jpg"))[::4]
    for path in paths:
        shutil.copy(path, photos)
    for path, edit in zip(paths[::4], list(EDITS.values()) * 9, strict=True):
        with Image.open(path) as image:
            edit(image).save(photos / f"{path.stem}~.jpg")
    index(photos, store, method="none")
    assert groups_in(store) == sorted([path.name, f"{path.stem}~.jpg"] for path in paths[::4])
