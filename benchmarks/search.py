"""The neighbour graph and queries beside faiss and pynndescent, in the same run and at equal recall."""

import tempfile
import time
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import faiss
import numpy as np

from benchmarks import datasets
from benchmarks.harness import CAPPED, RATIOS, best_seconds, main, one_core, page, watched, write_rows
from lsml_dask import open_index
from lsml_dask.compute.workspace import Workspace
from lsml_dask.evaluate import sample_pairs
from lsml_dask.neighbors.space import Space
from lsml_dask.storage import schema
from lsml_dask.storage.store import Store

QUERIES = 300


def recall(found, truth):
    return np.mean([len(set(a) & set(b)) / len(b) for a, b in zip(found, truth, strict=True)])


def built(setting, vectors):
    index = faiss.index_factory(vectors.shape[1], setting)
    if lists := faiss.try_extract_index_ivf(index):
        lists.cp.max_points_per_centroid = 40
    if isinstance(index, faiss.IndexRefine):
        index.k_factor = 4
    index.train(vectors[:: max(1, len(vectors) // 170_000)])
    index.add(vectors)
    return index


def tune(index, reached, goal):
    """Give a faiss index the least effort with which `reached()` meets the goal, and name that effort."""
    name = "nprobe" if faiss.try_extract_index_ivf(index) else "efSearch"
    for effort in np.unique(np.geomspace(1, 1024, 41).astype(int)).tolist():
        faiss.ParameterSpace().set_index_parameter(index, name, effort)
        if reached() >= goal:
            break
    return f"{name} {effort}"


def graph(vectors, settings):
    from pynndescent import NNDescent

    sample = np.arange(0, len(vectors), len(vectors) // 2000)
    truth = faiss.knn(vectors[sample], vectors, 31)[1][:, 1:]

    def timed(build):
        began = time.perf_counter()
        found = build()
        return time.perf_counter() - began, recall(found, truth)

    def by_cells():
        space = Space(Workspace(), vectors)
        return space.cells.order[space.graph(30).neighbors[space.positions[sample]]]

    def by_faiss(setting):
        """Time faiss, with its queries sorted by list, which suits the cache."""
        began = time.perf_counter()
        index = built(setting, vectors)
        building = time.perf_counter() - began
        effort = tune(index, lambda: recall(index.search(vectors[sample], 31)[1], truth), min(reached, 0.95))
        order = np.argsort(faiss.extract_index_ivf(index).quantizer.assign(vectors, 1)[:, 0])
        seconds, found = timed(lambda: index.search(vectors[order], 31)[1][np.argsort(order)[sample]])
        return f"faiss {setting}, {effort}", building + seconds, found

    ours, reached = timed(by_cells)
    NNDescent(vectors[:5000], n_neighbors=31)  # compiles
    for name, seconds, found in [
        min(map(by_faiss, settings), key=lambda peer: peer[1]),
        ("pynndescent", *timed(lambda: NNDescent(vectors, n_neighbors=31).neighbor_graph[0][sample])),
    ]:
        times = f"{ours:.1f} s, recall {reached:.3f}", f"{seconds:.1f} s, recall {found:.3f}"
        yield "The 30-neighbour graph", name, *times, f"{seconds / ours:.2f}×"


def seconds_each(ask, queries, repeats=3):
    with one_core():
        return best_seconds(lambda: [ask(query) for query in queries], repeats) / len(queries)


def beside_faiss(work, ask, rows, points, peers, is_indexed):
    """Time `ask(row)` and the peers, which are handed each query's vector. An indexed query finds itself."""

    def found_by(index):
        near = index.search(points, 20 + is_indexed)[1]
        return [
            [str(i) for i in found if not is_indexed or i != row][:20] for row, found in zip(rows, near, strict=True)
        ]

    truth = found_by(peers["Flat"])
    reached = recall([[result.id for result in ask(row)] for row in rows], truth)
    ours = seconds_each(ask, rows)
    for setting, peer in peers.items():
        exact = setting == "Flat"
        effort = "exact" if exact else tune(peer, lambda peer=peer: recall(found_by(peer), truth), reached)
        seconds = seconds_each(partial(peer.search, k=20), points[: 30 if exact else None, None])
        times = (
            f"{ours * 1e3:.2f} ms, recall {reached:.3f}",
            f"{seconds * 1e3:.2f} ms, recall {recall(found_by(peer), truth):.3f}",
        )
        yield work, f"faiss {setting}, {effort}", *times, f"{seconds / ours:.2g}×"


def queries(store, vectors, settings):
    index = open_index(store)
    embeddings = Store.open(store).generation()[schema.EMBEDDINGS][:]
    rng = np.random.default_rng(0)
    peers = {setting: built(setting, embeddings) for setting in ("Flat", *settings)}
    rows = rng.integers(len(vectors), size=QUERIES)
    new = vectors[rows] + vectors.std() * rng.normal(0, 0.1, (QUERIES, vectors.shape[1]))
    cold = seconds_each(lambda row: index.query(id=row), rng.integers(len(vectors), size=100), 1)
    yield "The first 100 queries by id, which read from the disk", "", f"{cold * 1e3:.1f} ms", "", ""
    yield from beside_faiss("A query by id", lambda row: index.query(id=row), rows, embeddings[rows], peers, True)
    yield from beside_faiss(
        "A query by a new vector", lambda at: index.query(new[at]), range(QUERIES), index.transform(new), peers, False
    )


def commands(store):
    for name, flags in [
        ("neighbors", [store.with_name("neighbors.parquet"), *CAPPED]),
        ("export", [store.with_name("export.parquet")]),
    ]:
        run = watched(name, store, *flags)
        yield f"`lsml {name}`, start-up included", "", f"{run.seconds:.1f} s, {run.peak}", "", ""
    with page(store) as api:
        seconds = best_seconds(lambda: [api.get("search", params={"id": n}).raise_for_status() for n in range(100)], 1)
    yield "The page's search, before and after, from cold", "", f"{seconds * 10:.0f} ms", "", ""


@contextmanager
def written(write, count):
    """Yield a new file, its vectors and their labels."""
    with tempfile.TemporaryDirectory() as folder:
        labels = write(source := Path(folder, "vectors.npy"), count)
        yield source, np.load(source), labels


def indexed(source, labels):
    store = source.with_name("store")
    pairs = write_rows(source.with_name("pairs.csv"), "a,b", sample_pairs(labels, 1500))
    watched("index", source, "--store", store, "--pairs", pairs, "--method", "lsml", "--dim", 0, "--workers", 2)
    return store


def easy_graph(arguments):
    yield RATIOS
    with written(datasets.mixed_fashion, 1_000_000) as (_, vectors, _):
        yield from graph(vectors, ["IVF4096_HNSW32,Flat", "IVF1024,PQ30x4fsr,RFlat"])


def hard_graph(arguments):
    yield RATIOS
    with written(partial(datasets.noisy_cifar, arguments.data), 200_000) as (_, vectors, _):
        yield from graph(vectors, ["IVF1024,Flat", "IVF1024,PQ192x4fsr,RFlat"])


def easy_queries(arguments):
    yield RATIOS
    with written(datasets.mixed_fashion, 1_000_000) as (source, vectors, labels):
        store = indexed(source, labels)
        yield from queries(store, vectors, ["IVF4096_HNSW32,Flat", "HNSW16"])
        yield from commands(store)


def hard_queries(arguments):
    yield RATIOS
    with written(partial(datasets.noisy_cifar, arguments.data), 200_000) as (source, vectors, labels):
        yield from queries(indexed(source, labels), vectors, ["IVF1024,Flat", "HNSW16"])


if __name__ == "__main__":
    main(__doc__, [easy_graph, hard_graph, easy_queries, hard_queries])
