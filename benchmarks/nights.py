"""What a night costs when little has changed, and what a hundred of them do to a query."""

import os
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks import datasets
from benchmarks.harness import best_in_turn, best_seconds, main, one_core, watched, write_rows
from benchmarks.search import recall
from lsml_dask import build_index, open_index
from lsml_dask.arrays import spans
from lsml_dask.evaluate import purity_curve, sample_labels
from lsml_dask.ids import keys_of
from lsml_dask.neighbors.nearest import exact_nearest
from lsml_dask.storage import cache as chunks
from lsml_dask.storage import schema
from lsml_dask.storage.store import Store

CHANGE, NIGHTS = 1000, 100


def stored_bytes(store):
    """Hard links count once."""
    return sum({(status := path.stat()).st_ino: status.st_size for path in store.rglob("*") if path.is_file()}.values())


class Night(NamedTuple):
    seconds: float
    growth: int


class Archive:
    """`count` vectors in shards of 100,000, but for the oldest 100,000, in shards of 1,000 that can be removed."""

    def __init__(self, folder, count):
        self.shards, self.store, self.added = Path(folder, "shards"), Path(folder, "store"), 0
        labels = datasets.mixed_fashion(Path(folder, "all.npy"), count + (NIGHTS + 3) * CHANGE)
        self.vectors, self.count = np.load(Path(folder, "all.npy"), mmap_mode="r"), count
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
        first, self.added = self.count + self.added, self.added + CHANGE
        self.save(first, np.arange(first, first + CHANGE))

    def remove(self):
        min(self.shards.iterdir()).unlink()

    def run(self, *flags, store=None):
        """The command's own stages, start-up aside."""
        store = store or self.store
        before, taught = stored_bytes(store), ("--labels", self.labels, "--method", "lsml")
        os.sync()
        run = watched("index", self.shards / "*.npz", "--store", store, *taught, "--json", *flags)
        return Night(run.working_seconds, stored_bytes(store) - before)

    def nights(self, change):
        """The median of three."""
        return sorted(change() or self.run("--refit", "auto") for _ in range(3))[1]


def query_seconds(stores):
    """For each store, a query by id from a warm cache and from a cold one, and its recall."""
    chunks.BUDGET_BYTES *= len(stores)  # or they would evict each other's chunks, and neither would be warm
    rng, opened = np.random.default_rng(0), [open_index(store) for store in stores]
    generations = [Store.open(store).generation() for store in stores]
    names = rng.choice(generations[0][schema.IDS][:], 500).tolist()
    with one_core():
        cold = [best_seconds(lambda own=own: [own.query(id=name) for name in names[:100]], 1) / 100 for own in opened]
        warm = best_in_turn(*(lambda own=own: [own.query(id=name) for name in names] for own in opened)) / len(names)
    recalls = []
    for own, generation in zip(opened, generations, strict=True):
        rows, embeddings = generation.rows_of(keys_of(names)), generation[schema.EMBEDDINGS][:]
        truth = generation[schema.IDS][exact_nearest(embeddings[rows], embeddings, 21).without(rows).rows].tolist()
        recalls.append(recall([[result.id for result in own.query(id=name)] for name in names], truth))
    return warm, cold, recalls


def nights(arguments):
    yield "Work", "Measured", "Ratio", "Must, aim"
    with tempfile.TemporaryDirectory() as folder:
        (small := Archive(folder, 100_000)).run()
        tenths = [small.nights(change) for change in (small.add, small.remove)]
    with tempfile.TemporaryDirectory() as folder:
        first = (archive := Archive(folder, 1_000_000)).run()
        yield "The first run", f"{first.seconds:.1f} s", f"{first.growth / archive.count:.0f} bytes an item", "900, 600"
        for name, change, tenth in zip(("Adding", "Removing"), (archive.add, archive.remove), tenths, strict=True):
            seconds, growth = archive.nights(change)
            yield f"{name} 1,000: time", f"{seconds:.2f} s", f"{seconds / first.seconds:.1%} of the first run", "5%, 1%"
            yield (
                f"{name} 1,000: growth",
                f"{growth / 1e6:.1f} MB",
                f"{growth / first.growth:.2%} of the store",
                "3%, 0.5%",
            )
            yield (
                f"{name} 1,000, with a tenth of the archive",
                f"{tenth.seconds:.2f} s",
                f"ten times the items take {seconds / tenth.seconds:.1f}×",
                "3×",
            )
        for night in range(NIGHTS - 6):
            archive.add()
            if night % 2:
                archive.remove()
            build_index(archive.shards / "*.npz", archive.store, refit="never", keep=2, workers=0)
        archive.run(store=(fresh := Path(folder, "fresh")))
        warm, cold, recalls = query_seconds([archive.store, fresh])
        for cache, (ours, peer), goal in (("warm", warm, "1.5×, 1.1×"), ("cold", cold, "")):
            measured = (
                f"{ours * 1e3:.2f} ms, recall {recalls[0]:.3f}; fresh {peer * 1e3:.2f} ms, recall {recalls[1]:.3f}"
            )
            yield f"A query by id after {NIGHTS} nights, {cache}", measured, f"{ours / peer:.2f}×", goal
        before = stored_bytes(archive.store)
        for start in range(200_000, 1_000_000, 100_000):
            archive.save(start, np.delete(np.arange(start, start + 100_000), np.arange(0, 100_000, 800)))
        seconds, growth = archive.run("--refit", "never")
        yield (
            "Removing 1,000 that are scattered over rewritten shards",
            f"{seconds:.2f} s, {growth / 1e6:.0f} MB",
            f"{growth / before:.0%} of the store",
            "",
        )


def placed(arguments):
    yield "Fashion-MNIST (60,000), 3,000 labels", "Purity over all", "Over the last tenth"
    vectors, labels = datasets.fashion()
    few, rng = sample_labels(labels[:54_000], 300), np.random.default_rng(0)
    untaught = rng.permutation(np.setdiff1d(np.arange(60_000), np.flatnonzero(few >= 0)))
    with tempfile.TemporaryDirectory() as folder:
        source, store = Path(folder, "x.npy"), Path(folder, "store")
        taught = write_rows(Path(folder, "labels.csv"), "id,label", ((n, few[n]) for n in np.flatnonzero(few >= 0)))
        np.save(source, vectors[:54_000])
        build_index(source, store, labels=taught, method="lsml", workers=0)
        np.save(source, vectors)
        for name, refit in (("The last tenth placed", "never"), ("All refitted", "always")):
            build_index(source, store, refit=refit, workers=0)
            generation = Store.open(store).generation()
            embeddings = generation[schema.EMBEDDINGS][generation.source_order()[:]]
            yield (
                name,
                *(
                    purity_curve(embeddings, labels, 20, own[:3000])[-1]
                    for own in (untaught, untaught[untaught >= 54_000])
                ),
            )


if __name__ == "__main__":
    main(__doc__, [nights, placed])
