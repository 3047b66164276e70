"""How little a refit moves for a little more feedback, and what that costs. Real stores, with default settings."""

import logging
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks import datasets
from benchmarks.harness import main, scores, taught_with
from lsml_dask import build_index, open_index

SCORED_NIGHTS = 29, 30  # two in a row, since on one of them the store may itself have begun afresh


@dataclass(frozen=True)
class Collection:
    """Vectors whose ids are their row numbers, with a judge who goes by their classes."""

    vectors: np.ndarray
    classes: np.ndarray
    dim: int | None  # Corel's colour vectors are given as an array, and get the width that `ccv` has

    def index(self, store, marks=None, rows=None, **options):
        rows = np.arange(len(self.vectors)) if rows is None else np.sort(rows)
        return build_index(self.vectors[rows], store, ids=rows, pairs=marks, dim=self.dim, workers=0, **options)

    def marks(self, store, queries):
        """Judge the first ten results that the store now gives for each query."""
        asked = zip(queries, lists(store, queries, 10), strict=True)
        return [(str(a), str(b), int(self.classes[a] == self.classes[b])) for a, results in asked for b in results]

    def purity(self, store, marks):
        taught = taught_with(similar=np.array(marks, int)[:, :2])
        index = open_index(store)
        return scores(index.embeddings[:][np.argsort(index.ids[:].astype(int))], self.classes, taught)[0]


def collections(folder):
    yield "Corel, CCV", Collection(*datasets.corel_descriptors(folder), 60)
    yield "Caltech-101, DINOv2", Collection(*datasets.stack(folder, "caltech101-dino"), None)


def lists(store, rows, k, **how):
    found = open_index(store).query_batch(ids=list(map(str, rows)), k=k, **how)
    return np.array([[int(result.id) for result in results] for results in found])


def stayed(before, after):
    """Return the shares of the slots, and of the first results, that are the same."""
    return (before[:, :, None] == after[:, None]).any(axis=2).mean(), (before[:, 0] == after[:, 0]).mean()


def steady(arguments):
    changes = "One more click", "Three new items", "Both", "One more click, with `--refit always`"
    yield "After 450 clicks: top-12 slots that stay; first results", *changes
    for title, collection in collections(arguments.data):
        means = np.mean([small_changes(collection, seed) for seed in range(arguments.draws)], axis=0)
        yield title, *(f"{slots:.2%}; {first:.2%}" for slots, first in means)


def small_changes(collection, seed):
    """Make each change to its own copy of a taught store, and return what stayed of the lists."""
    order = np.random.default_rng(seed).permutation(len(collection.vectors))
    old = order[:-3]
    watched = old[:2000]
    with tempfile.TemporaryDirectory() as folder:
        store = Path(folder, "store")
        collection.index(store, rows=old)
        marks = collection.marks(store, old[:46])[:451]
        collection.index(store, marks[:450], old)
        before = lists(store, watched, 12)
        results = []
        for count, rows, refit in [(451, old, None), (450, order, None), (451, order, None), (451, old, "always")]:
            copy = shutil.copytree(store, Path(folder, str(len(results))))
            collection.index(copy, marks[:count], rows, refit=refit)
            results.append(stayed(before, lists(copy, watched, 12)))
    return results


def many_nights(arguments):
    yield "Purity after nights of 20 clicks", "Nights", "Night by night", "One fresh fit", "Worst draw's difference"
    for title, collection in collections(arguments.data):
        draws = np.array([list(nightly_purities(collection, seed)) for seed in range(arguments.draws)])
        for night, (nightly, fresh) in zip(SCORED_NIGHTS, draws.transpose(1, 2, 0), strict=True):
            yield title, night, nightly.mean(), fresh.mean(), f"{(nightly - fresh).min():+.3f}"


def nightly_purities(collection, seed):
    """Teach a store every night. On the scored nights, yield its purity and that of a fresh fit on the same marks."""
    queries = np.random.default_rng(seed).choice(len(collection.vectors), (SCORED_NIGHTS[-1], 2), replace=False)
    marks = []
    with tempfile.TemporaryDirectory() as folder:
        store = Path(folder, "store")
        collection.index(store)
        for night, asked in enumerate(queries, 1):
            marks += collection.marks(store, asked)
            collection.index(store, marks, keep=1)
            if night in SCORED_NIGHTS:
                fresh = Path(folder, str(night))
                collection.index(fresh, marks)
                yield collection.purity(store, marks), collection.purity(fresh, marks)


def new_kinds(arguments):
    yield "Purity of 280 new items", "Unlearned", "With `--no-refit`", "By default", "It refitted"
    for title, name, kinds in [("Isolet", "isolet", 6), ("Caltech-101", "caltech101-dino", 10)]:
        collection = Collection(*datasets.stack(arguments.data, name), None)
        order = np.random.default_rng(0).permutation(len(collection.classes))
        is_late = np.isin(collection.classes[order], np.unique(collection.classes)[-kinds:])
        old, familiar = np.split(order[~is_late][:3280], [3000])
        labels = {str(row): str(collection.classes[row]) for row in old[:200]}
        with tempfile.TemporaryDirectory() as folder:
            collection.index(store := Path(folder, "store"), rows=old, labels=labels)
            for what, new in [(f"{kinds} new kinds", order[is_late][:280]), ("the same kinds", familiar)]:
                placed, default = (shutil.copytree(store, Path(folder, f"{what} {n}")) for n in range(2))
                collection.index(placed, rows=np.append(old, new), no_refit=True)
                refitted = collection.index(default, rows=np.append(old, new)).refitted
                found = lists(placed, new, 20, learned=False), lists(placed, new, 20), lists(default, new, 20)
                purities = [float((collection.classes[rows] == collection.classes[new, None]).mean()) for rows in found]
                yield f"{title}, {what}", *purities, "yes" if refitted else "no"


if __name__ == "__main__":
    logging.getLogger("lsml_dask").setLevel(logging.ERROR)
    tables = [steady, many_nights, new_kinds]
    main(__doc__, tables, lambda parser: parser.add_argument("--draws", type=int, default=3), timed=False)
