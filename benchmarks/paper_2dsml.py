"""Reproduce Chen, Tong, Liu and Cai (2012), into docs/papers.md."""

import sys
from functools import partial

import numpy as np

from benchmarks import datasets
from benchmarks.harness import cpu_timed, main
from lsml_dask import LRML, S3ML, SDML, Mahalanobis, TwoDSML
from lsml_dask.evaluate import knn_accuracy, sample_labels, sample_pairs

SETS = {"PIE": "pie", "YaleB": "yaleb"}
SMOOTH = partial(TwoDSML, image_shape=(32, 32))
COUNTS = (0, 500, 1000, 1500, 2000, 2500, 3000)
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


def error(arguments, data, model, count, draws):
    """The 1-NN error in per cent, with 50 training images a person, and the seconds of a fit."""
    pixels, labels = datasets.stack(arguments.data, SETS[data])
    results = []
    for seed in range(draws):
        train, embedding, seconds = sample_labels(labels, 50, seed) >= 0, pixels, 0
        if model is not None:
            similar, dissimilar = (
                sample_pairs(labels[train], n, seed, similar=s) for n, s in ((count, True), (5 * count, False))
            )
            seconds = cpu_timed(model.fit, pixels[train], similar=similar, dissimilar=dissimilar)[1]
            embedding = model.transform(pixels)
        results.append([100 * (1 - knn_accuracy(embedding, labels, train, 1)), seconds])
    return np.mean(results, axis=0)


def faces(arguments):
    rows = []
    for data in SETS:
        models = [("Euclidean", "", None), ("Mahalanobis", "", Mahalanobis())]
        for name, kind in (("LRML", LRML), ("SDML", SDML), ("S³ML", S3ML), ("2DSML", SMOOTH)):
            models += [(name, mode, kind(mode=mode)) for mode in ("paper", "default")]
        for name, mode, model in [*models, ("2DSML", "default, `normalize`", SMOOTH(normalize=True))]:
            draws = arguments.draws if (name, mode) == ("2DSML", "default") else arguments.other_draws
            counts = arguments.pairs if mode else arguments.pairs[:1]
            results = [error(arguments, data, model, count, draws) for count in counts]
            cells = [
                f"{found:.2f} *({PUBLISHED[data][name][COUNTS.index(n)]:.2f})*"
                for (found, _), n in zip(results, counts, strict=True)
            ]
            rows.append(
                [
                    data,
                    name,
                    mode,
                    draws,
                    *cells,
                    *[""] * (len(arguments.pairs) - len(cells)),
                    f"{results[-1][1]:.1f} s",
                ]
            )
            print(*rows[-1], file=sys.stderr)
    return [["Data", "Method", "Mode", "Draws", *(f"{n:,} pairs" for n in arguments.pairs), "Fit"], *rows]


def zeta(arguments):
    zetas = (0, 0.1, 1, 10, 100)
    rows = [
        [
            data,
            mode,
            *(
                f"{error(arguments, data, SMOOTH(mode=mode, zeta=z), 1000, arguments.other_draws)[0]:.2f}"
                for z in zetas
            ),
        ]
        for data in SETS
        for mode in ("paper", "default")
    ]
    return [["Data", "Mode", *(f"ζ = {z}" for z in zetas)], *rows]


def add_arguments(parser):
    parser.add_argument("--pairs", type=int, nargs="+", choices=COUNTS, default=[0, 3000])
    parser.add_argument("--draws", type=int, default=10, help="for 2DSML's default mode")
    parser.add_argument("--other-draws", type=int, default=1)


if __name__ == "__main__":
    main(__doc__, [faces, zeta], add_arguments)
