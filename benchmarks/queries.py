"""Filters, batches, refining and the start of a one-off query, each beside its peers in the same run."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import faiss
import numpy as np

from benchmarks import datasets, notions
from benchmarks.harness import LSML, best_in_turn, best_seconds, main, one_core
from benchmarks.search import built, indexed, recall, seconds_each, tune, written
from lsml_dask import build_index, open_index

QUERIES = 200
BATCH = 1000


def rows_in(results):
    return [int(result.id) for result in results]


def singly(index, rows, **how):
    return [index.query(id=row, **how) for row in rows]


def by_faiss(peer, points, mask, goal, truth):
    """Time a query that has a bitmap of the ids that pass, and the fewest probes that reach our recall."""
    bits = np.packbits(mask, bitorder="little")  # must outlive the selector, which does not hold on to it
    selector = faiss.IDSelectorBitmap(len(mask), faiss.swig_ptr(bits))
    lists = faiss.extract_index_ivf(peer)
    for probes in np.unique(np.geomspace(1, lists.nlist, 25).astype(int)).tolist():
        search = partial(peer.search, k=21, params=faiss.SearchParametersIVF(sel=selector, nprobe=probes))
        if (reached := recall(search(points)[1], truth)) >= goal:
            break
    return seconds_each(search, points[:50, None], 2), reached, probes


def filtered(source, store, labels, setting):
    """Yield a row for each filter. `draw` is random, and `kind` is the class, which learning has gathered."""
    draws = np.random.default_rng(2).integers(10_000, size=len(labels))
    build_index(source, store, metadata={"id": np.arange(len(labels)), "draw": draws, "kind": labels}, workers=0)
    index = open_index(store)
    rng = np.random.default_rng(1)
    embeddings = np.asarray(index.embeddings)
    is_seventh = labels == 7
    anywhere = rng.integers(len(labels), size=QUERIES)
    inside = rng.choice(np.flatnonzero(is_seventh), QUERIES)
    peer = built(setting, embeddings)
    yield "Filter", "Passes", "Recall", "First use", "A query", "Of an unfiltered one's time", "faiss", "Ratio"
    index.query_batch(ids=rng.integers(len(labels), size=5000), where=["draw>=0", "kind>=0"])  # reads the store
    for rows, how, mask in [
        (anywhere, {"where": "draw<5000"}, draws < 5000),
        (anywhere, {"where": "draw<1000"}, draws < 1000),
        (anywhere, {"where": "draw<100"}, draws < 100),
        (anywhere, {"where": "draw<1"}, draws < 1),
        (inside, {"different": "kind"}, ~is_seventh),
        (inside, {"where": "kind<5"}, labels < 5),
        (inside, {"where": "kind=1"}, labels == 1),
        (inside, {"where": ["kind=1", "draw<1000"]}, (labels == 1) & (draws < 1000)),
    ]:
        passing = np.flatnonzero(mask)
        near = passing[faiss.knn(embeddings[rows], embeddings[passing], min(21, len(passing)))[1]]
        truth = [found[found != row][:20] for row, found in zip(rows, near, strict=True)]
        first = best_seconds(partial(singly, index, rows[:1], **how), 1)
        reached = recall(map(rows_in, singly(index, rows, **how)), truth)
        with one_core():
            loops = partial(singly, index, rows, **how), partial(singly, index, rows)
            ours, plain = best_in_turn(*loops, repeats=3) / len(rows)
        theirs, their_recall, probes = by_faiss(peer, embeddings[rows], mask, min(reached, 0.99), truth)
        flags = " ".join(f"--{flag} {value}" for flag, values in how.items() for value in np.atleast_1d(values))
        yield (
            f"`{flags}`" + (", from kind 7" if rows is inside else ""),
            f"{mask.mean() * 100:.2g}%",
            reached,
            f"{first * 1e3:.0f} ms",
            f"{ours * 1e3:.2f} ms",
            f"{ours / plain:.1f}×",
            f"{theirs * 1e3:.2f} ms, recall {their_recall:.3f}, nprobe {probes}",
            f"{theirs / ours:.2g}×",
        )


def easy_filters(arguments):
    with written(datasets.mixed_fashion, 1_000_000) as (source, _, labels):
        yield from filtered(source, indexed(source, labels), labels, "IVF4096,Flat")


def hard_filters(arguments):
    with written(partial(datasets.noisy_cifar, arguments.data), 200_000) as (source, _, labels):
        yield from filtered(source, indexed(source, labels), labels, "IVF1024,Flat")


def unfiltered(store):
    yield "Work", "Peer", "Ours", "Peer's", "Ratio"
    index = open_index(store)
    embeddings = np.asarray(index.embeddings)
    rows = np.random.default_rng(0).integers(len(index), size=BATCH)
    points = embeddings[rows]
    peer = built("IVF4096,Flat", embeddings)
    truth = faiss.knn(points, embeddings, 21)[1][:, 1:]
    reached = recall(list(map(rows_in, index.query_batch(ids=rows))), truth)
    effort = tune(peer, lambda: recall(peer.search(points, 21)[1], truth), reached)
    for work, *works in [
        ("singly", lambda: singly(index, rows), lambda: [peer.search(point, 21) for point in points[:, None]]),
        ("in one batch", lambda: index.query_batch(ids=rows), lambda: peer.search(points, 21)),
    ]:
        with one_core():
            ours, theirs = best_in_turn(*works)
        times = f"{ours * 1e3:.0f} ms, recall {reached:.3f}", f"{theirs * 1e3:.0f} ms", f"{theirs / ours:.2g}×"
        yield f"{BATCH:,} queries by id, {work}", f"faiss IVF4096,Flat, {effort}", *times
    commands = [*LSML, "query", str(store), "--id", "7"], [sys.executable, "-c", "import numpy, zarr"]
    runs = (partial(subprocess.run, command, check=True, capture_output=True) for command in commands)
    ours, theirs = best_in_turn(*runs, repeats=10)
    times = f"{ours:.2f} s", f"{theirs:.2f} s", f"{ours / theirs:.2f}× its time"
    yield "A one-off `lsml query --id`", '`python -c "import numpy, zarr"`', *times


def batches(arguments):
    with written(datasets.mixed_fashion, 1_000_000) as (source, _, labels):
        yield from unfiltered(indexed(source, labels))


def rocchio(points, liked, unliked):
    """Score by the cosine to q + 0.75 mean ✓ − 0.15 mean ✕. The query is the first that is liked."""
    means = (points[rows].mean(axis=0) if len(rows) else 0 for rows in (liked[1:], unliked))
    return points @ (points[liked[0]] + 0.75 * next(means) - 0.15 * next(means)) / np.linalg.norm(points, axis=1)


def nearest_tick(points, liked, unliked):
    """Score by the nearest ✓, unless a ✕ is nearer, as Qdrant's `best_score` does."""
    near, far = (
        faiss.pairwise_distances(points, points[rows]).min(axis=1) if len(rows) else np.inf for rows in (liked, unliked)
    )
    return np.where(near < far, 1 / (1 + near), -1 / (1 + far))


