"""Each stage after ingest beside its peer, in the same run and on the same cores."""

import tempfile
import time
from functools import cache
from pathlib import Path

import faiss
import numpy as np

from benchmarks import datasets
from benchmarks.harness import (
    CAPPED,
    RATIOS,
    best_in_turn,
    best_seconds,
    main,
    one_core,
    page,
    taught_with,
    watched,
    write_rows,
)
from lsml_dask import LSML, open_index
from lsml_dask.arrays import inverse
from lsml_dask.compute.workspace import Workspace
from lsml_dask.evaluate import sample_labels, sample_pairs
from lsml_dask.methods.lsml import local, solves
from lsml_dask.methods.lsml.targets import averaged_targets
from lsml_dask.methods.smooth2d.terms import graph_scatter
from lsml_dask.neighbors.space import Space
from lsml_dask.storage import schema
from lsml_dask.storage.store import Store

MILLION = 1_000_000
FAISS_SETTINGS = "IVF1024,Flat", "IVF2048,Flat", "IVF4096_HNSW32,Flat", "IVF1024,PQ30x4fsr,RFlat"


def pinv_loop(points, pool, members, weights):
    shares = np.empty(weights.shape)
    for i, (point, omega) in enumerate(zip(points, weights, strict=True)):
        inputs = pool[members[i]].astype(float)
        centred = inputs - omega @ inputs
        covariance = centred.T * omega @ centred
        inverse = np.linalg.pinv(covariance + covariance.trace() / len(point) * np.eye(len(point)))
        shares[i] = omega * (1 + centred @ inverse @ (point - omega @ inputs))
    return shares


def local_solves(arguments):
    vectors, labels = datasets.fashion()
    space, taught = Space(Workspace(), vectors), taught_with(similar=sample_pairs(labels, 1500))
    targets, rule = averaged_targets(vectors[taught.anchors], taught), solves.Rule(1.0, False, True)
    support = solves.pose(space, taught.anchors, targets, taught.dissimilar, rule, 30, 32)[0].support(slice(0, 60_000))
    block = support.points, support.pool, support.members, support.weights.astype(np.float32)
    few = np.arange(0, 60_000, 30)
    sample = support.points[few], support.pool, support.members[few], support.weights[few]
    with one_core():
        seconds = best_in_turn(lambda: local.ridge_coefficients(*block), lambda: pinv_loop(*sample))
    ours, peer = seconds / (60_000, len(few))
    assert np.median(np.abs(local.ridge_coefficients(*block)[few] - pinv_loop(*sample)).max(axis=1)) < 1e-3
    yield (
        "Local solves, d = 60, one core",
        "a NumPy `pinv` loop",
        f"{ours * 1e6:.1f} µs",
        f"{peer * 1e6:.0f} µs",
        f"{peer / ours:.0f}×",
        "30×, 100×",
    )


def fit_transform(arguments):
    from sklearn.semi_supervised import LabelSpreading

    vectors, labels = datasets.fashion()
    few = sample_labels(labels, 300)
    ours = best_seconds(lambda: LSML().fit_transform(vectors, few))
    peer = best_seconds(lambda: LabelSpreading(kernel="knn", n_neighbors=10, n_jobs=-1).fit(vectors, few), 1)
    name = "`LSML().fit_transform`, 60,000×60, 3,000 labels"
    yield name, "scikit-learn's `LabelSpreading`", f"{ours:.2f} s", f"{peer:.2f} s", f"{peer / ours:.1f}×", "1.5×, 5×"


def laplacian_product(arguments):
    images = datasets.shifted_fashion(40_000).reshape(40_000, -1) / np.float32(256)
    space = Space(Workspace(), images)
    edges, double = space.edges(6, taught_with().dissimilar), images.astype(np.float64)
    other = double[::-1].copy()
    ours, peer = best_in_turn(lambda: graph_scatter(space, edges), lambda: double.T @ other)
    name = "X L Xᵀ, 40,000×1,024, 6-neighbour graph"
    yield name, "one float64 BLAS product", f"{ours:.2f} s", f"{peer:.2f} s", f"{ours / peer:.2f} of its time", "2, 1"


@cache
def million():
    folder = tempfile.TemporaryDirectory()
    labels = datasets.mixed_fashion(Path(folder.name, "vectors.npy"), MILLION)
    return folder, np.load(Path(folder.name, "vectors.npy")), labels


def recall(found, truth):
    return np.mean([len(set(a) & set(b)) / len(b) for a, b in zip(found, truth, strict=True)])


