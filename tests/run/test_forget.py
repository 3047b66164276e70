"""`lsml forget` leaves nothing of an item in any array of the store."""

import itertools
import shutil
import sys
from contextlib import suppress

import numpy as np
import pytest
import zarr

from lsml_dask import open_index
from lsml_dask.erase.forget import erase, plan_erasure
from lsml_dask.errors import LsmlError
from lsml_dask.storage import schema
from lsml_dask.storage.collect import collect
from lsml_dask.storage.disk import Disk
from lsml_dask.storage.store import Store
from lsml_dask.storage.verify import verify
from tests.support import ROOT, add_photos, at, blobs, index, name_of, picture, snapshot, stored, write_pairs

VICTIM = name_of(7)


def all_arrays(store):
    """Read as anyone could, whether or not a commit names them."""
    paths = (path.parent for path in store.rglob("zarr.json") if b'"array"' in path.read_bytes())
    return {path: zarr.open_array(path, mode="r")[:] for path in paths}


def traces(store, name):
    """Whatever stands beside the id in an array: pictures, descriptors, vectors in every space."""
    arrays, found = all_arrays(store), set()
    for path, names in arrays.items():
        if path.name in ("ids", "names") and name in names.tolist():
            beside = [*path.parent.iterdir(), *path.parent.glob("model/*/outputs")]
            wanted = ("pixels", "descriptors", "embeddings", "features", "vectors", "outputs")
            found |= {arrays[own][names.tolist().index(name)].tobytes() for own in beside if own.name in wanted}
    return found


def assert_erased(store, name, known):
    assert len(known) >= 3
    for path, array in all_arrays(store).items():
        rows = array.tolist() if array.dtype.kind == "T" else [row.tobytes() for row in array]
        rows += [row.astype(np.float32).tobytes() for row in array] if array.dtype == np.float64 else []
        assert not {*rows} & {name, *known}, path


@pytest.fixture
def lived_in(photos, taught):
    """Two views, with refits, deltas, a rollback, and a segment that nothing uses."""
    index(
        photos,
        taught,
        view="deep",
        method="lsml,rca,lsml",
        labels_from_folders=True,
        set={"graph": {"exact_below": 1, "cell_rows": 2}},
    )
    index(photos, taught, features="pixels")
    index(photos, taught, features="ccv")
    collect(Store.open(taught), 2, 24)
    picture(70).save(photos / VICTIM)
    index(add_photos(photos, [30]), taught, all_views=True, no_refit=True)
    return taught


def test_an_item_is_erased_from_every_view_and_generation_and_nothing_else_moves(photos, lived_in, lsml):
    known, before = traces(lived_in, VICTIM), [stored(lived_in, view=view) for view in (None, "deep")]
    untouched = snapshot(lived_in)
    said = lsml("forget", lived_in, VICTIM, "--dry-run")
    assert "generations 1, 2, 3, 4 of the view default" in said.err and snapshot(lived_in) == untouched
    assert lsml("forget", lived_in, photos / VICTIM, "--json").json["dropped"] == {
        "default": [1, 2, 3, 4],
        "deep": [1, 2],
    }
    assert_erased(lived_in, VICTIM, known)
    for view, old in zip((None, "deep"), before, strict=True):
        del old[VICTIM]
        np.testing.assert_equal(stored(lived_in, view=view), old)
        opened = open_index(lived_in, view=view)
        assert {result.id for result in opened.query(picture(7), 50)} == old.keys()
        np.testing.assert_allclose(opened.transform([photos / name for name in old]), list(old.values()), atol=0.05)
    assert "no generation 4" in lsml("rollback", lived_in, 4).refusal and verify(Store.open(lived_in)).ok


@pytest.mark.parametrize("refit", ["always", "never"])
def test_later_runs_leave_it_out_until_that_is_undone(photos, taught, lsml, refit):
    known = traces(taught, VICTIM)
    lsml("forget", taught, VICTIM)
    for options in ({"refit": refit}, {"repair": True}, {"view": "new"}):
        assert index(photos, taught, **options).items == 29
    assert_erased(taught, VICTIM, known)
    assert lsml("forget", taught, VICTIM, "--json").json["dropped"] == {}
    assert lsml("forget", taught, VICTIM, "--undo").status == 0
    outcome = index(photos, taught)
    assert (outcome.added, outcome.decoded) == (1, 1) and open_index(taught).query(picture(7))[0].id == VICTIM


