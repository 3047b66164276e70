"""A night with no refit: it costs what changed, and answers as a whole index of the same embeddings would."""

import tempfile
from pathlib import Path

import numpy as np
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lsml_dask import open_index
from lsml_dask.compute import cluster
from lsml_dask.errors import InputError
from lsml_dask.run import context
from lsml_dask.storage import drafts
from lsml_dask.storage.collect import collect
from lsml_dask.storage.store import Store
from lsml_dask.storage.verify import verify
from tests.support import SMALL_CELLS, blobs, index, stored

POINTS = blobs(4000)[0].astype(np.float32)
EXACT_CELLS = {"graph": {"exact_below": 1, "cell_rows": 16, "recall": 1}}


class Shards:
    """A source whose item n is `POINTS[version]`, in shards of a hundred."""

    def __init__(self, folder, count):
        self.folder = Path(folder, "in")
        self.items = {n: n for n in range(count)}
        self.saved = {}
        self.folder.mkdir()

    def save(self):
        for shard in range(40):
            held = {n: version for n, version in sorted(self.items.items()) if n // 100 == shard}
            if held != self.saved.get(shard, {}):
                np.savez(self.folder / f"{shard:02d}.npz", X=POINTS[list(held.values())], ids=[f"n{n}" for n in held])
                self.saved[shard] = held
        return self.folder / "*.npz"


def disk_bytes(folder):
    return sum(
        {(status := path.stat()).st_ino: status.st_size for path in folder.rglob("*") if path.is_file()}.values()
    )


NIGHTS = st.lists(
    st.dictionaries(st.integers(0, 699), st.none() | st.integers(700, 3999), max_size=25), min_size=2, max_size=5
)


@settings(max_examples=5)
@given(NIGHTS, st.sampled_from([None, EXACT_CELLS]))
def test_any_nights_answer_as_exact_search_over_what_is_there(monkeypatch, nights, layout):
    monkeypatch.setattr(drafts, "CHUNK_BYTES", 2048)
    with tempfile.TemporaryDirectory() as folder:
        shards = Shards(folder, 600)
        store = Path(folder, "store")
        index(shards.save(), store, method="mahalanobis", set=layout, refit="never", dim=0)
        place = open_index(store).transform
        for edits in nights:
            shards.items = {n: version for n, version in (shards.items | edits).items() if version is not None}
            index(shards.save(), store)
            numbers = sorted(shards.items)
            found = stored(store)
            opened = open_index(store)
            features = POINTS[[shards.items[n] for n in numbers]]
            assert list(found) == [f"n{n}" for n in numbers] and verify(Store.open(store)).ok
            np.testing.assert_allclose(list(found.values()), place(features), atol=1e-6)
            for learned, points in ((True, place(features)), (False, features)):
                for n in edits.keys() & shards.items.keys() | {numbers[-1]}:
                    distances = dict(zip(found, np.linalg.norm(points - points[numbers.index(n)], axis=1), strict=True))
                    del distances[f"n{n}"]
                    assert dict(opened.query(id=f"n{n}", k=700, learned=learned)) == pytest.approx(distances, abs=1e-4)
            for n in edits.keys() & shards.items.keys():
                assert f"n{n}" in dict(opened.query(POINTS[shards.items[n]], 5))
            for n in edits.keys() - shards.items.keys():
                with pytest.raises(InputError, match="No item has the id"):
                    opened.query(id=f"n{n}")


def test_a_small_change_writes_little_and_starts_no_worker(tmp_path, store, monkeypatch):
    monkeypatch.setattr(drafts, "CHUNK_BYTES", 2048)
    shards = Shards(tmp_path, 3000)
    index(shards.save(), store, method="lsml", set=SMALL_CELLS)
    first = Store.open(store).generation()
    monkeypatch.setattr(cluster, "local_client", None)
    del shards.items[1000]
    shards.items |= {3500: 3500, 3501: 3501}
    outcome = index(shards.save(), store, refit="auto", workers=2)
    assert (outcome.added, outcome.removed, outcome.refitted) == (2, 1, False) and outcome.tasks <= 20
    chunks = list((store / Store.open(store).generation().path / "embeddings").glob("c.*"))
    assert len(chunks) > 40 and sum(path.stat().st_nlink == 1 for path in chunks) == 2
    freed = collect(Store.open(store), 1, 0).bytes_freed
    assert freed == 0 and first.path in Store.open(store).generation().references()


@pytest.mark.parametrize(("patience", "starts"), [(600, False), (0, True)])
def test_a_night_of_many_tasks_starts_workers_once_it_has_taken_as_long(tmp_path, store, monkeypatch, patience, starts):
    index((shards := Shards(tmp_path, 3000)).save(), store, method="none")
    monkeypatch.setattr(context, "_PATIENCE_SECONDS", patience)
    shards.items |= {n: n for n in range(3000, 3100)}
    outcome = index(shards.save(), store, refit="never", workers=1, chunk_size=10)
    assert (outcome.added, "startup" in outcome.seconds) == (100, starts)


def test_many_nights_keep_few_deltas_and_end_in_a_new_base_that_moves_nothing(tmp_path, store):
    shards = Shards(tmp_path, 400)
    layers = []
    index(shards.save(), store, method="lsml", set=SMALL_CELLS, refit="never")
    before = stored(store)
    for night in range(27):
        shards.items |= {n: n for n in range(400 + 4 * night, 404 + 4 * night)}
        index(shards.save(), store)
        layers.append(len(Store.open(store).generation().deltas))
    assert max(layers) == 2 and layers[-2:] == [0, 1]
    after = stored(store)
    size = disk_bytes(store)
    assert all(after[name].tobytes() == row.tobytes() for name, row in before.items())
    assert collect(Store.open(store), 1, 0).bytes_freed == pytest.approx(size - disk_bytes(store), rel=0.01)
    assert len(Store.open(store).folders("deltas")) == 1 and verify(Store.open(store)).ok


def load(path):
    return (pq.read_table if path.suffix == ".parquet" else pyarrow.csv.read_csv)(path).to_pylist()


@pytest.fixture(params=["never", "always"])
def two_nights(request, tmp_path, store):
    shards = Shards(tmp_path, 500)
    (tmp_path / "pairs.csv").write_text("n1,n4,1\nn7,n10,1\nn1,n7,0\n")
    index(shards.save(), store, method="lsml", set=SMALL_CELLS, pairs=tmp_path / "pairs.csv")
    shards.items = {n: v for n, v in shards.items.items() if n not in (4, 250)} | {20: 900, 600: 600, 601: 601}
    index(shards.save(), store, refit=request.param)
    return request.param


@pytest.mark.parametrize("suffix", [".parquet", ".csv", ".npz"])
def test_the_changes_applied_to_the_old_export_give_the_new(two_nights, store, tmp_path, lsml, suffix):
    def export(*flags):
        out = tmp_path / f"out{suffix}"
        assert lsml("export", store, out, *flags).status == 0
        if suffix == ".npz":
            arrays = dict(np.load(out))
            rows = zip(arrays["ids"], arrays["embeddings"].tolist(), strict=True)
            return dict(rows) | dict.fromkeys(arrays.get("removed", []))
        return {row.pop("id"): None if row.pop("removed", False) else row for row in load(out)}

    changes = export("--since", 1)
    assert {name: row for name, row in (export("--generation", 1) | changes).items() if row} == export()
    assert two_nights == "always" or changes.keys() == {"n4", "n250", "n20", "n600", "n601"}
    assert export("--since", 2) == {}
    assert "cannot say what was removed" in lsml("export", store, tmp_path / "out.faiss", "--since", 1).refusal


@pytest.mark.parametrize("suffix", [".parquet", ".csv"])
def test_the_changed_lists_applied_to_the_old_table_give_the_new(two_nights, store, tmp_path, lsml, suffix):
    def lists(*flags):
        assert lsml("neighbors", store, tmp_path / f"out{suffix}", "-k", 5, *flags).status == 0
        found = {}
        for row in load(tmp_path / f"out{suffix}"):
            found.setdefault(row["id"], []).extend([(row["neighbor_id"], row["distance"])] * bool(row["rank"]))
        return found

    old = lists("--generation", 1)
    changes = lists("--since", 1)
    new = lists()
    assert {name: held for name, held in (old | changes).items() if held} == new
    assert all(old.get(name) != held for name, held in changes.items()) and changes["n4"] == changes["n250"] == []
    assert two_nights == "always" or len(changes) < 60
    assert (
        lists("--since", 2) == {}
        and "no generation 9" in lsml("neighbors", store, tmp_path / "x.csv", "--since", 9).refusal
    )
