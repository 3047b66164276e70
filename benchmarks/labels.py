"""Naming kinds through the page's API, and `lsml predict` beside logistic regression."""

import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pyarrow as pa
from sklearn.linear_model import LogisticRegression

from benchmarks import datasets
from benchmarks.harness import main, page
from lsml_dask import build_index
from lsml_dask.compute.workspace import Workspace
from lsml_dask.search.prediction import predicted_tables
from lsml_dask.storage.store import Store

DRAWS = 3
ROUND = 20
CALTECH = "Caltech-101"
STACKS = {CALTECH: "caltech101-dino", "Isolet": "isolet", "CIFAR-10": "cifar10-dino"}


class Archive:
    """A served store of a labelled set's vectors, indexed with the defaults. Ids are row numbers."""

    def __init__(self, source, store, classes, api):
        self.source = source
        self.store = store
        self.api = api
        self.vectors = np.load(source)
        self.classes = classes
        self.class_count = classes.max() + 1

    def drawn(self, counts, seed):
        """Draw so many items of each class. With one seed, a larger draw holds a smaller one."""
        rng = np.random.default_rng(seed)
        shuffled = [rng.permutation(np.flatnonzero(self.classes == number)) for number in range(self.class_count)]
        by_class = zip(rng.permutation(self.class_count), counts, strict=False)
        return np.concatenate([shuffled[number][:count] for number, count in by_class])

    def label(self, rows, given=None):
        """Label items on the page: by their classes, unless others are given."""
        given = self.classes[rows] if given is None else given
        labels = [{"id": str(row), "label": str(name), "by": "judge"} for row, name in zip(rows, given, strict=True)]
        self.api.post("labels", json={"labels": labels}).raise_for_status()

    def take_back(self):
        self.api.post("undo", json={"by": "judge"}).raise_for_status()

    def reindex(self):
        """Press the page's button, and wait for the run."""
        self.api.post("reindex").raise_for_status()
        while (state := self.api.get("status").json()["reindex"]["state"]) == "running":
            time.sleep(0.5)
        assert state == "done"

    def predicted(self):
        """Publish the labels without a refit. Return whether `predict` is right, its confidence, and its doubt."""
        build_index(self.source, self.store, no_refit=True, workers=0)
        table = pa.concat_tables(predicted_tables(Workspace(), Store.open(self.store).generation()))
        is_right = table["label"].cast("int64").to_numpy() == self.classes
        return is_right, table["confidence"].to_numpy(), table["doubt"].to_numpy()

    def predicted_from(self, rows, given=None):
        self.take_back()
        self.label(rows, given)
        return self.predicted()

    def regressions(self, rows):
        """Yield, for each of two penalties, whether logistic regression is right, and its confidence."""
        for penalty in (1, 100):
            model = LogisticRegression(C=penalty, max_iter=200, class_weight="balanced")
            with warnings.catch_warnings(action="ignore"):
                chances = model.fit(self.vectors[rows], self.classes[rows]).predict_proba(self.vectors)
            yield model.classes_[chances.argmax(axis=1)] == self.classes, chances.max(axis=1)


def archives(data, titles=STACKS):
    for title in titles:
        vectors, labels = datasets.stack(data, STACKS[title])
        with tempfile.TemporaryDirectory() as folder:
            np.save(source := Path(folder, "in.npy"), vectors.astype(np.float32))
            build_index(source, store := Path(folder, "store"), workers=0)
            with page(store) as api:
                yield title, Archive(source, store, np.unique(labels, return_inverse=True)[1], api)


def name_offered(archive, count):
    """Name the offered items, a round at a time. Return their rows, and whether each guess was right."""
    rows = []
    guesses = []
    while len(rows) < count:
        groups = archive.api.get("groups", params={"count": ROUND}).raise_for_status().json()["groups"]
        named = [int(group["id"]) for group in groups]
        archive.label(named)
        rows += named
        guesses += [int(group["label"]) == archive.classes[int(group["id"])] for group in groups if group["label"]]
    return np.array(rows), guesses


