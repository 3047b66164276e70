"""From image files to an index, beside a peer in the same run and on the same core."""

import io
import os
import tempfile
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageFilter

from benchmarks import datasets
from benchmarks.harness import best_seconds, main, one_core, watched, write_rows
from benchmarks.models import HEADER, processor_seconds
from lsml_dask import build_index
from lsml_dask.evaluate import sample_pairs
from lsml_dask.storage.locations import open_files


class Ingested(Exception):
    """Stops a run once its pictures are stored."""


def decoding_seconds(source):
    """Time Pillow's decoder alone. With `draft` it scales down towards our 128 px, as ours does."""
    Image.core.set_blocks_max(8)  # or it maps new memory for each large image
    began = time.process_time()
    for path in Path(source).rglob("*.jpg"):
        with Image.open(path) as image:
            image.draft(None, (128, 128))
            image.load()
    return time.process_time() - began


def ingest_seconds(source, clock, **options):
    """Time the tasks that read, decode, describe and store a source's pictures, and stop the run there."""
    times = []

    def progress(stage, step, done, total):
        if step == "decode":
            times.append(clock())
        if stage not in ("survey", "ingest"):
            raise Ingested

    with tempfile.TemporaryDirectory() as store, suppress(Ingested):
        build_index(source, store, method="none", workers=0, progress=progress, **options)
    return times[-1] - times[0]


def in_turns(work, peer, count, ours, theirs, turns):
    """Return a row with the median of each timing. They take turns, so that a slow spell falls on both."""
    ours()  # which starts the decoder, and loads what it needs
    our_times, their_times = np.transpose([[ours(), theirs()] for _ in range(turns)])
    ratios = their_times / our_times
    rates = (f"{count / np.median(times):,.1f} images/s" for times in (our_times, their_times))
    return work, peer, *rates, f"{np.median(ratios):.2f}× ({ratios.min():.2f} to {ratios.max():.2f})"


def beside_decoding(work, source):
    count = len(list(Path(source).rglob("*.jpg")))
    ours = partial(ingest_seconds, source, processor_seconds)
    with one_core():
        return in_turns(work, "Pillow's `draft` decoding", count, ours, partial(decoding_seconds, source), turns=5)


def index_seconds(source, *options):
    """Time the stages of the command, with one worker."""
    with tempfile.TemporaryDirectory() as store:
        return watched("index", source, "--store", store, "--workers", 1, "--json", *options).json["seconds"]


def copies(paths, folder, times):
    for copy in range(times):
        for path in paths:
            target = Path(folder, str(copy), path.parent.name, path.name)
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_bytes(path.read_bytes() + bytes([copy]))  # or it would be known by its content
    os.sync()  # or the run that follows would pay for writing them
    return sorted(Path(folder).rglob("*.jpg"))


def recipe_ccv(path, short_side):
    from skimage.measure import label

    image = Image.open(path).convert("RGB")
    if short_side:
        image = image.resize([round(side * short_side / min(image.size)) for side in image.size])
    hsv = np.asarray(image.filter(ImageFilter.BoxBlur(1)).convert("HSV")) // 32
    bins = hsv.astype(int) @ [64, 8, 1]
    regions = label(bins + 1, connectivity=2)
    small = np.bincount(regions.ravel())[regions] < 0.01 * bins.size
    return np.sqrt(np.bincount((2 * bins + small).ravel(), minlength=1024) / bins.size)


def recipe_seconds(paths, short_side):
    """Time the recipe on a tenth of the files, which is one of each picture, and scale that up."""
    return 10 * best_seconds(lambda: [recipe_ccv(path, short_side) for path in paths[: len(paths) // 10]], 1)


def whole_run(arguments):
    yield HEADER
    originals, labels = datasets.corel_files(arguments.data)
    with tempfile.TemporaryDirectory() as folder, one_core():
        paths = copies(originals, Path(folder, "photos"), 10)
        names = np.array([f"0/{path.parent.name}/{path.name}" for path in originals])
        pairs = write_rows(Path(folder, "pairs.csv"), "a,b", names[sample_pairs(labels, 150)])
        times = []
        for _ in range(2):
            seconds = index_seconds(Path(folder, "photos"), "--pairs", pairs, "--method", "lsml")
            ours = sum(seconds.values()) - seconds["startup"]
            times.append([ours, recipe_seconds(paths, 0), recipe_seconds(paths, 128)])
    ours, *peers = np.min(times, axis=0)
    names = "blur, HSV and scikit-image labelling in a loop", "the same, after resizing to our 128 px"
    for name, peer in zip(names, peers, strict=True):
        yield "A whole run on 10,000 such files", name, f"{ours:.1f} s", f"{peer:.1f} s", f"{peer / ours:.1f}×"


def mosaics(arguments, count):
    """Yield 12-megapixel mosaics of Corel pictures, which hold as much detail a pixel as a photograph does."""
    paths = datasets.corel_files(arguments.data)[0][::10]
    tiles = [np.asarray(Image.open(path).resize((500, 375))) for path in paths]
    for layout in np.random.default_rng(0).integers(len(tiles), size=(count, 8, 8)):
        yield Image.fromarray(np.vstack([np.hstack([tiles[tile] for tile in row]) for row in layout]))


def enlargements(arguments, count):
    """Yield Corel pictures enlarged to 12 megapixels. They have no detail, and so decode as quickly as any can."""
    for path in datasets.corel_files(arguments.data)[0][::100][:count]:
        yield Image.open(path).resize((4000, 3000))


def save_distinct(images, folder, times, **options):
    """Save each image several times. A different last byte keeps the copies from being known by their content."""
    files = open_files(folder)
    for number, image in enumerate(images):
        image.save(encoded := io.BytesIO(), "JPEG", **options)
        for copy in range(times):
            files.write(f"{number}-{copy}.jpg", encoded.getvalue() + bytes([copy]), durable=False)


def camera_files(arguments):
    yield HEADER
    on_its_side = Image.Exif()
    on_its_side[ExifTags.Base.Orientation] = 6
    kinds = {
        "12 megapixels at quality 85 (2.5 MB)": (mosaics, {"quality": 85}),
        "At quality 96, 4:2:2, on its side (5 MB)": (mosaics, {"quality": 96, "subsampling": 1, "exif": on_its_side}),
        "With no detail, on its side (0.8 MB)": (enlargements, {"quality": 85, "exif": on_its_side}),
        "Progressive, at quality 85": (mosaics, {"quality": 85, "progressive": True}),
    }
    for work, (make, options) in kinds.items():
        with tempfile.TemporaryDirectory() as folder:
            save_distinct(make(arguments, 4), folder, 8, **options)
            yield beside_decoding(work, folder)


def ingest(arguments):
    yield HEADER
    yield beside_decoding("CCV ingest of Corel", arguments.data / "corel1k")


if __name__ == "__main__":
    main(__doc__, [ingest, camera_files, whole_run])
