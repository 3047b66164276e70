"""Whatever a release offered works in every later one. Add to `released.txt` at a release, and never take from it."""

import json
from pathlib import Path

import pytest
import zarr

from lsml_dask import open_index
from tests.promises.surface import surface
from tests.support import index, name_of, picture

RELEASED = set(Path(__file__).with_name("released.txt").read_text().splitlines())

_LOCAL = "n_neighbors=5 n_anchors=5 lam=1 pull=0.5 smoothing=0.5"
_GLOBAL = "mode=paper prior=identity sigma=0.1 normalize=true"
_GRAPHS = f"{_GLOBAL} gamma=1 gamma_s=1 gamma_d=0.1"
METHODS = {
    "lsml": f"{_LOCAL} mode=default",
    "lsml-paper": f"{_LOCAL} mode=paper",
    "kernel-lsml": f"{_LOCAL} kernel=linear bandwidth=2",
    "contrastive": "temperature=0.5 stiffness=0.1 n_steps=3",
    "2dsml": f"{_GRAPHS} zeta=cv graph=propagated sparsity=0.1",
    "lrml": _GRAPHS,
    "sdml": f"{_GRAPHS} sparsity=0.1",
    "s3ml": f"{_GRAPHS} sparsity=0.1",
    "mahalanobis": _GLOBAL,
    "rca": "shrinkage=1",
    "weighted-rca": "shrinkage=1",
    "kernel-rca": "shrinkage=1 n_landmarks=5 n_components=3 bandwidth=2",
    "lmnn": "n_neighbors=2 push=0.4 n_rounds=2",
    "llma": "lam=2 reach=0.4 n_rounds=1",
}
OTHER_SCOPES = {
    "ccv": "tau=0.1 sqrt=false",
    "pixels": "size=3x4 colour=true normalize=true",
    "hf": "batch_size=2 revision=main size=98 precision=bfloat16",
    "onnx": "batch_size=2",
    "graph": "recall=0.9 exact_below=10 cell_rows=4 part_rows=16 region_rows=64",
}


def test_all_that_was_released_is_still_offered_and_needs_nothing_more(lsml, photos, tmp_path):
    current = surface(lsml, photos, tmp_path)
    subjects = {line.partition(": ")[0] for line in RELEASED}
    assert not sorted(line for line in RELEASED - current if ": needs " not in line)
    assert not sorted(line for line in current - RELEASED if ": needs " in line and line.partition(": ")[0] in subjects)


@pytest.mark.parametrize("method", METHODS)
def test_every_released_method_takes_its_released_parameters(method, photos, store, lsml):
    scopes = OTHER_SCOPES | {method: METHODS[method]}
    flags = [f"--set={scope}.{assignment}" for scope, text in scopes.items() for assignment in text.split()]
    ran = lsml("index", photos, "--store", store, "--labels-from-folders", "--method", method, *flags, "--json")
    assert ran.json["method"] == method


def test_the_plain_zarr_recipe_reads_the_current_generation(photos, taught):
    picture(30).save(photos / name_of(30))
    (photos / name_of(4)).unlink()
    index(photos, taught, no_refit=True)

    commit = json.loads(max(taught.glob("commits/*.json")).read_text())
    path = next(kept["path"] for kept in commit["kept"] if kept["generation"] == commit["generation"])
    generation = zarr.open(taught / path, mode="r")
    ids = generation["ids"][:]
    embeddings = generation["embeddings"][:]

    assert sorted(ids) == sorted(name_of(n) for n in range(31) if n != 4)
    assert embeddings == pytest.approx(open_index(taught).transform([photos / name for name in ids]), abs=1e-5)
