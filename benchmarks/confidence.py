"""Fit the weights of `lsml_dask.methods.labelling.confidence` on drawn tasks, and print them.

No task is drawn from Caltech-101, Isolet or CIFAR-10, so that `benchmarks.labels` tests the weights on unseen sets.
"""

import argparse
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression

from benchmarks import datasets
from lsml_dask import build_index
from lsml_dask.methods.labelling import confidence
from lsml_dask.methods.labelling.classifier import fit_classifier
from lsml_dask.methods.labelling.labels import Labels
from lsml_dask.methods.labelling.offering import offers
from lsml_dask.methods.labelling.sample import MAX_ROWS, Sample
from lsml_dask.search.labels import weighted_descriptors
from lsml_dask.storage import schema
from lsml_dask.storage.store import Store

ARCHIVES = 16  # of each set
FACE_ARCHIVES = 5  # raw pixels of faces are less like the features that people use
WIDTH = 200
ITEMS = 500  # of each task, whose guesses are learned from
# The weight of a task in which not every kind is taught, where another has 1:
OPEN_FOR_RIGHT = 0.15
OPEN_FOR_ALL_TAUGHT = 0.6


class Task(NamedTuple):
    signs: dict
    is_right: np.ndarray
    is_taught: np.ndarray
    has_choice: bool


def corel_by_dino(data):
    with tempfile.TemporaryDirectory() as store:
        build_index(data / "corel1k", store, features="dino", method="none")
        generation = Store.open(store).generation()
        return weighted_descriptors(generation)[:], [name.split("/")[0] for name in generation[schema.IDS][:].tolist()]


def paired(vectors, classes):
    """Make a set with the square of the number of classes, by putting two random items side by side."""
    classes = numbered(classes)
    left, right = np.random.default_rng(0).integers(len(classes), size=(2, 5000))
    vectors = datasets.reduced(vectors, 60)
    return np.hstack([vectors[left], vectors[right]]), classes[left] * (classes.max() + 1) + classes[right]


def labelled_sets(data):
    """Yield vectors, their classes, and how many archives to draw from them."""
    images, classes = datasets.fashion_images()
    yield images[:10_000].reshape(10_000, -1) / 256, classes[:10_000], ARCHIVES
    yield *datasets.stack(data, "mnist"), ARCHIVES
    yield *datasets.corel_descriptors(data), ARCHIVES
    for few_classes in (load_digits(return_X_y=True), corel_by_dino(data)):
        yield *few_classes, ARCHIVES
        yield *paired(*few_classes), ARCHIVES
    for name in ("yaleb", "pie"):
        yield *datasets.stack(data, name), FACE_ARCHIVES


def numbered(classes):
    return np.unique(classes, return_inverse=True)[1]


