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

NIGHTS = 30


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
    changes = "One more click", "The same, with `--refit always`", "One more click and three new items"
    yield "After 450 clicks: top-12 slots that stay; first results", *changes
    for title, collection in collections(arguments.data):
        results = []
        for seed in range(arguments.draws):
            order = np.random.default_rng(seed).permutation(len(collection.vectors))
            old, watched = order[:-3], order[:-3][:2000]
            with tempfile.TemporaryDirectory() as folder:
                collection.index(store := Path(folder, "store"), rows=old)
                marks = collection.marks(store, old[:46])[:451]
                collection.index(store, marks[:450], old)
                before = lists(store, watched, 12)
                for number, options in enumerate([{"rows": old}, {"rows": old, "refit": "always"}, {}]):
                    copy = shutil.copytree(store, Path(folder, str(number)))
                    assert collection.index(copy, marks, **options).refitted
                    results.append(stayed(before, lists(copy, watched, 12)))
        means = np.reshape(results, (-1, len(changes), 2)).mean(axis=0)
        yield title, *(f"{slots:.1%}; {first:.1%}" for slots, first in means)


def many_nights(arguments):
    yield f"Purity after {NIGHTS} nights of 20 clicks", "Night by night", "One fresh fit", "The night before", "Fresh"
    for title, collection in collections(arguments.data):
        queries = np.random.default_rng(0).choice(len(collection.vectors), (NIGHTS, 2), replace=False)
        marks, purities = [], []
        with tempfile.TemporaryDirectory() as folder:
            collection.index(store := Path(folder, "store"))
            for night, asked in enumerate(queries, 1):
                marks += collection.marks(store, asked)
                collection.index(store, marks, keep=1)
                if night >= NIGHTS - 1:
                    collection.index(fresh := Path(folder, str(night)), marks)
                    purities = [collection.purity(store, marks), collection.purity(fresh, marks), *purities]
        yield title, *purities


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
