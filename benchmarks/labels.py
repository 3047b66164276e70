"""`lsml predict` beside logistic regression and label spreading, its doubts, and the groups of near copies."""

import shutil
import tempfile
import time
import warnings
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from PIL import Image
from sklearn.linear_model import LogisticRegression
from sklearn.semi_supervised import LabelSpreading

from benchmarks import datasets
from benchmarks.harness import machine, main, watched, write_rows
from lsml_dask import build_index
from lsml_dask.index.copies import copy_groups
from lsml_dask.storage import schema
from lsml_dask.storage.store import Store

DRAWS = 3
STACKS = {"CIFAR-10, DINOv2": "cifar10-dino", "Caltech-101, DINOv2": "caltech101-dino", "Isolet": "isolet"}


@contextmanager
def workplace():
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


def labelled_set(data, title):
    vectors, labels = datasets.stack(data, STACKS[title]) if title in STACKS else datasets.corel_descriptors(data)
    return vectors.astype(np.float32), np.unique(labels, return_inverse=True)[1]


def drawn(labels, each, rng):
    return np.concatenate([rng.permutation(np.flatnonzero(labels == own))[:each] for own in np.unique(labels)])


def prediction(vectors, rows, given):
    """The table of `lsml predict`, after `lsml index` with its defaults."""
    with workplace() as folder:
        np.save(folder / "in.npy", vectors)
        labels = write_rows(folder / "labels.csv", "id,label", zip(rows, given, strict=True))
        build_index(folder / "in.npy", folder / "store", labels=labels, workers=0)
        watched("predict", folder / "store", folder / "out.parquet")
        return pq.read_table(folder / "out.parquet")


def peers(vectors, labels, rows, rest):
    """The accuracy of each setting of logistic regression, and of each of label spreading."""
    given, both = np.full(len(labels), -1), (vectors, datasets.reduced(vectors))
    given[rows] = labels[rows]
    with warnings.catch_warnings(action="ignore"):
        linear = [
            LogisticRegression(C=c, max_iter=300).fit(own[rows], labels[rows]).predict(own[rest])
            for own in both
            for c in (1, 10, 100)
        ]
        spread = [
            LabelSpreading("knn", n_neighbors=k, alpha=alpha).fit(own, given).transduction_[rest]
            for own in both
            for k, alpha in ((7, 0.2), (15, 0.8))
        ]
    return [np.mean(np.array(own) == labels[rest], axis=1) for own in (linear, spread)]


def predicted(arguments):
    yield "Data", "Labels a class", "Logistic regression", "Label spreading", "`predict`", "Its mean confidence"
    for title in ("Corel, CCV", *STACKS):
        vectors, labels = labelled_set(arguments.data, title)
        for each in (5, 20):
            draws = []
            for seed in range(DRAWS):
                rows = drawn(labels, each, np.random.default_rng(seed))
                rest, table = np.setdiff1d(np.arange(len(labels)), rows), prediction(vectors, rows, labels[rows])
                is_right = table["label"].cast("int64").to_numpy() == labels
                ours = is_right[rest].mean(), table["confidence"].to_numpy()[rest].mean(dtype=float)
                draws.append((*peers(vectors, labels, rows, rest), *ours))
            yield title, each, *(float(np.mean(own, axis=0).max()) for own in zip(*draws, strict=True))


def doubted(arguments):
    yield "Data", "Labels", "Made wrong", "In the most doubted 10%", "Put right in `label`", "Right ones overruled"
    for title, each in [("Caltech-101, DINOv2", n) for n in (5, 20, 60)] + [("Corel, CCV", 100)]:
        (vectors, labels), rng = labelled_set(arguments.data, title), np.random.default_rng(0)
        rows, count = drawn(labels, each, rng), labels.max() + 1
        is_wrong = rng.permutation(len(rows)) < len(rows) // 20
        given = (labels[rows] + is_wrong * rng.integers(1, count, len(rows))) % count
        table = prediction(vectors, rows, given).take(rows)
        is_doubted = np.argsort(np.argsort(-table["doubt"].to_numpy())) < len(rows) // 10
        is_right = table["label"].cast("int64").to_numpy() == labels[rows]
        shares = is_doubted[is_wrong].mean(), is_right[is_wrong].mean(), 1 - is_right[~is_wrong].mean()
        yield title, f"{len(rows):,}", is_wrong.sum(), *(f"{share:.1%}" for share in shares)


