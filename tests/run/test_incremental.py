"""Running the same command again."""

import shutil

import numpy as np
import pytest

from lsml_dask import open_index
from lsml_dask.ingest.compaction import MAX_SMALL_SEGMENTS
from lsml_dask.storage.clicks import Judgement, save_batch
from lsml_dask.storage.collect import collect
from lsml_dask.storage.locations import open_files
from lsml_dask.storage.store import Store
from lsml_dask.storage.verify import verify
from tests.support import add_photos, encoded, index, matrix, name_of, picture, snapshot, stored, write_pairs


def counts(outcome):
    return outcome.generation, outcome.added, outcome.changed, outcome.removed, outcome.decoded


def test_only_what_changed_is_decoded_and_the_result_is_that_of_a_fresh_run(place, tmp_path):
    source = add_photos(f"{place}/photos", range(20))
    store = f"{place}/store"
    pairs = write_pairs(tmp_path / "pairs.csv")
    settings = {"pairs": pairs, "method": "lsml", "dim": 7}
    add_photos(f"{source}/old", [50])
    assert counts(index(source, store, **settings)) == (1, 21, 0, 0, 21)
    assert counts(index(source, store)) == (1, 0, 0, 0, 0)

    add_photos(source, [20, 21])
    open_files(source).write(name_of(4), encoded(picture(99)))
    open_files(source).delete("old")
    assert counts(index(source, store)) == (2, 2, 1, 1, 3)
    write_pairs(pairs, 15)
    assert counts(index(source, store)) == (3, 0, 0, 0, 0)
    index(source, tmp_path / "fresh", **settings)
    np.testing.assert_array_equal(matrix(store), matrix(tmp_path / "fresh"))
    assert verify(Store.open(store)).ok


def test_a_run_with_nothing_new_changes_no_file(photos, taught):
    before = snapshot(taught)
    assert not index(photos, taught, workers=2, chunk_size=5).committed
    assert snapshot(taught) == before


