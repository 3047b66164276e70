"""What a night costs when little has changed or all is renamed, and what a hundred nights do to a query."""

import os
import tempfile
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from benchmarks import datasets
from benchmarks.harness import best_seconds, main, one_core, watched, write_rows
from benchmarks.search import recall
from lsml_dask import build_index, open_index
from lsml_dask.arrays import spans
from lsml_dask.evaluate import purity_curve, sample_labels
from lsml_dask.ids import keys_of
from lsml_dask.neighbors.nearest import exact_nearest
from lsml_dask.storage import schema
from lsml_dask.storage.store import Store

CHANGE = 1000
NIGHTS = 100
PICTURES = 10_000


def stored_bytes(store):
    """Add up the sizes of a store's files. Hard links count once."""
    return sum({(status := path.stat()).st_ino: status.st_size for path in store.rglob("*") if path.is_file()}.values())


class Night(NamedTuple):
    seconds: float
    growth: int


class Archive:
    """`count` vectors in shards of 100,000, but for the oldest 100,000, in shards of 1,000 that can be removed."""

    def __init__(self, folder, count):
        self.shards = Path(folder, "shards")
        self.store = Path(folder, "store")
        self.added = 0
        labels = datasets.mixed_fashion(Path(folder, "all.npy"), count + (NIGHTS + 3) * CHANGE)
        self.vectors = np.load(Path(folder, "all.npy"), mmap_mode="r")
        self.count = count
        self.shards.mkdir()
        for span in [*spans(min(count, NIGHTS * CHANGE), CHANGE), *spans(count, 100_000, NIGHTS * CHANGE)]:
            self.save(span.start, np.arange(span.start, span.stop))
        few = sample_labels(labels[:count], 300)
        self.labels = write_rows(
            Path(folder, "labels.csv"), "id,label", ((n, few[n]) for n in np.flatnonzero(few >= 0))
        )

    def save(self, name, rows):
        np.savez(self.shards / f"{name:08d}.npz", X=self.vectors[rows], ids=rows)

    def add(self):
        first = self.count + self.added
        self.added = self.added + CHANGE
        self.save(first, np.arange(first, first + CHANGE))

    def remove(self):
        min(self.shards.iterdir()).unlink()

    def run(self, *flags, store=None):
        """Run the command, and return the time of its stages, start-up aside, and how much the store grew."""
        store = store or self.store
        before = stored_bytes(store)
        taught = ("--labels", self.labels, "--method", "lsml")
        os.sync()
        run = watched("index", self.shards / "*.npz", "--store", store, *taught, "--json", *flags)
        return Night(run.working_seconds, stored_bytes(store) - before)

    def nights(self, change):
        """Make the change and run, three times over, and return the median night."""
        nights = []
        for _ in range(3):
            change()
            nights.append(self.run())
        return sorted(nights)[1]


class Queries(NamedTuple):
    warm: float
    cold: float
    recall: float


def queries_by_id(store, names):
    """Time queries from a cold cache and from a warm one, and measure their recall."""
    index = open_index(store)

    def ask(ids):
        return [[result.id for result in index.query(id=name)] for name in ids]

    with one_core():
        cold = best_seconds(partial(ask, names[:100]), 1) / 100
        warm = best_seconds(partial(ask, names), 5) / len(names)
    generation = Store.open(store).generation()
    rows = generation.rows_of(keys_of(names))
    embeddings = generation[schema.EMBEDDINGS][:]
    truth = generation[schema.IDS][exact_nearest(embeddings[rows], embeddings, 21).without(rows).rows].tolist()
    return Queries(warm, cold, recall(ask(names), truth))