def grouping(source, folder, **options):
    """The shares of copies that are with their original, and of originals that are with another."""
    build_index(source, folder / "store", method="none", workers=0, **options)
    generation = Store.open(folder / "store").generation()
    groups = dict(zip(generation[schema.IDS][:].tolist(), copy_groups(generation).tolist(), strict=True))
    found = [group == groups[name.partition("~")[2]] for name, group in groups.items() if "~" in name]
    sizes = Counter(group for name, group in groups.items() if "~" not in name)
    mixed = sum(size for size in sizes.values() if size > 1) / sizes.total()
    return f"{np.mean(found):.1%}" if found else "", f"{mixed:.1%}"


def copies(arguments):
    yield "Data", "Copies", "Copies grouped with their original", "Other items grouped with one another"
    paths, bicubic = datasets.corel_files(arguments.data)[0], Image.Resampling.BICUBIC
    plain, rough = [(0.75, bicubic, 75)], [(0.75, Image.Resampling.BILINEAR, 60)]
    for title, originals, step, edits, features in [
        ("of each, at 75%", paths, 1, plain, "ccv"),
        ("of one in ten, at 75%", paths, 10, plain, "ccv"),
        ("30 of one in twenty, at 60% to 89%", paths, 20, [(n / 100, bicubic, 75) for n in range(60, 90)], "ccv"),
        ("of each, at 75%, bilinear and at quality 60", paths, 1, rough, "ccv"),
        ("of each, at 50%", paths, 1, [(0.5, bicubic, 75)], "ccv"),
        ("of each, at 75%", paths[::4], 1, plain, "ccv"),
        ("of each, at 75%", paths, 1, plain, "pixels"),
    ]:
        with workplace() as folder:
            (photos := folder / "photos").mkdir()
            for path in originals:
                shutil.copy(path, photos)
            for path in originals[::step]:
                with Image.open(path) as image:
                    for number, (scale, resampling, quality) in enumerate(edits):
                        copy = image.resize([int(scale * side) for side in image.size], resampling)
                        copy.save(photos / f"{number}~{path.name}", quality=quality)
            yield f"{len(originals):,} of Corel, {features}", title, *grouping(photos, folder, features=features)
    for title, name in (STACKS | {"MNIST": "mnist", "PIE": "pie"}).items():
        with workplace() as folder:
            np.save(folder / "in.npy", datasets.stack(arguments.data, name)[0])
            yield title, "none", *grouping(folder / "in.npy", folder)


def copy_search(source, store, **options):
    """The time that a run spends on finding copies."""
    moments = []

    def note(stage, step, done, total):
        moments.extend([time.perf_counter()] * (step == "copies"))

    whole = sum(build_index(source, store, progress=note, **options).seconds.values())
    return f"{moments[-1] - moments[0]:.2f} s of {whole:.2f} s", ""


def labels_at_scale(arguments):
    yield f"On 200,000 vectors. {machine()}", "Time", "Largest process"
    with workplace() as folder:
        labels, store = datasets.mixed_fashion(folder / "all.npy", 201_000), folder / "store"
        vectors, source = np.load(folder / "all.npy"), folder / "?.npy"

        def label_file(classes):
            return write_rows(folder / "labels.csv", "id,label", ((f"0.npy:{n}", c) for n, c in enumerate(classes)))

        def predict():
            ran = watched("predict", store, folder / "out.parquet")
            return f"{ran.seconds:.0f} s", ran.peak

        np.save(folder / "0.npy", vectors[:200_000])
        yield "Copies, in a run of LSML", *copy_search(source, store, labels=label_file(labels[:3000]), method="lsml")
        np.save(folder / "1.npy", vectors[200_000:])
        yield "Copies, in placing 1,000 more", *copy_search(source, store, no_refit=True)
        yield "`predict`, 3,000 labels of 10 classes", *predict()
        build_index(source, store, labels=label_file(np.arange(30_000) % 2000), method="none")
        yield "`predict`, 30,000 labels of 2,000 classes", *predict()


if __name__ == "__main__":
    main(__doc__, [predicted, doubted, copies, labels_at_scale], timed=False)
