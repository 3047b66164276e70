"""Whether a blind check finds a gain and invents none, and how true the ONNX file is to the store."""

import tempfile
import time
from functools import cache, cached_property
from pathlib import Path

import numpy as np
import onnxruntime

from benchmarks import datasets
from benchmarks.clicks import judged
from benchmarks.harness import main, write_rows
from lsml_dask import build_index, open_index
from lsml_dask.evaluate import sample_labels
from lsml_dask.index.chain import stored_features
from lsml_dask.neighbors.nearest import exact_nearest
from lsml_dask.search.blind import BlindCheck, outcome
from lsml_dask.search.portable.export import export_transform
from lsml_dask.search.searcher import Searcher
from lsml_dask.storage import schema
from lsml_dask.storage.store import Store

WORK = tempfile.TemporaryDirectory()
DRAWS = 5
CHECKS = 200
MOST_ANSWERS = 300
ROUND = 5
OUTSIDE = 1000


def work(name):
    return Path(WORK.name, name)


class RememberingCheck(BlindCheck):
    """The product's check. What it finds out about a query is kept, since hundreds of checks ask it the same."""

    @cached_property
    def _all_disputes(self):
        return {dispute.query: dispute for dispute in super().disputes(np.arange(len(self.one)))}

    def disputes(self, queries):
        return [self._all_disputes[row] for row in queries.tolist() if row in self._all_disputes]

    answer = cache(BlindCheck.answer)


def simulated(check, seed, wrong):
    """Judge by the folders, look at the outcome after every round, and stop as soon as it is settled."""
    rng = np.random.default_rng(seed)
    numbers = [side.generation.manifest.generation for side in (check.one, check.other)]
    answers = []
    while len(answers) < MOST_ANSWERS and not outcome(answers, *numbers).is_settled:
        seen = {name for answer in answers for name in answer.ids}
        if not (questions := check.questions(ROUND, rng.integers(2**31), seen.__contains__)):
            break
        for query, candidates in questions:
            for name in candidates:
                is_right = Path(query).parent == Path(name).parent
                answers.append(check.answer(query, name, bool(is_right ^ (rng.random() < wrong))))
    return outcome(answers, *numbers)


def corel_generations(data, features):
    """Index Corel with no feedback, then afresh with each of several draws of 600 clicks, and last with coin flips."""
    store = work(features)
    build_index(data / "corel1k", store, features=features, workers=0)
    plain = Store.open(store).generation()
    ids = plain[schema.IDS][:]
    classes = np.unique([Path(name).parent.name for name in ids], return_inverse=True)[1]

    def taught(seed, wrong=0.0, **options):
        clicks = judged(stored_features(plain)[:], classes, seed, wrong=wrong)
        rows = [(*ids[pair], 1) for pair in clicks.similar] + [(*ids[pair], 0) for pair in clicks.dissimilar]
        pairs = write_rows(work("clicks.csv"), "a,b,similar", rows)
        build_index(data / "corel1k", store, pairs=pairs, refit="always", workers=0, **options)
        return Searcher(Store.open(store).generation())

    return Searcher(plain), [taught(seed) for seed in range(DRAWS)], taught(0, 0.5, method="contrastive,lsml")


def blind_checks(arguments):
    finding = "Finds the gain", "Within 150 answers", "Median answers"
    yield "Features", "Judge", *finding, "Claims a gain between draws", "Prefers coin flips"
    for features in arguments.features:
        plain, taught, misled = corel_generations(arguments.data, features)
        gains = [RememberingCheck(generation, plain) for generation in taught]
        equals = [RememberingCheck(generation, taught[number - 1]) for number, generation in enumerate(taught)]
        loss = RememberingCheck(misled, plain)
        for judge, wrong in (("by the classes", 0), ("a tenth wrong", 0.1)):
            found = [simulated(gains[seed % DRAWS], seed, wrong) for seed in range(CHECKS)]
            answers = np.array([check.answers if check.tally.better == 0 else np.inf for check in found])
            claims = [simulated(equals[seed % DRAWS], seed, wrong).better is not None for seed in range(CHECKS)]
            errors = [simulated(loss, seed, wrong).tally.better == 0 for seed in range(CHECKS)]
            shares = (f"{np.mean(answers <= most):.1%}" for most in (MOST_ANSWERS, 150))
            false = f"{np.mean(claims):.1%}", f"{np.mean(errors):.1%}"
            yield f"`{features}`", judge, *shares, f"{np.median(answers):g}", *false


def taught_store(name, vectors, classes, per_class, **options):
    """Index vectors with a few labels a class, and return the index and its generation."""
    np.save(work(f"{name}.npy"), vectors)
    drawn = sample_labels(classes, per_class)
    labels = {str(row): classes[row] for row in np.flatnonzero(drawn >= 0)}
    build_index(work(f"{name}.npy"), work(name), labels=labels, workers=0, **options)
    return open_index(work(name)), Store.open(work(name)).generation()