def nights(arguments):
    yield "Work", "Measured", "Ratio"
    with tempfile.TemporaryDirectory() as folder:
        small = Archive(folder, 100_000)
        small.run()
        tenths = [small.nights(change) for change in (small.add, small.remove)]
    with tempfile.TemporaryDirectory() as folder:
        archive = Archive(folder, 1_000_000)
        first = archive.run()
        yield "The first run", f"{first.seconds:.1f} s", f"{first.growth / archive.count:.0f} bytes an item"
        for name, change, tenth in zip(("Adding", "Removing"), (archive.add, archive.remove), tenths, strict=True):
            seconds, growth = archive.nights(change)
            yield f"{name} 1,000: time", f"{seconds:.2f} s", f"{seconds / first.seconds:.1%} of the first run"
            yield f"{name} 1,000: growth", f"{growth / 1e6:.1f} MB", f"{growth / first.growth:.2%} of the store"
            scaling = f"ten times the items take {seconds / tenth.seconds:.1f}×"
            yield f"{name} 1,000, with a tenth of the archive", f"{tenth.seconds:.2f} s", scaling
        for night in range(NIGHTS - 6):
            archive.add()
            if night % 2:
                archive.remove()
            build_index(archive.shards / "*.npz", archive.store, refit="never", keep=2, workers=0)
        archive.run(store=(fresh := Path(folder, "fresh")))
        names = np.random.default_rng(0).choice(open_index(fresh).ids[:], 500).tolist()
        ours = queries_by_id(archive.store, names)
        peer = queries_by_id(fresh, names)
        for cache, seconds, fresh_seconds in (("warm", ours.warm, peer.warm), ("cold", ours.cold, peer.cold)):
            measured = f"{seconds * 1e3:.2f} ms, recall {ours.recall:.3f}"
            measured += f"; fresh {fresh_seconds * 1e3:.2f} ms, recall {peer.recall:.3f}"
            yield f"A query by id after {NIGHTS} nights, {cache}", measured, f"{seconds / fresh_seconds:.2f}×"
        before = stored_bytes(archive.store)
        for start in range(200_000, 1_000_000, 100_000):
            archive.save(start, np.delete(np.arange(start, start + 100_000), np.arange(0, 100_000, 800)))
        seconds, growth = archive.run("--refit", "never")
        yield (
            "Removing 1,000 that are scattered over rewritten shards",
            f"{seconds:.2f} s, {growth / 1e6:.0f} MB",
            f"{growth / before:.0%} of the store",
        )


def placed(arguments):
    yield "Fashion-MNIST (60,000), 3,000 labels", "Purity over all", "Over the last tenth"
    vectors, labels = datasets.fashion()
    few = sample_labels(labels[:54_000], 300)
    rng = np.random.default_rng(0)
    untaught = rng.permutation(np.setdiff1d(np.arange(60_000), np.flatnonzero(few >= 0)))
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "x.npy")
        store = Path(folder, "store")
        taught = write_rows(Path(folder, "labels.csv"), "id,label", ((n, few[n]) for n in np.flatnonzero(few >= 0)))
        np.save(source, vectors[:54_000])
        build_index(source, store, labels=taught, method="lsml", workers=0)
        np.save(source, vectors)
        for name, refit in (("The last tenth placed", "never"), ("All refitted", "always")):
            build_index(source, store, refit=refit, workers=0)
            generation = Store.open(store).generation()
            embeddings = generation[schema.EMBEDDINGS][generation.source_order()[:]]
            groups = untaught, untaught[untaught >= 54_000]
            yield name, *(purity_curve(embeddings, labels, 20, queries[:3000])[-1] for queries in groups)


def renamed(arguments):
    yield f"{PICTURES:,} pictures with `photo`", "Time", "Of the first run", "Decoded", "Churn"
    files = datasets.corel_files(arguments.data)[0]
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "archive")
        (top := source / "before").mkdir(parents=True)
        for number in range(PICTURES):  # each has its own crop, so that no two have the same content
            crop, original = divmod(number, len(files))
            with Image.open(files[original]) as picture:
                picture.crop((4 * crop, 0, *picture.size)).save(top / f"{number}.jpg", quality=85)

        def run():
            return watched("index", source, "--store", Path(folder, "store"), "--features", "photo", "--json")

        def row(work, ran):
            return work, f"{ran.seconds:.1f} s", f"{ran.seconds / first.seconds:.1%}", *map(ran.json.get, shown)

        shown = "decoded", "churn"
        first = run()
        yield row("The first run", first)
        top = top.rename(source / "after")
        yield row("The top folder is renamed", run())
        for path in top.iterdir():
            path.touch()
        yield row("Every file's time is touched", run())


if __name__ == "__main__":
    main(__doc__, [nights, placed, renamed])
