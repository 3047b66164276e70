"""Reproduce Chang and Yeung (2007), into docs/papers.md."""

import sys
from functools import cache

import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import load_iris, load_wine, make_moons
from sklearn.neighbors import NeighborhoodComponentsAnalysis
from sklearn.semi_supervised import LabelSpreading

from benchmarks import datasets
from benchmarks.harness import cpu_timed, learn, main, taught_with
from docs.sections import DOCS, rows_of
from lsml_dask import LLMA, LMNN, LSML, RCA, DistBoost
from lsml_dask.evaluate import knn_accuracy, purity_curve, rand_index, sample_labels, sample_pairs

# Each takes the vectors and the feedback, as keywords of `fit`.
EMBEDDERS = {
    "Euclidean": lambda X, **_: X,
    "Smoothing, no feedback": lambda X, **_: LSML().fit_transform(X),
    "NCA (scikit-learn)": lambda X, y: (
        NeighborhoodComponentsAnalysis(max_iter=30).fit(X[y >= 0], y[y >= 0]).transform(X)
    ),
    "LMNN": LMNN().fit_transform,
    "RCA": RCA().fit_transform,
    "LLMA": LLMA().fit_transform,
    "LSML, paper mode": LSML(mode="paper").fit_transform,
    "LSML, default": LSML().fit_transform,
    "RCA, then LSML": lambda X, **taught: LSML().fit_transform(RCA().fit_transform(X, **taught), **taught),
    "auto": lambda X, y=None, **pairs: learn(X, taught_with(y, **pairs), "auto")[0],
}
SPREADING = "Label spreading (scikit-learn)"
CLASSIFIERS = [*(name for name in EMBEDDERS if name not in ("RCA", "LLMA")), SPREADING]
FROM_PAIRS = [name for name in EMBEDDERS if name not in ("NCA (scikit-learn)", "LMNN", "RCA, then LSML")]


def moons(arguments):
    points, labels = make_moons(300, noise=0.05, random_state=0)
    along = np.where(labels == 0, points[:, 0], points[:, 0] + 2.5)
    few = np.full(300, -1)
    one = np.full((300, 2), np.nan)
    for label in (0, 1):
        arm = np.flatnonzero(labels == label)[np.argsort(points[labels == label, 0])]
        few[arm[[3, 50, 100, 146]]] = label
        one[arm[3 if label == 0 else 146]] = points[arm].mean(axis=0)
    panels = {
        "input": (points, few >= 0),
        "paper, half-way": (LSML(mode="paper", pull=0.5).fit_transform(points, few), few >= 0),
        "paper, 80% of the way": (LSML(mode="paper", pull=0.8).fit_transform(points, few), few >= 0),
        "default": (LSML().fit_transform(points, few), few >= 0),
        **{
            f"paper, one target a class, λ = {lam}": (
                LSML(mode="paper", lam=lam).fit_transform(points, targets=one),
                ~np.isnan(one[:, 0]),
            )
            for lam in (0, 0.5)
        },
    }
    figure = Figure((9, 4.4), layout="constrained")
    for axes, (title, (moved, anchors)) in zip(figure.subplots(2, 3).flat, panels.items(), strict=True):
        axes.scatter(*moved.T, c=along, s=7, cmap="turbo")
        axes.scatter(*moved[anchors].T, c="black", s=22, marker="s")
        axes.set(xticks=[], yticks=[], xlim=(-1.3, 2.3), ylim=(-0.8, 1.3))
        axes.set_title(title, fontsize=10)
    figure.savefig(DOCS / "moons.png", dpi=90, metadata={"Software": None})
    return []


def accuracy(name, vectors, labels, few):
    if name == SPREADING:
        model, seconds = cpu_timed(lambda: LabelSpreading(kernel="knn", n_neighbors=10).fit(vectors, few))
        return (model.transduction_ == labels)[few < 0].mean(), seconds
    embedding, seconds = cpu_timed(lambda: EMBEDDERS[name](vectors, y=few))
    return knn_accuracy(embedding, labels, few >= 0), seconds


def classification(tasks, published, most, fewer, names=CLASSIFIERS):
    """Tabulate every classifier's accuracy.

    `tasks` maps a column's title to its data for a seed, and its labels a class. `fewer` has some rows' draws.
    """
    rows = []
    for name in names:
        cells = []
        draws = min(fewer.get(name, most), most)
        for column, (data, per_class) in enumerate(tasks.values()):
            draws_of = ((data(seed), seed) for seed in range(draws))
            score, seconds = np.mean(
                [accuracy(name, X, y, sample_labels(y, per_class, seed)) for (X, y), seed in draws_of], axis=0
            )
            paper = f" *({published[name][column]})*" if name in published else ""
            cells.append(f"{score:.3f}{paper}, {seconds:.2g} s" if name != "Euclidean" else f"{score:.3f}{paper}")
        rows.append([name if draws == most else f"{name} ({draws} draws)", *cells])
        print(*rows[-1], file=sys.stderr)
    return [[f"Mean of {most} draws", *tasks], *rows]


