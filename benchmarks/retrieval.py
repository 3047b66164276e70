"""Retrieval quality with default settings, as means over draws of the feedback."""

import argparse
import io
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks import datasets
from benchmarks.harness import learn, main, pair, scores, tally, taught_with, write_rows
from lsml_dask import build_index, open_index
from lsml_dask.evaluate import knn_accuracy, sample_labels, sample_pairs
from lsml_dask.methods.registry import METHODS
from lsml_dask.settings import GraphOptions

HEADER = "Data", "Euclidean", "Smoothing alone", "Learned", "Method"
SMALL_CELLS = {"exact_below": 1, "cell_rows": 32, "part_rows": 256}


def graph(arguments, count):
    """Return the options that force small data onto the paths of a large collection, if the table asks for that."""
    return GraphOptions(**SMALL_CELLS) if arguments.cells and count < GraphOptions.exact_below else None


def row(arguments, name, data, draw, method="lsml", among=None):
    vectors, labels = data
    layout = graph(arguments, len(labels))
    smoothed = learn(vectors, taught_with(), "lsml", layout)[0]
    results = []
    methods = []
    for seed in range(arguments.draws):
        taught = draw(labels, seed)
        embedding, used = learn(vectors, taught, method, layout)
        results.append([scores(e, labels, taught, among) for e in (vectors, smoothed, embedding)])
        methods.append(used)
    return name, *map(pair, np.mean(results, axis=0)), tally(methods) if method == "auto" else method


def pairs(count):
    return lambda labels, seed: taught_with(similar=sample_pairs(labels, count, seed))


def labelled(per_class):
    return lambda labels, seed: taught_with(sample_labels(labels, per_class, seed))


def even_classes(labels, seed):
    return taught_with(np.where(labels % 2 == 0, sample_labels(labels, 20, seed), -1))


def with_wrong_pairs(labels, seed):
    return taught_with(
        similar=np.vstack([sample_pairs(labels, 1470, seed), sample_pairs(labels, 30, seed, similar=False)])
    )


def shuffled_labels(labels, seed):
    return labelled(5)(np.random.default_rng(seed).permutation(labels), seed)


def any_pairs(labels, seed):
    return taught_with(similar=sample_pairs(np.zeros(len(labels)), 300, seed))


def principal(arguments, name, dim=60):
    vectors, labels = datasets.stack(arguments.data, name)
    return datasets.reduced(vectors, dim), labels


def corel(arguments):
    data = datasets.corel(arguments.data)
    yield row(arguments, "Corel, 150 pairs", data, pairs(150))
    yield row(arguments, "Corel, 5 labels a class", data, labelled(5))
    yield row(arguments, "Corel, 1,500 pairs, 30 of them wrong", data, with_wrong_pairs)
    yield row(
        arguments, "Corel, the odd classes, when only even ones have labels", data, even_classes, among=data[1] % 2
    )