def draw_archive(vectors, classes, rng):
    """Draw some items of some classes. The classes may be of uneven sizes, merged into loose kinds, or partly wrong."""
    total = classes.max() + 1
    count = total if rng.random() < 0.5 else int(np.exp(rng.uniform(np.log(2), np.log(total + 1))))
    sizes = (rng.permutation(total) < count) * np.exp(rng.normal(size=total) * rng.choice([0, 0, 0.8]))
    chances = sizes[classes] / sizes[classes].sum()
    size = min(max(rng.choice([200, 1000, 1000, 2000, 4000, 6000]), 30 * count), np.count_nonzero(chances))
    rows = rng.choice(len(classes), size, False, chances)
    kinds = numbered(classes[rows])
    match rng.choice(["plain", "merged", "noisy"], p=[0.85, 0.075, 0.075]):
        case "merged":
            kinds = rng.permutation(count)[kinds] % max(2, count // 3)
        case "noisy":
            is_wrong = rng.random(size) < rng.choice([0.1, 0.3, 1])
            kinds[is_wrong] = rng.permutation(kinds[is_wrong])
    points = confounded(vectors[rows], vectors, rng) if rng.random() < 0.35 else vectors[rows]
    embeddings = PCA(min(60, size), svd_solver="randomized", random_state=0).fit_transform(points)
    return Sample(points, embeddings, MAX_ROWS), numbered(kinds)


def confounded(points, others, rng):
    """Make features that are partly about something else: each item gets another's vector beside its own, and noise."""
    beside = others[rng.integers(len(others), size=len(points))]
    points = np.hstack([points, np.float32(rng.uniform(0.4, 1)) * beside])
    deviation = np.float32(rng.uniform(0, 1.2)) * np.sqrt(points.var(axis=0).mean())
    return points + deviation * rng.standard_normal(points.shape, np.float32)


def draw_labels(sample, kinds, rng):
    """Yield the rows that are labelled in each task: evenly, 30 to 1, in some kinds only, and as on the page."""
    count = kinds.max() + 1

    def of_each(numbers):
        members = (rng.permutation(np.flatnonzero(kinds == kind)) for kind in rng.permutation(count))
        drawn = zip(members, numbers, strict=False)
        return np.concatenate([rows[: min(number, max(1, 2 * len(rows) // 3))] for rows, number in drawn])

    def offered(number):
        number = int(np.clip(number, 1, len(kinds) // 24))
        return offers(sample, np.empty(0, int), np.ones(len(kinds), bool), np.ones(len(kinds)), number)

    for _ in range(2):
        each = rng.choice([1, 2, 3, 5, 5, 10, 20, 40])
        rare = rng.choice([1, 1, 3])
        taught = np.clip(round(count * rng.choice([0.2, 0.2, 0.2, 0.5, 0.8])), 1, count - 1)
        yield of_each([each] * count)
        yield of_each([30 * rare] * rng.choice([1, max(1, count // 5), count // 2]) + [rare] * count)
        yield of_each([rng.choice([1, 2, 3, 5, 5, 10, 20, 40])] * taught)
    yield np.array([offer.centre for offer in offered(count * rng.choice([1, 2, 5]))])
    for share in (rng.choice([0.2, 0.6]), rng.choice([1, 2, 3])):
        groups = (np.append(offer.members, offer.centre) for offer in offered(count * share))
        yield np.concatenate([rows[kinds[rows] == kinds[rows[-1]]] for rows in groups])


def drawn_tasks(sets, rng):
    for full_vectors, classes, archive_count in sets:
        vectors = datasets.reduced(full_vectors, min(full_vectors.shape[1], WIDTH))
        for _ in range(archive_count):
            sample, kinds = draw_archive(vectors, numbered(classes), rng)
            for rows in map(np.sort, draw_labels(sample, kinds, rng)):
                taught, given = np.unique(kinds[rows], return_inverse=True)
                fit = fit_classifier(sample, Labels(rows, given, np.ones(len(rows), bool)))
                items = rng.choice(np.delete(sample.rows, rows), ITEMS)
                signs = {name: sign[items] for name, sign in fit.signs.items()}
                is_right = taught[fit.sampled.classes[items]] == kinds[items]
                yield Task(signs, is_right, np.isin(kinds[items], taught), len(taught) > 1)


def fitted_weights(names, tasks, outcomes, weights):
    """Return the weights of a logistic model. `outcomes` and `weights` have a row for each task."""
    signs = np.vstack([np.column_stack([task.signs[name] for name in names]) for task in tasks])
    weights = np.broadcast_to(weights, (len(tasks), ITEMS)).ravel() / ITEMS
    model = LogisticRegression(C=30, fit_intercept=False, solver="newton-cholesky")
    model.fit(signs, np.broadcast_to(outcomes, (len(tasks), ITEMS)).ravel(), weights)
    return dict(zip(names, model.coef_[0].astype(float).round(2).tolist(), strict=True))


def all_weights(tasks):
    is_right = np.array([task.is_right for task in tasks])
    is_taught = np.array([task.is_taught for task in tasks])
    has_choice = np.array([[task.has_choice] for task in tasks])
    is_closed = is_taught.mean(axis=1, keepdims=True) >= 0.9
    counts = is_taught * has_choice * np.where(is_closed, 1, OPEN_FOR_RIGHT)
    return {
        "RIGHT": fitted_weights(confidence.RIGHT, tasks, is_right, counts),
        "ALL_TAUGHT": fitted_weights(
            confidence.ALL_TAUGHT, tasks, is_closed, np.where(is_closed, 1, OPEN_FOR_ALL_TAUGHT)
        ),
        "TAUGHT": fitted_weights(confidence.TAUGHT, tasks, is_taught, ~is_closed),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of data sets")
    sets = labelled_sets(parser.parse_args().data)
    for name, weights in all_weights(list(drawn_tasks(sets, np.random.default_rng(0)))).items():
        print(name, "=", weights)
