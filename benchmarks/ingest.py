"""CCV ingest of image files, beside a peer in the same run and on the same core."""

import io
import tempfile
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image

from benchmarks import datasets
from benchmarks.harness import RATIOS, main, one_core
from benchmarks.models import processor_seconds
from lsml_dask import build_index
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
    yield RATIOS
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
    yield RATIOS
    yield beside_decoding("CCV ingest of Corel", arguments.data / "corel1k")


if __name__ == "__main__":
    main(__doc__, [ingest, camera_files])
