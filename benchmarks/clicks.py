"""What default settings learn from people who judge the results in front of them. The judge goes by the classes."""

from functools import cache

import numpy as np

from benchmarks import datasets
from benchmarks.harness import learn, main, pair, scores, tally, taught_with
from lsml_dask.evaluate import purity_curve, sample_pairs
from lsml_dask.neighbors.nearest import exact_nearest

SETS = {
    "Corel, CCV": "corel",
    "Isolet": "isolet",
    "PIE": "pie",
    "MNIST": "mnist",
    "Caltech-101, DINOv2": "caltech101-dino",
    "CIFAR-10, DINOv2": "cifar10-dino",
}


def judged(vectors, labels, seed, queries=60, wrong=0.0, ticks_only=False):
    """Judge the top ten of random queries. With `wrong` at a half, the judge flips a coin."""
    rng = np.random.default_rng(seed)
    asked = rng.choice(len(labels), queries, replace=False)
    shown = exact_nearest(vectors[asked], vectors, 11).without(asked).rows
    pairs = np.column_stack([asked.repeat(10), shown.ravel()])
    ticked = np.equal(*labels[pairs].T) ^ (rng.random(len(pairs)) < wrong)
    return taught_with(similar=pairs[ticked], dissimilar=pairs[~ticked][: 0 if ticks_only else None])


@cache
def prepared(folder, name):
    """Return the features, their labels, and the control."""
    if name == "corel":
        vectors, labels = datasets.corel(folder)
    else:
        pixels, labels = datasets.stack(folder, name)
        vectors = datasets.reduced(pixels)
    return vectors, labels, learn(vectors, taught_with(), "lsml")[0]


def drawn(arguments, name, control=False, **judge):
    """Return the mean scores of plain distance, of what was learned and perhaps of the control; and the methods."""
    vectors, labels, smoothed = prepared(arguments.data, name)
    results = []
    methods = []
    for seed in range(arguments.draws):
        taught = judged(vectors, labels, seed, **judge)
        embedding, method = learn(vectors, taught, "auto")
        spaces = [vectors, embedding, smoothed][: 2 + control]
        results.append([scores(space, labels, taught, most=2000 if control else 1000) for space in spaces])
        methods.append(method)
    return np.mean(results, axis=0), methods


def gain(after, before):
    return " / ".join(f"{value:+.3f}" for value in after - before)


def clicks(arguments):
    yield "Data", "Euclidean", "Smoothing alone", "Learned", "Gain", "Method"
    for title, name in SETS.items():
        (before, after, smoothed), methods = drawn(arguments, name, control=True)
        yield title, pair(before), pair(smoothed), pair(after), gain(after, before), tally(methods)


def poor_clicks(arguments):
    judges = {
        "100 judgements": {"queries": 10},
        "10% wrong": {"wrong": 0.1},
        "Only the ✓": {"ticks_only": True},
        "Coin flips": {"wrong": 0.5},
    }
    yield "Data", *judges
    for title, name in SETS.items():
        yield title, *(gain(*drawn(arguments, name, **judge)[0][::-1]) for judge in judges.values())


def extremes(arguments):
    yield "Corel, with", "Result"
    vectors, labels, _ = prepared(arguments.data, "corel")
    losses = []
    methods = []
    for seed in range(20):
        pairs = np.vstack([sample_pairs(labels, 30, seed), sample_pairs(labels, 270, seed, similar=False)])
        embedding, method = learn(vectors, taught := taught_with(similar=pairs), "auto")
        losses.append(scores(vectors, labels, taught)[0] - scores(embedding, labels, taught)[0])
        methods.append(method)
    result = f"the worst loses {max(losses):.3f} of purity; {tally(methods)}"
    yield "300 pairs called similar, 270 of them across classes, in 20 draws", result
    embedding = learn(vectors, taught_with(labels), "auto")[0]
    seen = np.unique(exact_nearest(embedding, embedding, 11).without(np.arange(len(labels))).rows)
    result = f"purity {purity_curve(embedding, labels)[-1]:.3f}; {len(seen):,} images are in some top ten"
    yield "every image labelled", result


if __name__ == "__main__":
    tables = [clicks, poor_clicks, extremes]
    main(__doc__, tables, lambda parser: parser.add_argument("--draws", type=int, default=5), timed=False)
