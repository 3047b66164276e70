"""Memory and growth of the command on millions of items, with few workers and many. It needs 3 GB of disk a million."""

import shutil
import tempfile
from functools import cache
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
from PIL import Image

from benchmarks import datasets
from benchmarks.harness import CAPPED, MEMORY_CAP, Watched, learn, main, pair, scores, taught_with, watched, write_rows
from lsml_dask.compute.workspace import usable_cores
from lsml_dask.evaluate import sample_labels, sample_pairs
from lsml_dask.neighbors import space
from lsml_dask.settings import GraphOptions

HEADER = "Work", "Time", "Largest process", "Details"
SMALL = 400_000
LARGE = 4_000_000


def stages(run):
    return ", ".join(f"{name} {seconds:.0f}" for name, seconds in run.json["seconds"].items())


def gigabytes(folder):
    return sum(path.stat().st_size for path in Path(folder).rglob("*") if path.is_file()) / 1e9


class Collection:
    """Vectors of the easy set in a folder, with 3,000 labels."""

    def __init__(self, folder, count, width=60):
        self.source = Path(folder, "vectors.npy")
        self.store = Path(folder, "store")
        self.width = width
        few = sample_labels(datasets.mixed_fashion(self.source, count, width), 300)
        self.taught = write_rows(Path(folder, "few.csv"), "id,label", ((n, few[n]) for n in np.flatnonzero(few >= 0)))

    def index(self, *flags, store=None, **options):
        """Build an index from nothing."""
        shutil.rmtree(self.store, ignore_errors=True)
        taught = "--labels", self.taught, "--method", "lsml", "--dim", self.width
        return watched("index", self.source, "--store", store or self.store, *taught, "--json", *flags, **options)


def indexed(name, run, store):
    details = f"{stages(run)}; {run.bytes_read / 1e9:.1f} GB read; store {gigabytes(store):.2f} GB"
    return name, f"{run.seconds:.0f} s", run.peak, details


class Refit(NamedTuple):
    run: Watched
    row: tuple[str, ...]


@cache
def refit(count, width, workers):
    """Index so many vectors from nothing."""
    with tempfile.TemporaryDirectory() as folder:
        collection = Collection(folder, count, width)
        run = collection.index("--workers", workers, *MEMORY_CAP)
        return Refit(run, indexed(f"{count:,} × {width}, {workers} workers", run, collection.store))


def growth(arguments):
    cores = usable_cores()
    runs = (SMALL, 60, 2), (LARGE, 60, 2), (LARGE, 60, cores), (SMALL, 128, 2)
    yield HEADER
    yield from (refit(*run).row for run in dict.fromkeys(runs))


def scaling(arguments):
    cores = usable_cores()
    small, large = (refit(count, 60, 2).run for count in (SMALL, LARGE))
    client_share = (large.client_seconds - small.client_seconds) / (large.cpu_seconds - small.cpu_seconds)
    client_bytes = (large.client_bytes - small.client_bytes) / (LARGE - SMALL)
    change = f"{SMALL:,} items to {LARGE:,}"
    yield "From", "Measure", "Result"
    yield change, "the client's and scheduler's share of the added CPU time", f"{client_share:.2%}"
    yield change, "the client's memory for each added item", f"{client_bytes:.0f} B"
    yield change, "time", f"{large.seconds / small.seconds:.1f}×"

    narrow, wide = (refit(SMALL, width, 2).run for width in (60, 128))
    change = f"60 axes to 128, which is 2.13×, on {SMALL:,} items"
    yield change, "time, start-up aside", f"{wide.working_seconds / narrow.working_seconds:.2f}×"
    yield change, "the largest process", f"{wide.peak_bytes / narrow.peak_bytes:.2f}×"

    if cores > 2:
        spread = refit(LARGE, 60, cores).run
        change = f"2 workers to {cores}, on {LARGE:,} items"
        yield change, "speed, start-up aside", f"{large.working_seconds / spread.working_seconds:.1f}×"
        yield change, "speed of the whole command", f"{large.seconds / spread.seconds:.1f}×"


def regions(arguments):
    vectors, labels = datasets.fashion()
    taught = taught_with(sample_labels(labels, 300))
    yield "Fashion-MNIST (60,000), 3,000 labels", "Purity@20 / mAP"
    for name, rows in (("One region", 60_000), ("Regions of 8,192", 8192), ("Regions of 1,024", 1024)):
        yield name, pair(scores(learn(vectors, taught, "lsml", GraphOptions(region_rows=rows))[0], labels, taught))


def reranked(arguments):
    """Smooth each set in both ways, whatever its size."""
    with tempfile.TemporaryDirectory() as folder:
        easy = Path(folder, "easy.npy")
        hard = Path(folder, "hard.npy")
        labels = datasets.mixed_fashion(easy, SMALL), datasets.noisy_cifar(arguments.data, hard, 200_000)
        faces, people = datasets.stack(arguments.data, "pie")
        sets = {
            f"The easy set ({SMALL:,})": (np.load(easy), labels[0], 300),
            "The hard set (200,000), in 60 components": (datasets.reduced(np.load(hard)), labels[1], 300),
            "Fashion-MNIST (60,000)": (*datasets.fashion(), 300),
            "PIE (11,554)": (datasets.reduced(faces), people, 30),
        }
    yield "Purity@20 / mAP", "Labels a class", "A new search", "Ranked anew"
    for name, (vectors, truth, count) in sets.items():
        taught = taught_with(sample_labels(truth, count))
        found = []
        for large_from in (np.inf, 0):
            with patch.object(space, "_LARGE_FROM", large_from):
                found.append(pair(scores(learn(vectors, taught, "lsml")[0], truth, taught, most=500)))
        yield name, str(count), *found


def smooth_metric(arguments, count=250_000):
    yield HEADER
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "images.npy")
        store = Path(folder, "store")
        datasets.shifted_fashion(count, np.lib.format.open_memmap(source, "w+", "u1", (count, 32, 32))).flush()
        pairs = write_rows(
            Path(folder, "pairs.csv"), "a,b", sample_pairs(np.resize(datasets.fashion_images()[1], count), 3000)
        )
        run = watched("index", source, "--store", store, "--pairs", pairs, "--method", "2dsml", "--json", *CAPPED)
        yield indexed(f"2DSML, {count:,} images of 32×32", run, store)


def files(arguments):
    """Index small crops of the Corel pictures, all different, and then run again."""
    yield HEADER
    pictures = [Image.open(path).reduce(2) for path in datasets.corel_files(arguments.data)[0]]
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "photos")
        store = Path(folder, "store")
        for number, picture in enumerate(pictures):
            Path(source, str(number)).mkdir(parents=True)
            for crop, (x, y) in enumerate(rng.integers(0, 64, (200, 2)).tolist()):
                picture.crop((x, y, x + 64, y + 64)).save(Path(source, str(number), f"{crop}.jpg"))
        command = "index", source, "--store", store, "--json", *CAPPED
        yield indexed("200,000 files of 64×64, CCV", watched(*command), store)
        run = watched(*command)
        yield "The same again, with nothing new", f"{run.seconds:.0f} s", run.peak, stages(run)


if __name__ == "__main__":
    main(__doc__, [growth, scaling, regions, reranked, smooth_metric, files])