def split(vectors, classes):
    """Return the vectors to index, their classes, and the outside queries with theirs."""
    order = np.random.default_rng(0).permutation(len(vectors))
    inside = order[OUTSIDE:]
    outside = order[:OUTSIDE]
    return vectors[inside].astype(np.float32), classes[inside], vectors[outside].astype(np.float32), classes[outside]


def through(path, vectors):
    return onnxruntime.InferenceSession(path).run(["embeddings"], {"vectors": vectors})[0]


def onnx_exact(arguments):
    yield "Data", "Items", "Method", "Queries with the same top ten", "File"
    stores = [(name, "auto") for name in ("caltech101-dino", "cifar10-dino", "mnist", "isolet")]
    for name, method in [*stores, ("isolet", "kernel-rca,contrastive,lsml"), ("yaleb", "lrml")]:
        vectors, classes, queries, _ = split(*datasets.stack(arguments.data, name))
        index, generation = taught_store(f"{name}-{method}", vectors, classes, 5, method=method)
        written = export_transform(generation, str(work("transform.onnx")))
        placed = index.transform(queries), through(written.path, queries)
        ours, theirs = (np.sort(exact_nearest(points, index.embeddings[:], 10).rows) for points in placed)
        same = (ours == theirs).all(axis=1).mean()
        size = f"{written.path.stat().st_size / 1e6:.1f} MB"
        yield name, f"{len(vectors):,}", generation.manifest.method, f"{same:.1%}", size


def outside_map(placed, wanted, embeddings, classes):
    """Return the mAP of queries that are not among the embeddings."""
    precisions = []
    lengths = (embeddings**2).sum(axis=1)
    for point, label in zip(placed, wanted, strict=True):
        ranks = 1 + np.flatnonzero(classes[np.argsort(lengths - 2 * embeddings @ point)] == label)
        precisions.append(np.mean(np.arange(1, len(ranks) + 1) / ranks))
    return np.mean(precisions)


def onnx_landmarks(arguments):
    yield "Landmarks", "mAP of outside queries", "Lost", "Top ten among the store's ten / hundred", "File"
    vectors, classes, queries, wanted = split(*datasets.fashion())
    index, generation = taught_store("fashion", vectors, classes, 50)
    embeddings = index.embeddings[:]
    raw = outside_map(queries, wanted, vectors, classes)
    whole = outside_map(index.transform(queries), wanted, embeddings, classes)
    yield "no learning", f"{raw:.4f}", "", "", ""
    yield f"`index.transform` ({generation.manifest.method})", f"{whole:.4f}", "", "", ""
    for most in (None, 20_000, 6_000, 2_000):
        written = export_transform(generation, str(work("transform.onnx")), most)
        score = outside_map(through(written.path, queries), wanted, embeddings, classes)
        cost = f"{written.cost.same:.0%} / {written.cost.near:.0%}" if written.cost else ""
        size = f"{written.path.stat().st_size / 1e6:.1f} MB"
        yield f"{written.landmarks:,}", f"{score:.4f}", f"{whole - score:z.4f}", cost, size


def onnx_million(arguments):
    yield "Items", "Landmarks", "File", "One query", "Each of a batch of 1,000", "Export"
    classes = datasets.mixed_fashion(work("mixed.npy"), arguments.items)
    labels = {str(row): classes[row] for row in range(500)}
    build_index(work("mixed.npy"), work("mixed"), labels=labels, method="contrastive,lsml", workers=0)
    began = time.process_time()
    written = export_transform(Store.open(work("mixed")).generation(), str(work("transform.onnx")))
    export_seconds = time.process_time() - began
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(written.path, options)
    queries = datasets.fashion()[0][:1000]

    def milliseconds(batch):
        began = time.process_time()
        session.run(["embeddings"], {"vectors": batch})
        return 1000 * (time.process_time() - began) / len(batch)

    one = np.median([milliseconds(query[None]) for query in queries[:200]])
    size = f"{written.path.stat().st_size / 1e6:.0f} MB"
    times = f"{one:.1f} ms", f"{milliseconds(queries):.2f} ms", f"{export_seconds:.0f} s"
    yield f"{arguments.items:,}", f"{written.landmarks:,}", size, *times


def add_arguments(parser):
    parser.add_argument("--features", nargs="+", default=["ccv", "dino"], help="for the blind checks")
    parser.add_argument("--items", type=int, default=1_000_000, help="for the size and the time of a query")


if __name__ == "__main__":
    main(__doc__, [blind_checks, onnx_exact, onnx_landmarks, onnx_million], add_arguments)