def iris(arguments):
    tasks = {f"{count} labels a class": (lambda seed: load_iris(return_X_y=True), count) for count in (5, 10)}
    return classification(tasks, {"LMNN": (0.915, 0.958), "LSML, paper mode": (0.946, 0.951)}, 20, {})


def table_1(arguments):
    spoken, letters = datasets.stack(arguments.data, "isolet")
    isolet = datasets.reduced(spoken, 100), np.unique(letters, return_inverse=True)[1]
    sets = {"MNIST": cache(lambda seed: datasets.low_digits(arguments.data, seed)), "Isolet": lambda seed: isolet}
    tasks = {f"{name}, {share:.0%}": (data, share) for name, data in sets.items() for share in (0.1, 0.2)}
    published = {
        "Euclidean": (0.377, 0.510, 0.705, 0.763),
        "LMNN": (0.871, 0.927, 0.911, 0.934),
        "LSML, paper mode": (0.896, 0.932, 0.934, 0.948),
    }
    fewer = {"LSML, paper mode": arguments.paper_mode_draws}
    header, *rows = classification(tasks, published, arguments.draws, fewer, arguments.methods)
    if arguments.methods == CLASSIFIERS:
        return [header, *rows]
    table = dict(zip(CLASSIFIERS, (list(row.values()) for row in rows_of("table_1")), strict=True))
    return [header, *(table | dict(zip(arguments.methods, rows, strict=True))).values()]


def uci(folder, name):
    table = np.genfromtxt(folder / "uci" / f"{name}.csv", str, delimiter=",", skip_header=1)
    labels = table[:, -1]
    if name == "boston":
        labels = np.digitize(labels.astype(float), np.quantile(labels.astype(float), [1 / 3, 2 / 3]))
    return table[:, :-1].astype(float), labels


def clustering(arguments):
    tasks = {
        "Iris": (*load_iris(return_X_y=True), 30),
        "Wine": (*load_wine(return_X_y=True), 20),
        **{
            name.title(): (*uci(arguments.data, name), count)
            for name, count in (("ionosphere", 30), ("boston", 40), ("balance", 40))
        },
    }
    rows = []
    for name in FROM_PAIRS:
        results = np.zeros((len(tasks), 20, 2))
        for (column, (X, y, count)), seed in ((task, seed) for task in enumerate(tasks.values()) for seed in range(20)):
            embedding, seconds = cpu_timed(EMBEDDERS[name], X, similar=sample_pairs(y, count, seed))
            results[column, seed] = cpu_timed(rand_index, embedding, y)[0], seconds
        rows.append(
            [name, *(f"{score:.3f}" for score in results[:, :, 0].mean(axis=1)), f"{results[:, :, 1].mean():.2f} s"]
        )
    return [["Mean of 20 draws", *tasks, "Fit"], *rows]


def figure_4(arguments):
    vectors, labels = datasets.corel(arguments.data)
    shown = np.array([1, 5, 10, 20, 40])
    rows = []

    def curve(name, pairs):
        queries = np.setdiff1d(np.arange(len(labels)), pairs)
        if name != "DistBoost":
            embedding, seconds = cpu_timed(lambda: EMBEDDERS[name](vectors, similar=pairs))
            return [*purity_curve(embedding, labels, 40, queries)[shown - 1], seconds]
        model, seconds = cpu_timed(lambda: DistBoost().fit(vectors, similar=pairs))
        ranking = np.argsort(model.pairwise_distances(vectors) + 2 * np.eye(len(labels)))[queries]
        return [*((labels[ranking[:, :k]] == labels[queries, None]).mean() for k in shown), seconds]

    for name in [*FROM_PAIRS[:3], "DistBoost", *FROM_PAIRS[3:]]:
        *purities, seconds = np.mean([curve(name, sample_pairs(labels, 150, seed)) for seed in range(5)], axis=0)
        rows.append([name, *(f"{purity:.3f}" for purity in purities), f"{seconds:.2f} s"])
    return [["Mean of 5 draws", *(f"k = {k}" for k in shown), "Fit"], *rows]


def add_arguments(parser):
    parser.add_argument("--draws", type=int, default=10, help="for Table 1")
    parser.add_argument("--paper-mode-draws", type=int, default=10, help="for its slowest row")
    parser.add_argument(
        "--methods", nargs="+", choices=CLASSIFIERS, default=CLASSIFIERS, help="its rows to run; the others stay"
    )


if __name__ == "__main__":
    main(__doc__, [moons, iris, clustering, figure_4, table_1], add_arguments)
