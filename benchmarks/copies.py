"""The groups of copies that the page lists, for edited pictures and for sets that have no copy added."""

import shutil
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageEnhance, ImageFont

from benchmarks import datasets
from benchmarks.harness import main, page
from lsml_dask import build_index

SETS = {"PIE": "pie", "Yale B": "yaleb", "MNIST": "mnist", "Caltech-101, DINOv2": "caltech101-dino", "Isolet": "isolet"}


def scaled(image, width):
    return image.resize((width, round(width * image.height / image.width)))


def cropped(image, share):
    left, top = (round(side * (1 - share) / 2) for side in image.size)
    return image.crop((left, top, image.width - left, image.height - top))


# Each gives a picture, and the quality at which to save it.
EDITS = {
    "Half the size": lambda image: (image.reduce(2), 75),
    "160 pixels wide": lambda image: (scaled(image, 160), 75),
    "100 pixels wide": lambda image: (scaled(image, 100), 75),
    "JPEG quality 30": lambda image: (image, 30),
    "Brightened by 30%": lambda image: (ImageEnhance.Brightness(image).enhance(1.3), 85),
    "Grey": lambda image: (image.convert("L"), 85),
    "Mirrored": lambda image: (image.transpose(Image.Transpose.FLIP_LEFT_RIGHT), 85),
    "Turned": lambda image: (image.transpose(Image.Transpose.ROTATE_90), 85),
    "Cropped to 98%": lambda image: (cropped(image, 0.98), 85),
    "Cropped to 90%": lambda image: (cropped(image, 0.9), 85),
}


def groups_of(source, store, **options):
    """Index a source, and return the first of the group of each item that has a copy."""
    build_index(source, store, method="none", workers=0, **options)
    groups = []
    with page(store) as api:
        while more := api.get("copies", params={"offset": len(groups), "limit": 200}).json()["groups"]:
            groups += more
    return {name: group[0] for group in groups for name in group}


def wrongly_grouped(groups, count):
    """Return the share of `count` originals that are in a group with another original."""
    sizes = Counter(group for name, group in groups.items() if "~" not in name)
    return f"{sum(size for size in sizes.values() if size > 1) / count:.1%}"


def found_copies(originals, step, features):
    """Index some pictures with every edit of some of them. Return the share found of each edit, and the wrong ones."""
    with tempfile.TemporaryDirectory() as folder:
        (photos := Path(folder, "photos")).mkdir()
        for path in originals:
            shutil.copy(path, photos)
        for path in originals[::step]:
            with Image.open(path) as image:
                for number, edit in enumerate(EDITS.values()):
                    copy, quality = edit(image)
                    copy.save(photos / f"{number}~{path.name}", quality=quality)
        groups = groups_of(photos, Path(folder, "store"), features=features)
    names = [path.name for path in originals[::step]]
    shares = (
        np.mean([groups.get(f"{number}~{name}") == groups.get(name, name) for name in names])
        for number in range(len(EDITS))
    )
    return [*(f"{share:.1%}" for share in shares), wrongly_grouped(groups, len(originals))]


def write_pages(folder, count):
    """Write pages of random words in three layouts: ragged, full, and full inside a scanner's dark frame."""
    rng = np.random.default_rng(0)
    font = ImageFont.load_default(16)
    words = []
    for _ in range(300):
        text = "".join(rng.choice(list("etaoinshrdlu"), rng.integers(2, 9)))
        words.append(Image.new("L", (int(font.getlength(text)) + 6, 22)))
        ImageDraw.Draw(words[-1]).text((0, 0), text, fill=255, font=font)
    for number in range(count):
        sheet = Image.new("RGB", (620, 877), "white")
        if number % 3 == 2:
            ImageDraw.Draw(sheet).rectangle((0, 0, 619, 876), outline="black", width=30)
        for top in range(60, 810 if number % 3 else rng.integers(360, 810), 25):
            left = 50
            right = 570 if number % 3 else rng.integers(300, 570)
            while left + (word := words[rng.integers(len(words))]).width < right:
                sheet.paste("black", (left, top), word)
                left += word.width
        sheet.save(folder / f"{number}.jpg", quality=90)
    return sorted(folder.glob("*.jpg"))


def copies(arguments):
    paths = datasets.corel_files(arguments.data)[0]
    with tempfile.TemporaryDirectory() as folder:
        columns = {
            "Corel, `ccv`": found_copies(paths, 5, "ccv"),
            "Corel, `photo`": found_copies(paths[::25], 1, "photo"),
            "Pages of text, `ccv`": found_copies(write_pages(Path(folder), 300), 10, "ccv"),
        }
    yield "Grouped with its original", *columns
    yield from zip([*EDITS, "Originals grouped wrongly"], *columns.values(), strict=True)


def not_copies(arguments):
    yield "Data", "Compared as", "Items in a group"
    for title, name in SETS.items():
        with tempfile.TemporaryDirectory() as folder, np.load(arguments.data / f"{name}.npz") as arrays:
            are_pictures = "images" in arrays
            np.save(source := Path(folder, "in.npy"), arrays["images" if are_pictures else "X"])
            groups = groups_of(source, Path(folder, "store"))
            yield title, "pictures" if are_pictures else "vectors", wrongly_grouped(groups, len(arrays["labels"]))


if __name__ == "__main__":
    main(__doc__, [copies, not_copies], timed=False)
