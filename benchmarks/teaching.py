"""The page's loop with a simulated judge, who goes by the data set's classes; and feedback on pretrained features."""

import shutil
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks import datasets
from benchmarks.harness import learn, main, page, scores, taught_with
from lsml_dask import build_index
from lsml_dask.evaluate import purity_curve, sample_pairs
from lsml_dask.index.chain import stored_features
from lsml_dask.storage import schema
from lsml_dask.storage.store import Store

ROUNDS = 3
A_ROUND = 200
MODEL = "hf:facebook/dinov2-small"


def offered(api, seed):
    suggestions = api.get("suggestions", params={"count": A_ROUND // 4, "seed": seed}).json()["suggestions"]
    return [(offer["query"], other) for offer in suggestions for other in offer["candidates"]]


def top_20(api, seed):
    queries = api.get("items", params={"limit": A_ROUND // 20, "seed": seed}).json()["items"]
    return [
        (query, result["id"]) for query in queries for result in api.get("search", params={"id": query}).json()["after"]
    ]


def purity(store):
    generation = Store.open(store).generation()
    return purity_curve(generation[schema.EMBEDDINGS][:], [name.split("/")[0] for name in generation[schema.IDS][:]])[
        -1
    ]


def taught(store, choose, seed):
    with page(store) as api:
        for number in range(ROUNDS):
            judgements = [
                {"a": a, "b": b, "similar": a.split("/")[0] == b.split("/")[0]}
                for a, b in choose(api, ROUNDS * seed + number)
            ]
            api.post("feedback", json={"judgements": judgements}).raise_for_status()
            api.post("reindex").raise_for_status()
            while (state := api.get("status").json()["reindex"])["state"] == "running":
                time.sleep(0.3)
            assert state["state"] == "done", state
    return purity(store)


def judgements(arguments):
    with tempfile.TemporaryDirectory() as folder:
        build_index(arguments.data / "corel1k", fresh := Path(folder, "fresh"), workers=0)
        for name, choose in [("the offered pairs", offered), ("top-20 lists", top_20)]:
            copies = [shutil.copytree(fresh, Path(folder, f"{name}{seed}")) for seed in range(arguments.draws)]
            after = np.mean([taught(store, choose, seed) for seed, store in enumerate(copies)])
            yield f"Corel, CCV, 600 judgements of {name}", purity(fresh), after


def pretrained(arguments):
    with tempfile.TemporaryDirectory() as folder, np.load(arguments.data / "mnist.npz") as mnist:
        np.save(digits := Path(folder, "digits.npy"), mnist["images"][:1000])
        for name, source, labels in [
            ("1,000 MNIST digits", digits, mnist["labels"][:1000]),
            ("Corel", arguments.data / "corel1k", datasets.corel_files(arguments.data)[1]),
        ]:
            build_index(source, store := Path(folder, name), features=MODEL, method="none")
            features = stored_features(Store.open(store).generation())[:]
            results = []
            for seed in range(arguments.draws):
                pairs = taught_with(similar=sample_pairs(labels, 150, seed))
                results.append([scores(e, labels, pairs)[0] for e in (features, learn(features, pairs, "auto")[0])])
            yield f"{name}, DINOv2-small, 150 pairs", *np.mean(results, axis=0)


def teaching(arguments):
    yield "Data and feedback", "Purity before", "After"
    yield from judgements(arguments)
    yield from pretrained(arguments)


if __name__ == "__main__":
    main(__doc__, [teaching], lambda parser: parser.add_argument("--draws", type=int, default=3), timed=False)