def corel_files(arguments):
    """Score a real store. A fifth of the files are never indexed, and serve as queries."""
    paths, labels = datasets.corel_files(arguments.data)
    names = np.array([f"{path.parent.name}/{path.name}" for path in paths])
    label_of = dict(zip(names, labels, strict=True))
    purities = []
    found = []
    for seed in range(arguments.draws):
        unseen, indexed = np.split(np.random.default_rng(seed).permutation(len(paths)), [len(paths) // 5])
        with tempfile.TemporaryDirectory() as folder:
            catalogue = write_rows(
                Path(folder, "files.csv"), "id,path", ((names[i], paths[i].resolve()) for i in indexed)
            )
            taught = write_rows(
                Path(folder, "pairs.csv"), "a,b", names[indexed][sample_pairs(labels[indexed], 150, seed)]
            )
            layout = {"graph": SMALL_CELLS} if arguments.cells else None
            build_index(catalogue, Path(folder, "store"), pairs=taught, method="lsml", workers=0, set=layout)
            index = open_index(Path(folder, "store"))
            for learned in (False, True):
                hits = [label_of[r.id] == labels[i] for i in unseen for r in index.query(paths[i], learned=learned)]
                purities.append(np.mean(hits))
            found += [index.query(resized(paths[i]), 1)[0].id == names[i] for i in indexed[:100]]
    before, after = np.reshape(purities, (-1, 2)).mean(axis=0)
    yield "Corel, 150 pairs, queries never indexed", before, "", after, "lsml"
    yield "Corel, share of copies at 75% that find their original first", "", "", float(np.mean(found)), "lsml"


def resized(path):
    image = Image.open(path)
    file = io.BytesIO()
    image.resize((image.width * 3 // 4, image.height * 3 // 4)).save(file, "JPEG")
    return file.getvalue()


def larger(arguments):
    yield row(arguments, "PIE, 30 labels a class", principal(arguments, "pie"), labelled(30))
    yield row(arguments, "Fashion-MNIST (60,000), 1,500 pairs", datasets.fashion(), pairs(1500))
    images, labels = (array[:3000] for array in datasets.fashion_images())
    data = (datasets.reduced(images.reshape(3000, -1) / 256), labels)
    name = "Fashion-MNIST (3,000), the odd classes, likewise"
    yield row(arguments, name, data, even_classes, among=labels % 2)


def automatic(arguments):
    data = datasets.corel(arguments.data)
    for name, rows, draw in [
        ("Corel, 150 pairs", data, pairs(150)),
        ("Corel, 300 pairs drawn with no regard to class", data, any_pairs),
        ("PIE, 1,500 pairs", principal(arguments, "pie"), pairs(1500)),
        ("MNIST (10,000), 1,500 pairs", principal(arguments, "mnist"), pairs(1500)),
    ]:
        yield row(arguments, name, rows, draw, "auto")


def classification(arguments):
    for name, data in [
        ("Isolet, 10% labels: 3-NN accuracy", lambda seed: principal(arguments, "isolet", 100)),
        (
            "MNIST 0–4 (2,000), 10% labels: 3-NN accuracy",
            lambda seed: datasets.low_digits(arguments.data, seed),
        ),
    ]:
        results = []
        methods = []
        for seed in range(arguments.draws):
            vectors, labels = data(seed)
            taught = taught_with(sample_labels(labels, 0.1, seed))
            embedding, used = learn(vectors, taught, "auto", graph(arguments, len(labels)))
            smoothed = learn(vectors, taught_with(), "lsml")[0]
            results.append([knn_accuracy(e, labels, taught.labelled) for e in (vectors, smoothed, embedding)])
            methods.append(used)
        yield name, *np.mean(results, axis=0), tally(methods)


def every_method(arguments):
    yield "Method", "Euclidean", "Learned"
    pixels, people = datasets.stack(arguments.data, "yaleb")
    chosen = np.isin(people, np.unique(people)[:8])
    pixels = pixels[chosen]
    labels = people[chosen]
    for method, entry in METHODS.items():
        if method == "mahalanobis":
            continue
        vectors = pixels if entry.needs_grid else datasets.reduced(pixels)
        grid = (32, 32)
        results = []
        for seed in range(arguments.draws):
            taught = taught_with(sample_labels(labels, 15, seed))
            embedding = learn(
                vectors, taught, method, graph(arguments, len(labels)), grid if entry.needs_grid else None
            )[0]
            results.append([scores(e, labels, taught) for e in (vectors, embedding)])
        before, after = map(pair, np.mean(results, axis=0))
        yield f"`{method}`", before, after


def retrieval(arguments):
    yield HEADER
    for case in (corel, corel_files, larger, automatic, classification):
        yield from case(arguments)


def few_labels(arguments):
    yield HEADER
    data = datasets.corel(arguments.data)
    twice = argparse.Namespace(**vars(arguments) | {"draws": 2 * arguments.draws})
    for name, draw in [
        ("Corel, 3 labels a class", labelled(3)),
        ("Corel, 5 labels a class", labelled(5)),
        ("Corel, 5 labels a class, shuffled", shuffled_labels),
    ]:
        yield row(twice, name, data, draw, "auto")


def small_cells(arguments):
    yield HEADER
    for case in (corel, corel_files):
        yield from case(argparse.Namespace(**vars(arguments) | {"cells": True}))


def add_arguments(parser):
    parser.add_argument("--draws", type=int, default=5)
    parser.set_defaults(cells=False)


if __name__ == "__main__":
    main(__doc__, [retrieval, few_labels, small_cells, every_method], add_arguments, timed=False)