def refined_precisions(points, labels, store, queries):
    """Yield the precision of the next 50 unseen results, for no feedback, the two peers, and ours."""
    build_index(points, store, method="none", dim=0, workers=0)
    index = open_index(store)
    for row in np.random.default_rng(0).choice(len(points), queries, replace=False):
        shown, plain = np.split(np.array(rows_in(index.query(id=row, k=60))), [10])
        liked = np.append(row, shown[labels[shown] == labels[row]])
        unliked = shown[labels[shown] != labels[row]]
        ranked = (np.argsort(-peer(points, liked, unliked), kind="stable") for peer in (rocchio, nearest_tick))
        peers = (order[~np.isin(order, [row, *shown])][:50] for order in ranked)
        ours = rows_in(index.query(id=row, k=50, like=liked[1:], unlike=unliked))
        yield [np.mean(labels[found] == labels[row]) for found in (plain, *peers, ours)]


def refining(arguments):
    def stack(name):
        vectors, labels = datasets.stack(arguments.data, name)
        return datasets.reduced(vectors), labels

    yield "Data", "No feedback", "Rocchio", "Nearest ✓", "Ours", "Above Rocchio", "Above nearest ✓"
    for name, (points, labels) in {
        "Corel, CCV": datasets.corel(arguments.data),
        "Isolet": stack("isolet"),
        "MNIST": stack("mnist"),
        "Fashion-MNIST, 10,000": tuple(column[:10_000] for column in datasets.fashion()),
        "CIFAR-10, DINOv2": stack("cifar10-dino"),
    }.items():
        with tempfile.TemporaryDirectory() as folder:
            found = np.array(list(refined_precisions(points, labels, Path(folder, "store"), 500)))
        gains = (found[:, 3] - found[:, peer] for peer in (1, 2))
        yield (
            name,
            *found.mean(axis=0),
            *(f"{gain.mean():+.3f} ± {gain.std() / len(gain) ** 0.5:.3f}" for gain in gains),
        )


def next_precisions(index, class_of, name):
    """Mark an item's top ten, and score the next 20: unrefined, refined in the first facet, and refined in all."""
    listed = [result.id for result in index.query(id=name, k=30)]
    like = [other for other in listed[:10] if class_of[other] == class_of[name]]
    unlike = [other for other in listed[:10] if other not in like]
    refined = (index.query(id=name, like=like, unlike=unlike, learned=learned) for learned in (False, True))
    lists = [listed[10:], *([result.id for result in results] for results in refined)]
    return [np.mean([class_of[other] == class_of[name] for other in found]) for found in lists]


def refining_facets(arguments):
    yield "Archive and notion", "No feedback", "Refined in `dino` alone", "Refined in all facets"
    for name in notions.MAKERS:
        archive = notions.opened(arguments.data, arguments.cache, name)
        index = open_index(archive.store)
        asked = np.random.default_rng(1).choice(archive.ids, 50, replace=False).tolist()
        for notion, classes in archive.classes.items():
            class_of = dict(zip(archive.ids, classes, strict=True))
            yield f"{name}, by {notion}", *np.mean([next_precisions(index, class_of, item) for item in asked], axis=0)


def add_arguments(parser):
    parser.add_argument("--cache", type=Path, help="a folder that keeps the archives and their stores between runs")


if __name__ == "__main__":
    main(__doc__, [easy_filters, hard_filters, batches, refining, refining_facets], add_arguments)