def offered(arguments):
    yield "Data", "Names", "At random", "Offered", "After a re-index", "Logistic regression", "The page's guesses right"
    for (title, archive), count in zip(archives(arguments.data, [CALTECH, "Isolet"]), (200, 100), strict=True):
        rows, guesses = name_offered(archive, count)
        at_once = archive.predicted()[0].mean()
        draws = [np.random.default_rng(seed).choice(len(archive.classes), count, False) for seed in range(DRAWS)]
        at_random = np.mean([archive.predicted_from(draw)[0].mean() for draw in draws])
        archive.take_back()
        archive.label(rows)
        archive.reindex()
        learned = archive.predicted()[0].mean()
        peer = max(is_right.mean() for is_right, _ in archive.regressions(rows))
        yield title, count, at_random, at_once, learned, peer, f"{sum(guesses)} of {len(guesses)}"


def calibration_error(is_right, confidences):
    bins = np.minimum(10 * confidences, 9).astype(int)
    return np.abs(np.bincount(bins, confidences - is_right)).sum() / len(bins)


def predicted(arguments):
    yield "Data", "Labels a class", "Accuracy", "Logistic regression's", "Calibration error", "Logistic regression's"
    for title, archive in archives(arguments.data):
        count = archive.class_count
        plans = {
            "1": [1] * count,
            "30 of one, 1 of the others": [30] + [1] * count,
            "30 of half, 1 of the others": [30] * (count // 2) + [1] * count,
            "5": [5] * count,
            "20": [20] * count,
        }
        for name, counts in plans.items():
            scores = []
            for seed in range(DRAWS):
                rows = archive.drawn(counts, seed)
                ever_labelled = np.concatenate([archive.drawn(others, seed) for others in plans.values()])
                results = [archive.predicted_from(rows)[:2], *archive.regressions(rows)]
                accuracies = [np.delete(is_right, ever_labelled).mean() for is_right, _ in results]
                errors = [calibration_error(*(np.delete(column, rows) for column in result)) for result in results]
                scores.append((accuracies, errors))
            (accuracy, *peers), (error, *peer_errors) = np.mean(scores, axis=0)
            yield title, name, accuracy, max(peers), error, min(peer_errors)


def untaught_kinds(arguments):
    yield "Data", "Labels a taught kind", "Others above 0.8", "In the worst draw", "Mean confidence: others", "Taught"
    for title, archive in archives(arguments.data):
        for each in (5, 20):
            draws = []
            for seed in range(DRAWS):
                rows = archive.drawn([each] * (archive.class_count // 5), seed)
                confidences = np.delete(archive.predicted_from(rows)[1], rows)
                is_taught = np.isin(np.delete(archive.classes, rows), archive.classes[rows])
                others = confidences[~is_taught]
                draws.append((np.mean(others > 0.8), others.mean(), confidences[is_taught].mean()))
            too_sure, *means = np.mean(draws, axis=0, dtype=float)
            yield title, each, f"{too_sure:.1%}", f"{max(draws)[0]:.1%}", *means


def doubted(arguments):
    yield "Data", "Labels", "Made wrong", "In the most doubted 10%", "Put right in `label`", "Right ones overruled"
    for title, archive in archives(arguments.data, [CALTECH, "Isolet"]):
        for each in (5, 20):
            rng = np.random.default_rng(0)
            rows = archive.drawn([each] * archive.class_count, 0)
            is_wrong = rng.permutation(len(rows)) < len(rows) // 20
            shifts = is_wrong * rng.integers(1, archive.class_count, len(rows))
            columns = archive.predicted_from(rows, (archive.classes[rows] + shifts) % archive.class_count)
            is_right, _, doubts = (column[rows] for column in columns)
            is_doubted = np.argsort(np.argsort(-doubts)) < len(rows) // 10
            shares = is_doubted[is_wrong].mean(), is_right[is_wrong].mean(), 1 - is_right[~is_wrong].mean()
            yield title, f"{len(rows):,}", is_wrong.sum(), *(f"{share:.1%}" for share in shares)


if __name__ == "__main__":
    main(__doc__, [offered, predicted, untaught_kinds, doubted], timed=False)