def test_only_what_the_user_gave_is_remembered_and_with_absolute_paths(photos, store, tmp_path, lsml, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_pairs("pairs.csv")
    lsml("index", "photos", "--store", store, "--pairs", "pairs.csv", "--set", "lsml.lam=2", "--allow-removal")
    monkeypatch.chdir(photos)
    lsml("index", ".", "--store", store, "--set", "lsml.pull=0.5", "--seed", 3)
    expected = {"pairs": [str(tmp_path / "pairs.csv")], "set": ["lsml.lam=2", "lsml.pull=0.5"], "seed": 3}
    assert lsml("info", store, "--json").json["settings"] == expected
    (tmp_path / "pairs.csv").unlink()
    assert "--unset pairs" in lsml("index", ".", "--store", store).refusal
    lsml("index", ".", "--store", store, "--unset", "pairs", "--unset", "lsml.lam", "--unset", "seed")
    assert lsml("info", store, "--json").json["settings"] == {"set": ["lsml.pull=0.5"]}


def test_a_config_file_gives_options_and_flags_win(photos, store, tmp_path, lsml):
    write_pairs(tmp_path / "pairs.csv")
    (tmp_path / "job.toml").write_text('pairs = "pairs.csv"\nmethod = "lsml"\ndim = 5\n[set]\nlsml.lam = 2\n')
    lsml("index", photos, "--store", store, "--config", tmp_path / "job.toml", "--dim", 6)
    facts = lsml("info", store, "--json").json
    assert (facts["method"], facts["dimensions"], facts["taught"]["similar"]) == ("lsml", 6, 12)
    assert facts["settings"]["set"] == ["lsml.lam=2"]


def test_going_back_to_earlier_features_decodes_nothing(photos, taught):
    assert counts(index(photos, taught, features="pixels")) == (2, 0, 0, 0, 30)
    assert counts(index(photos, taught, features="ccv")) == (3, 0, 0, 0, 0)


@pytest.mark.parametrize("method", ["none", "lsml", "rca,lsml", "kernel-rca"])
def test_no_refit_moves_no_old_item_and_places_new_ones_as_queries(photos, store, tmp_path, lsml, method):
    index(photos, store, pairs=write_pairs(tmp_path / "pairs.csv"), method=method)
    before = stored(store)
    placed = open_index(store).transform([picture(n) for n in range(30, 34)])
    for night in range(2):
        (photos / name_of(night)).unlink()
        add_photos(photos, [30 + 2 * night, 31 + 2 * night])
        assert counts(index(photos, store, no_refit=True)) == (2 + night, 2, 0, 1, 2)
    collect(Store.open(store), 1, 0)  # the model's generation goes, and its folder must stay
    after = stored(store)
    assert all(after[name].tobytes() == before[name].tobytes() for name in map(name_of, range(2, 30)))
    np.testing.assert_allclose([after[name_of(n)] for n in range(30, 34)], placed, atol=1e-6)
    found = [result.id for result in open_index(store).query(picture(33), 40)]
    assert found[0] == name_of(33) and name_of(0) not in found
    assert not index(photos, store, no_refit=True).committed
    assert "--dim cannot change" in lsml("index", photos, "--store", store, "--no-refit", "--dim", 3).refusal
    assert not index(photos, store).committed and index(photos, store, refit="always").refitted


def test_clicks_apply_after_the_pair_files_and_can_be_taken_back(photos, taught, lsml):
    def taught_after(*judgements):
        save_batch(Store.open(taught), [Judgement(name_of(a), name_of(b), similar) for a, b, similar in judgements])
        assert index(photos, taught).decoded == 0
        return list(lsml("info", taught, "--json").json["taught"].values())

    assert taught_after((3, 0, False), (20, 23, True), (21, 24, True)) == [0, 13, 1, 0]
    assert taught_after((0, 3, None)) == [0, 14, 0, 0]


def test_rollback_is_a_new_commit_and_warns_of_the_same_feedback(photos, taught, tmp_path, lsml):
    first = matrix(taught)
    add_photos(photos, [30])
    index(photos, taught)
    assert "warning" not in lsml("rollback", taught, 1).err
    write_pairs(tmp_path / "pairs.csv", 20)
    assert counts(index(photos, taught)) == (3, 1, 0, 0, 0)
    assert "pairs.csv, which has changed" in lsml("rollback", taught, 1).err
    np.testing.assert_array_equal(matrix(taught), first)
    history = [(entry["action"], entry["generation"]) for entry in lsml("history", taught, "--json").json]
    assert history == [("index", 1), ("index", 2), ("rollback", 1), ("index", 3), ("rollback", 1)]
    assert "It keeps: 1, 2, 3" in lsml("rollback", taught, 9).refusal


def test_gc_spares_the_recent_and_keeps_what_was_current_last(photos, taught, lsml):
    for dim in (3, 4):
        index(photos, taught, dim=dim)
    reader = open_index(taught)
    lsml("rollback", taught, 1)
    (orphan := taught / "segments/unfinished").mkdir()
    (orphan / "zarr.json").touch()
    assert lsml("gc", taught, "--keep", 1, "--json").json["spared"] == [2, 3]
    assert orphan.exists() and len(reader.query(id=name_of(0))) == 20
    done = lsml("gc", taught, "--keep", 2, "--grace-hours", 0, "--json").json
    assert (done["kept"], done["dropped"], orphan.exists()) == ([1, 3], [2], False)
    assert lsml("verify", taught).status == 0 and lsml("info", taught, "--json").json["generation"] == 1
    assert index(photos, taught, dim=5).generation == 4


def test_many_nights_neither_multiply_segments_nor_fill_the_disk(photos, store):
    sizes = []
    for night in range(24):
        (photos / name_of(night)).unlink()
        add_photos(photos, [30 + night])
        assert index(photos, store, method="none").decoded == (1 if night else 30)
        collect(Store.open(store), 1, 0)
        segments = Store.open(store).generation().manifest.segments
        assert len(segments) <= MAX_SMALL_SEGMENTS + 3 and sum(segment.rows for segment in segments) <= 2 * 30
        sizes.append(sum(map(len, snapshot(store).values())))
    assert max(sizes) < 1.5 * sizes[0]
    index(photos, store, refit="always", dim=10)
    index(photos, store.with_name("fresh"), method="none", dim=10)
    np.testing.assert_array_equal(matrix(store), matrix(store.with_name("fresh")))


def test_a_moved_store_works(photos, taught):
    moved = shutil.move(taught, taught.with_name("moved"))
    assert verify(Store.open(moved)).ok and not index(photos, moved).committed
    assert open_index(moved).query(picture(3))[0].id == name_of(3)