def graph(arguments):
    from pynndescent import NNDescent

    vectors, sample = million()[1], np.arange(0, MILLION, 500)
    truth = faiss.knn(vectors[sample], vectors, 31)[1][:, 1:]

    def timed(build):
        began = time.perf_counter()
        found = build()
        return time.perf_counter() - began, recall(found, truth)

    def by_cells():
        space = Space(Workspace(), vectors)
        return space.cells.order[space.graph(30).neighbors[space.positions[sample]]]

    def tuned(setting):
        """With the fewest probes that reach the recall, and the queries sorted by list, which suits the cache."""
        began, index = time.perf_counter(), faiss.index_factory(60, setting)
        lists = faiss.extract_index_ivf(index)
        lists.cp.max_points_per_centroid = 40
        if isinstance(index, faiss.IndexRefine):
            index.k_factor = 4
        index.train(vectors[::6])
        index.add(vectors)
        built = time.perf_counter() - began
        while recall(index.search(vectors[sample], 31)[1], truth) < 0.95:
            lists.nprobe += 1
        order = np.argsort(lists.quantizer.assign(vectors, 1)[:, 0])
        seconds, found = timed(lambda: index.search(vectors[order], 31)[1][inverse(order)[sample]])
        return f"faiss {setting}, {lists.nprobe} probes", built + seconds, found

    ours, reached = timed(by_cells)
    NNDescent(vectors[:5000], n_neighbors=31)  # compiles
    peers = [
        min(map(tuned, FAISS_SETTINGS), key=lambda peer: peer[1]),
        ("pynndescent", *timed(lambda: NNDescent(vectors, n_neighbors=31).neighbor_graph[0][sample])),
    ]
    for name, seconds, found in peers:
        times = f"{ours:.1f} s, recall {reached:.3f}", f"{seconds:.1f} s, recall {found:.3f}"
        yield "30-neighbour graph, 1M items", name, *times, f"{seconds / ours:.1f}×", "1×"


@cache
def million_indexed():
    folder, _, labels = million()
    store, pairs = (
        Path(folder.name, "store"),
        write_rows(Path(folder.name, "pairs.csv"), "a,b", sample_pairs(labels, 1500)),
    )
    options = "--store", store, "--pairs", pairs, "--method", "lsml", "--json", *CAPPED
    return store, watched("index", Path(folder.name, "vectors.npy"), *options).json["seconds"]


def outputs(arguments):
    store, seconds = million_indexed()
    run = watched("neighbors", store, store.with_name("neighbors.parquet"), *CAPPED)
    times, ratio = (f"{run.seconds:.1f} s, {run.peak}", f"{seconds['graph']:.1f} s"), run.seconds / seconds["graph"]
    yield "`lsml neighbors`, 1M items, start-up included", "the graph stage", *times, f"{ratio:.2f} of its time", "2"
    for name, command in (("export", [store.with_name("export.parquet")]), ("query", ["--id", 7])):
        run = watched(name, store, *command)
        yield f"`lsml {name}`, likewise", "", f"{run.seconds:.1f} s, {run.peak}", "", "", ""


def query(arguments):
    vectors, store = million()[1], million_indexed()[0]
    index, embeddings = open_index(store), Store.open(store).generation()[schema.EMBEDDINGS][:]
    exact, rng = faiss.IndexFlatL2(60), np.random.default_rng(0)
    exact.add(embeddings)
    for name, ask, place in [
        ("by id", lambda row: index.query(id=row, k=20), lambda rows: embeddings[rows]),
        (
            "by a new vector",
            lambda row: index.query(vectors[row] * 1.03, 20),
            lambda rows: index.transform(vectors[rows] * 1.03),
        ),
    ]:
        cold = best_seconds(lambda ask=ask: [ask(row) for row in rng.integers(MILLION, size=100)], 1) / 100
        for row in rng.integers(MILLION, size=3000):
            ask(row)
        rows = rng.integers(MILLION, size=300)
        ours, points = best_seconds(lambda ask=ask, rows=rows: [ask(row) for row in rows], 1) / 300, place(rows)
        peer = best_seconds(lambda points=points: [exact.search(point[None], 20) for point in points], 1) / 300
        truth = [
            [str(i) for i in near if name != "by id" or i != row][:20]
            for row, near in zip(rows, exact.search(points, 21)[1], strict=True)
        ]
        found = recall([[result.id for result in ask(row)] for row in rows], truth)
        times = f"{ours * 1e3:.2f} ms, recall {found:.3f} (the first 100: {cold * 1e3:.1f} ms)", f"{peer * 1e3:.1f} ms"
        yield f"A query {name}, 1M items", "exact faiss search", *times, f"{peer / ours:.0f}×", "10×, 50×"
    with page(store) as api:
        search = (
            best_seconds(lambda: [api.get("search", params={"id": row}).raise_for_status() for row in rows], 1) / 300
        )
    yield "The page's search, before and after, 1M items, from cold", "", f"{search * 1e3:.0f} ms", "", "", ""


if __name__ == "__main__":
    main(__doc__, [local_solves, fit_transform, laplacian_product, graph, outputs, query], RATIOS)
