"""Reproduce Chen, Tong, Liu and Cai (2012), into docs/papers.md."""

import sys
from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from benchmarks import datasets
from benchmarks.harness import cpu_timed, main, taught_with
from lsml_dask.compute.workspace import Workspace
from lsml_dask.evaluate import knn_accuracy, sample_labels, sample_pairs
from lsml_dask.methods.chains import Learner
from lsml_dask.neighbors.space import Space

SETS = {"PIE": "pie", "YaleB": "yaleb"}
LEARNED = {"LRML": "lrml", "SDML": "sdml", "S³ML": "s3ml", "2DSML": "2dsml"}
COUNTS = (0, 500, 1000, 1500, 2000, 2500, 3000)
ENDS = (0, 3000)
PUBLISHED = {
    "PIE": {
        "Euclidean": [24.03] * 7,
        "Mahalanobis": [14.54] * 7,
        "LRML": [12.75, 12.72, 12.62, 12.58, 12.49, 12.38, 12.13],
        "SDML": [11.21, 11.15, 11.11, 11.05, 10.97, 10.91, 10.80],
        "S³ML": [13.15, 11.05, 9.64, 9.34, 8.72, 8.47, 8.21],
        "2DSML": [8.33, 8.13, 7.94, 7.77, 7.62, 7.49, 7.35],
    },
    "YaleB": {
        "Euclidean": [25.62] * 7,
        "Mahalanobis": [32.39] * 7,
        "LRML": [18.44, 18.11, 15.19, 13.11, 11.09, 10.22, 10.08],
        "SDML": [14.98, 11.62, 10.95, 10.01, 9.84, 9.20, 9.09],
        "S³ML": [25.62, 19.30, 10.14, 9.82, 9.67, 9.22, 9.11],
        "2DSML": [9.59, 9.39, 9.26, 8.91, 8.62, 7.92, 7.88],
    },
}


class Row(NamedTuple):
    learner: Learner | None
    draws: dict[int, int]  # by the number of similar pairs


def measure(folder, data, rows):
    """Return the mean 1-NN error in per cent and the mean seconds of a fit, by row and number of pairs.

    There are 50 training images a person. The fits of one draw share its neighbour graph.
    """
    pixels, labels = datasets.stack(folder, SETS[data])
    results = defaultdict(list)
    single = pixels.astype(np.float32)
    for seed in range(max(max(row.draws.values()) for row in rows.values())):
        train = sample_labels(labels, 50, seed) >= 0
        space = Space(Workspace(), pixels[train], (32, 32))
        for name, (learner, draws) in rows.items():
            for count in (count for count in draws if seed < draws[count]):
                similar = sample_pairs(labels[train], count, seed)
                taught = taught_with(None, similar, sample_pairs(labels[train], 5 * count, seed, similar=False))
                fit, seconds = cpu_timed(learner.fit, space, taught) if learner else (None, 0)
                embedding = in_single_precision(fit.step).apply(single) if fit else single
                results[name, count].append([100 * (1 - knn_accuracy(embedding, labels, train, 1)), seconds])
                print(data, seed, name, count, *np.round(results[name, count][-1], 2), file=sys.stderr)
    return {cell: np.mean(draws, axis=0) for cell, draws in results.items()}


def in_single_precision(step):
    """Round a linear step to float32, which halves the time of scoring."""
    return replace(step, mean=step.mean.astype(np.float32), matrix=step.matrix.astype(np.float32))


def table(folder, rows, draws):
    yield "Data", "Method", *(f"{count:,} pairs" for count in draws), "Fit"
    yield "", "Draws", *draws.values(), ""
    for data in SETS:
        results = measure(folder, data, rows)
        for name, row in rows.items():
            paper = dict(zip(COUNTS, PUBLISHED[data][name.partition(",")[0]], strict=True))
            cells = (f"{results[name, n][0]:.2f} *({paper[n]:.2f})*" if n in row.draws else "" for n in draws)
            yield data, name, *cells, f"{results[name, max(row.draws)][1]:.1f} s"


def faces(arguments):
    ends = dict.fromkeys(ENDS, arguments.draws)
    draws = dict(sorted((dict.fromkeys(arguments.pairs, arguments.other_draws) | ends).items()))
    rows = {
        "Euclidean": Row(None, {0: arguments.draws}),
        "Mahalanobis": Row(Learner.of("mahalanobis", {}), {0: arguments.draws}),
        **{name: Row(Learner.of(method, {}), draws) for name, method in LEARNED.items()},
        "2DSML, `normalize`": Row(Learner.of("2dsml", {"normalize": True}), ends),
    }
    return table(arguments.data, rows, draws)


def faces_in_paper_mode(arguments):
    draws = dict.fromkeys(arguments.pairs, arguments.other_draws)
    rows = {name: Row(Learner.of(method, {"mode": "paper"}), draws) for name, method in LEARNED.items()}
    return table(arguments.data, rows, draws)


def zeta(arguments):
    zetas = (0, 0.1, 1, 10, 100)
    modes = ("paper", "default")
    draws = arguments.other_draws
    rows = {(m, z): Row(Learner.of("2dsml", {"mode": m, "zeta": z}), {1000: draws}) for m in modes for z in zetas}
    yield f"Mean of {draws} draws", "Mode", *(f"ζ = {z}" for z in zetas)
    for data in SETS:
        results = measure(arguments.data, data, rows)
        yield from ((data, mode, *(f"{results[(mode, z), 1000][0]:.2f}" for z in zetas)) for mode in modes)


def add_arguments(parser):
    parser.add_argument("--pairs", type=int, nargs="+", choices=COUNTS, default=COUNTS)
    parser.add_argument("--draws", type=int, default=10, help="for the default mode with 0 and 3,000 pairs")
    parser.add_argument("--other-draws", type=int, default=10)


if __name__ == "__main__":
    main(__doc__, [faces, faces_in_paper_mode, zeta], add_arguments)