def test_a_row_of_a_shard_that_has_not_changed_stays_out_and_can_come_back(tmp_path, store, lsml):
    np.save(source := tmp_path / "x.npy", blobs(100)[0])
    index(source, store, refit="never")
    lsml("forget", store, 5, 99)
    assert not index(source, store).committed and list(stored(store)) == [str(n) for n in range(99) if n != 5]
    lsml("forget", store, 5, "--undo")
    assert index(source, store).added == 1 and list(stored(store)) == list(map(str, range(99)))


def test_an_item_that_left_the_source_long_ago_is_found(photos, taught, lsml):
    known = traces(taught, VICTIM)
    (photos / VICTIM).unlink()
    index(photos, taught)
    collect(Store.open(taught), 1, 0)
    assert lsml("forget", taught, VICTIM).status == 0
    assert_erased(taught, VICTIM, known)


def test_an_item_that_is_a_landmark_is_erased_and_the_next_night_refits(photos, store, tmp_path, lsml):
    index(photos, store, method="kernel-rca", pairs=write_pairs(tmp_path / "pairs.csv"), refit="auto")
    landmarks, features = (
        Store.open(store).generation()[schema.LANDMARKS.under("model/0")][:],
        stored(store, schema.FEATURES),
    )
    name = next(name for name, row in features.items() if np.abs(landmarks - row).max(axis=1).min() < 1e-6)
    assert "until it is refitted" in lsml("forget", store, name).err
    landmarks = Store.open(store).generation().fitted[schema.LANDMARKS.under("model/0")][:]
    assert np.abs(landmarks - features[name]).max(axis=1).min() > 1e-3 and index(photos, store).refitted


def test_a_format_1_store_forgets_too(tmp_path, lsml):
    old = shutil.copytree(ROOT / "tests/fixtures/format-1-no-refit", tmp_path / "old")
    known = traces(old, "5é.bmp")
    assert lsml("forget", old, "5é.bmp").status == 0
    assert_erased(old, "5é.bmp", known)
    assert len(open_index(old).query(id="9é.bmp", k=50)) == 11 and verify(Store.open(old)).ok


@pytest.mark.parametrize("victim", ["write", "delete"])
def test_an_interruption_at_any_point_leaves_a_whole_store_and_a_second_try_finishes(
    taught, tmp_path, monkeypatch, victim
):
    known, original = traces(taught, VICTIM), getattr(Disk, victim)
    for allowed in range(0, 100, 7 if victim == "write" else 1):
        store, calls = shutil.copytree(taught, tmp_path / f"copy{allowed}"), itertools.count()

        def dying(*arguments, calls=calls, allowed=allowed, **options):
            return original(*arguments, **options) if next(calls) < allowed else sys.exit()

        with monkeypatch.context() as patch, suppress(SystemExit):
            patch.setattr(Disk, victim, dying)
            erase(plan_erasure(Store.open(store), [VICTIM]))
            break
        shutil.rmtree(store / "work", ignore_errors=True)  # or this process would seem to be still at it
        assert verify(Store.open(store)).ok and len(open_index(store)) in (29, 30)
        erase(plan_erasure(Store.open(store), [VICTIM]))
        assert_erased(store, VICTIM, known)
    assert 2 < allowed < 98


def test_refusals(photos, taught, lsml):
    before = snapshot(taught)
    assert "'nope'. Nothing was erased" in lsml("forget", taught, VICTIM, "nope").refusal
    assert "with no item" in lsml("forget", taught, *map(name_of, range(30))).refusal
    assert "is forgotten" in lsml("forget", taught, VICTIM, "--undo").refusal and snapshot(taught) == before
    with pytest.raises(LsmlError, match="Let it end first"):
        index(photos, taught, dim=3, progress=at("learn", lambda: erase(plan_erasure(Store.open(taught), [VICTIM]))))
