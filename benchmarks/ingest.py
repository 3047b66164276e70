"""From image files to an index, beside a peer in the same run and on the same core."""

import os
import shutil
import tempfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from PIL import Image, ImageFilter

from benchmarks import datasets
from benchmarks.harness import RATIOS, best_seconds, main, one_core, watched, write_rows
from lsml_dask import build_index
from lsml_dask.evaluate import sample_pairs


def decode_seconds(source, draft):
    """With `draft`, Pillow's JPEG decoder scales down towards our 128 px, as ours does."""

    def decode_each():
        for path in Path(source).rglob("*.jpg"):
            with Image.open(path) as image:
                if draft:
                    image.draft(None, (128, 128))
                image.load()

    Image.core.set_blocks_max(8)  # or it maps new memory for each large image
    return best_seconds(decode_each, 1)


def beside_decoding(work, source, count, goal):
    """The mean of five turns each. The best of each could come from different spells of the machine.

    Each peer has a new process, since its speed depends on what the allocator has seen before.
    """
    times = []
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        for _ in range(5):
            for path in Path(source).rglob("*.jpg"):  # or the first to run would pay for what has left the cache
                path.read_bytes()
            with tempfile.TemporaryDirectory() as store:
                ours = build_index(source, store, method="none", workers=0).seconds["ingest"]
            times.append([ours, *(pool.submit(decode_seconds, source, draft).result() for draft in (False, True))])
    ours, *peers = np.transpose(times)
    for name, peer, own_goal in zip(("at full size", "with `draft`"), peers, (goal, ""), strict=True):
        rates = (f"{count / seconds.mean():,.1f} images/s" for seconds in (ours, peer))
        ratio = f"{peer.sum() / ours.sum():.2f}× ({min(peer / ours):.2f} to {max(peer / ours):.2f})"
        yield work, f"Pillow decoding alone, {name}", *rates, ratio, own_goal


def index_seconds(source, *options):
    """The stages of the command, with one worker."""
    with tempfile.TemporaryDirectory() as store:
        return watched("index", source, "--store", store, "--workers", 1, "--json", *options).json["seconds"]


def copies(paths, folder, times):
    for copy in range(times):
        for path in paths:
            target = Path(folder, str(copy), path.parent.name, path.name)
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, target)
    os.sync()  # or the run that follows would pay for writing them
    return sorted(Path(folder).rglob("*.jpg"))


def ccv_ingest(arguments):
    with tempfile.TemporaryDirectory() as folder, one_core():
        paths = copies(datasets.corel_files(arguments.data)[0], folder, 10)
        yield from beside_decoding("CCV ingest of Corel", folder, len(paths), "0.75×, 0.9×")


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
    """Timed on a tenth of the files, which is one of each picture."""
    return 10 * best_seconds(lambda: [recipe_ccv(path, short_side) for path in paths[: len(paths) // 10]], 1)


def whole_run(arguments):
    yield RATIOS
    originals, labels = datasets.corel_files(arguments.data)
    with tempfile.TemporaryDirectory() as folder, one_core():
        paths = copies(originals, Path(folder, "photos"), 10)
        names = np.array([f"0/{path.parent.name}/{path.name}" for path in originals])
        pairs = write_rows(Path(folder, "pairs.csv"), "a,b", names[sample_pairs(labels, 150)])
        times = []
        for _ in range(3):
            seconds = index_seconds(Path(folder, "photos"), "--pairs", pairs, "--method", "lsml")
            ours = sum(seconds.values()) - seconds["startup"]
            times.append([ours, recipe_seconds(paths, 0), recipe_seconds(paths, 128)])
    ours, *peers = np.min(times, axis=0)
    work, loop = "A whole run on 10,000 such files", "blur, HSV and scikit-image labelling in a loop"
    for name, peer, goal in zip((loop, "the same, after resizing to our 128 px"), peers, ("6×, 10×", ""), strict=True):
        yield work, name, f"{ours:.1f} s", f"{peer:.1f} s", f"{peer / ours:.1f}×", goal


def large_jpegs(arguments):
    """Mosaics of Corel pictures, which hold as much detail a pixel as a photograph does."""
    tiles, rng = (
        [np.asarray(Image.open(path).resize((500, 375))) for path in datasets.corel_files(arguments.data)[0][::5]],
        np.random.default_rng(0),
    )
    with tempfile.TemporaryDirectory() as folder, one_core():
        for number in range(100):
            rows = [np.hstack([tiles[i] for i in rng.integers(len(tiles), size=8)]) for _ in range(8)]
            Image.fromarray(np.vstack(rows)).save(Path(folder, f"{number}.jpg"), quality=85)
        yield from beside_decoding("Ingest of 12-megapixel JPEGs", folder, 100, "2×, 5×")


def ingest(arguments):
    yield RATIOS
    yield from ccv_ingest(arguments)
    yield from large_jpegs(arguments)


if __name__ == "__main__":
    main(__doc__, [ingest, whole_run])
