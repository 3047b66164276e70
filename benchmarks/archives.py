"""Archives whose pictures can be called similar in more than one way.

Each maker writes FOLDER/*.jpg, and FOLDER.csv with an `id` column and one column for each notion of similar.
"""

import colorsys
import csv
from pathlib import Path

import numpy as np
from PIL import Image, ImageChops, ImageFilter, ImageOps

from benchmarks import datasets

GARMENTS = "T-shirt", "trousers", "pullover", "dress", "coat", "sandal", "shirt", "trainer", "bag", "boot"
DYES = {"red": 0.0, "yellow": 0.14, "green": 0.33, "teal": 0.5, "blue": 0.64, "purple": 0.8}
SHOP_SIDE = 128


def notions_of(folder):
    """Return the ids of an archive, and each notion's class numbers in that order."""
    with open(f"{folder}.csv", newline="") as file:
        rows = list(csv.DictReader(file))
    names = [name for name in rows[0] if name != "id"]
    classes = {name: np.unique([row[name] for row in rows], return_inverse=True)[1] for name in names}
    return [row["id"] for row in rows], classes


def _write(folder, header, pictures):
    """Save each picture of `pictures`, which yields it with its classes."""
    Path(folder).mkdir(parents=True)
    rows = []
    for number, (picture, *classes) in enumerate(pictures):
        rows.append([f"{number:05}.jpg", *classes])
        picture.save(Path(folder, rows[-1][0]), quality=90)
    with open(f"{folder}.csv", "w", newline="") as file:
        csv.writer(file).writerows([["id", *header], *rows])


def _as_picture(values):
    return Image.fromarray(values.clip(0, 255).astype(np.uint8))


def _albumen(picture, rng):
    grey = np.asarray(picture.convert("L"))[..., None] / 255
    return _as_picture(255 * grey ** (np.array([0.75, 0.95, 1.35]) + rng.normal(0, 0.05, 3)))


def _halftone(picture, rng):
    grey = np.asarray(picture.convert("L")) / 255
    down, across = np.indices(grey.shape) * (2 * np.pi / rng.uniform(7, 10))
    return _as_picture(255 * (grey > 0.5 + (np.sin(down) + np.sin(across)) / 4)).convert("RGB")


def _grainy(picture, rng):
    coarse = rng.normal(0, rng.uniform(25, 45), (picture.height // 2 + 1, picture.width // 2 + 1, 1))
    return _as_picture(np.asarray(picture) + coarse.repeat(2, 0).repeat(2, 1)[: picture.height, : picture.width])


def _vignetted(picture, rng):
    down, across = np.meshgrid(*(np.linspace(-1, 1, side) for side in picture.size[::-1]), indexing="ij")
    light = (1 - rng.uniform(0.6, 1) * (down**2 + across**2)).clip(0)
    return _as_picture(np.asarray(picture) * light[..., None])


def _etched(picture, rng):
    lines = picture.convert("L").filter(ImageFilter.GaussianBlur(rng.uniform(0.8, 1.6))).filter(ImageFilter.FIND_EDGES)
    return ImageOps.invert(ImageOps.autocontrast(lines, cutoff=3)).convert("RGB")


def _overexposed(picture, rng):
    return _as_picture(np.asarray(picture) * rng.uniform(1.7, 2.4) + 40)


PROCESSES = {
    "plain": lambda picture, rng: picture,
    "negative": lambda picture, rng: ImageChops.invert(picture),
    "albumen": _albumen,
    "halftone": _halftone,
    "grainy": _grainy,
    "vignetted": _vignetted,
    "etched": _etched,
    "overexposed": _overexposed,
}


def reprints(data, folder):
    """Print each Corel photograph by one of eight processes."""
    rng = np.random.default_rng(0)
    paths = datasets.corel_files(data)[0]

    def pictures():
        for at in rng.permutation(len(paths)):
            process = rng.choice(list(PROCESSES))
            yield PROCESSES[process](Image.open(paths[at]).convert("RGB"), rng), paths[at].parent.name, process

    _write(folder, ["subject", "process"], pictures())


def _backdrop(pattern, rng):
    """Draw a square of two greys, as values from 0 to 255."""
    down, across = (np.indices((SHOP_SIDE, SHOP_SIDE)) + rng.integers(32, size=(2, 1, 1))) / rng.uniform(12, 20)
    is_dark = {
        "plain": np.zeros(down.shape, bool),
        "stripes": down % 1 < 0.5,
        "diagonals": (down + across) % 1 < 0.4,
        "checks": (down % 1 < 0.5) ^ (across % 1 < 0.5),
        "dots": np.hypot(down % 1 - 0.5, across % 1 - 0.5) < 0.25,
    }[pattern]
    return rng.uniform(215, 250) - rng.uniform(35, 70) * is_dark[..., None]


def shop(data, folder, count=1000):
    """Dye each of Fashion-MNIST's garments in one of six colours, and lay it on one of five backdrops."""
    rng = np.random.default_rng(0)
    images, garments = datasets.fashion_images()

    def pictures():
        for image, garment in zip(images[:count], garments[:count], strict=True):
            dye = rng.choice(list(DYES))
            pattern = rng.choice(["plain", "stripes", "diagonals", "checks", "dots"])
            framed = ImageOps.expand(Image.fromarray(image), 2).resize((SHOP_SIDE, SHOP_SIDE), Image.Resampling.BICUBIC)
            grey = np.asarray(framed)[..., None] / 255
            colour = np.array(colorsys.hsv_to_rgb((DYES[dye] + rng.normal(0, 0.015)) % 1, rng.uniform(0.6, 0.9), 1))
            cover = (6 * grey).clip(0, 1)
            cloth = 255 * colour * (0.25 + 0.7 * grey)
            yield _as_picture(cover * cloth + (1 - cover) * _backdrop(pattern, rng)), GARMENTS[garment], dye, pattern

    _write(folder, ["garment", "dye", "backdrop"], pictures())


def portraits(data, folder, people=15):
    """Write YaleB's faces as they are. The light's side is measured, in five even bands of left against right."""
    with np.load(Path(data, "yaleb.npz")) as faces:
        chosen = np.isin(faces["labels"], np.unique(faces["labels"])[:people])
        images = faces["images"][chosen]
        persons = faces["labels"][chosen]
    balance = images[:, :, :16].sum(axis=(1, 2)) / images.sum(axis=(1, 2)).clip(1)
    lights = np.argsort(np.argsort(balance)) * 5 // len(images)
    order = np.random.default_rng(0).permutation(len(images))
    enlarged = (Image.fromarray(images[at]).resize((112, 112), Image.Resampling.BICUBIC) for at in order)
    _write(folder, ["person", "light"], zip(enlarged, persons[order], lights[order], strict=True))
