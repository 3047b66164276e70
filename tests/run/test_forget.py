"""`lsml forget` leaves nothing of an item in any byte of the store, and keeps it out."""

import errno
import itertools
import os
import shutil
import sys
from contextlib import ExitStack, suppress

import numpy as np
import pytest
import zarr

from lsml_dask import open_index
from lsml_dask.erase import forget
from lsml_dask.erase.forget import erase, plan_erasure
from lsml_dask.errors import CommitConflict, LsmlError
from lsml_dask.ids import keys_of
from lsml_dask.index.gathered import of_segments
from lsml_dask.index.publishing import Publication
from lsml_dask.run import context
from lsml_dask.storage import schema
from lsml_dask.storage.clicks import Judgement, Label, save_batch
from lsml_dask.storage.collect import collect
from lsml_dask.storage.disk import Disk
from lsml_dask.storage.runs import announced
from lsml_dask.storage.store import Store
from lsml_dask.storage.verify import verify
from tests.support import (
    add_photos,
    at,
    blobs,
    frozen_store,
    holders,
    index,
    matrix,
    name_of,
    picture,
    snapshot,
    stored,
    write_pairs,
)

VICTIM = name_of(7)


def traces(store, name):
    """Whatever stands beside the id in an array: pictures, descriptors, vectors in every space."""
    found = []
    for path in (*store.rglob("ids"), *store.rglob("names")):
        if name in (names := zarr.open_array(path, mode="r")[:].tolist()):
            wanted = ("pixels", "descriptors", "embeddings", "features", "vectors", "outputs")
            beside = [
                array
                for array in (*path.parent.iterdir(), *path.parent.glob("model/*/outputs"))
                if array.name in wanted
            ]
            found += [zarr.open_array(array, mode="r")[names.index(name)] for array in beside]
    return found


def small_picture(store, name):
    generation = Store.open(store).generation()
    return of_segments(generation, schema.PIXELS)[generation.rows_of(keys_of([name]))][0]


def assert_erased(store, name, known):
    assert len(known) >= 3 and not holders(store, name, *known)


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
    known = traces(lived_in, VICTIM)
    before = [stored(lived_in, view=view) for view in (None, "deep")]
    first = stored(lived_in, generation=1)
    untouched = snapshot(lived_in)
    said = lsml("forget", lived_in, VICTIM, "--dry-run")
    assert "generations 1, 2, 3, 4 of the view default" in said.err and snapshot(lived_in) == untouched
    assert lsml("forget", lived_in, photos / VICTIM, "--json").json["rewritten"] == {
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
    assert lsml("rollback", lived_in, 1, "--json").json["left"] == 1 and verify(Store.open(lived_in)).ok
    np.testing.assert_equal(stored(lived_in), {name: row for name, row in first.items() if name != VICTIM})


@pytest.mark.parametrize("refit", ["always", "never"])
def test_later_runs_leave_it_out_until_that_is_undone(photos, taught, lsml, refit):
    known = traces(taught, VICTIM)
    lsml("forget", taught, VICTIM)
    for options in ({"refit": refit}, {"repair": True}, {"view": "new"}):
        assert index(photos, taught, **options).items == 29
    assert_erased(taught, VICTIM, known)
    assert lsml("forget", taught, VICTIM, "--json").json["dropped"] == {}
    assert lsml("forget", taught, VICTIM, "--undo").status == 0
    outcome = index(photos, taught, refit="auto")
    assert (outcome.added, outcome.decoded) == (1, 1) and open_index(taught).query(picture(7))[0].id == VICTIM


def test_a_row_of_a_shard_that_has_not_changed_stays_out_and_can_come_back(tmp_path, store, lsml):
    np.save(source := tmp_path / "x.npy", blobs(100)[0])
    index(source, store, refit="never")
    lsml("forget", store, 5, 99)
    assert index(source, store).skipped == 2 and not index(source, store).committed
    assert list(stored(store)) == [str(n) for n in range(99) if n != 5]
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
    landmarks = Store.open(store).generation()[schema.LANDMARKS.under("model/0")][:]
    features = stored(store, schema.FEATURES)
    name = next(name for name, row in features.items() if np.abs(landmarks - row).max(axis=1).min() < 1e-6)
    assert "until it is refitted" in lsml("forget", store, name).err
    landmarks = Store.open(store).generation().fitted[schema.LANDMARKS.under("model/0")][:]
    assert np.abs(landmarks - features[name]).max(axis=1).min() > 1e-3 and index(photos, store).refitted


def test_a_format_1_store_forgets_too(tmp_path, lsml):
    old = frozen_store("format-1-no-refit", tmp_path)
    known = traces(old, "5é.bmp")
    assert lsml("forget", old, "5é.bmp").status == 0
    assert_erased(old, "5é.bmp", known)
    assert len(open_index(old).query(id="9é.bmp", k=50)) == 11 and verify(Store.open(old)).ok


@pytest.mark.parametrize("victim", ["write", "delete"])
def test_an_interruption_at_any_point_leaves_a_whole_store_and_a_second_try_finishes(
    taught, tmp_path, monkeypatch, victim
):
    known = traces(taught, VICTIM)
    original = getattr(Disk, victim)
    for allowed in range(0, 400, 29 if victim == "write" else 2):
        store = shutil.copytree(taught, tmp_path / f"copy{allowed}")
        calls = itertools.count()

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
    assert 2 < allowed < 370


def test_refusals(photos, taught, lsml):
    before = snapshot(taught)
    assert "'nope'. Nothing was erased" in lsml("forget", taught, VICTIM, "nope").refusal
    assert "with no item" in lsml("forget", taught, *map(name_of, range(30))).refusal
    assert "is forgotten" in lsml("forget", taught, VICTIM, "--undo").refusal and snapshot(taught) == before
    with pytest.raises(LsmlError, match="Let it end first"):
        index(photos, taught, dim=3, progress=at("learn", lambda: erase(plan_erasure(Store.open(taught), [VICTIM]))))


def test_undoing_gives_what_a_store_that_never_forgot_has(photos, taught, lsml):
    before = stored(taught)
    lsml("forget", taught, VICTIM)
    lsml("forget", taught, VICTIM, "--undo")
    assert index(photos, taught).refitted
    np.testing.assert_equal(stored(taught), before)


def test_two_erasures_after_a_new_base_without_a_refit(photos, taught, lsml):
    index(add_photos(photos, range(30, 42)), taught, refit="never")
    assert Store.open(taught).generation().manifest.base is None
    for name in (VICTIM, name_of(35)):
        known = traces(taught, name)
        assert lsml("forget", taught, name).status == 0
        assert_erased(taught, name, known)
    assert len(open_index(taught).query(picture(1), 50)) == 40 and verify(Store.open(taught)).ok


@pytest.mark.parametrize("by", [VICTIM, "b/second.png"])
def test_it_is_erased_under_every_name_and_stays_out_under_a_new_one(photos, taught, lsml, by):
    save_batch(Store.open(taught), [Judgement(VICTIM, name_of(1), True), Judgement(name_of(2), name_of(1), False)])
    (photos / VICTIM).rename(photos / "b/second.png")
    index(photos, taught)
    known = traces(taught, VICTIM)
    assert lsml("forget", taught, by).status == 0

    (photos / "b/second.png").rename(photos / "third.png")
    assert index(photos, taught).items == 29 and not index(photos, taught).committed
    assert not holders(taught, VICTIM, "second.png", "third.png", *known)
    (skip,) = lsml("skipped", taught, "--json").json
    assert skip["id"] == "third.png" and "forgotten" in skip["reason"]
    assert name_of(1) not in dict(open_index(taught).query(id=name_of(2), k=50))

    lsml("forget", taught, VICTIM, "--undo")
    assert index(photos, taught).added == 1


def test_what_a_losing_run_left_under_a_new_name_does_not_bring_it_back(photos, taught, tmp_path, lsml):
    known = traces(taught, VICTIM)
    loser = shutil.copytree(taught, tmp_path / "loser")
    lsml("forget", taught, VICTIM)
    (photos / VICTIM).rename(photos / "moved.png")
    before = set(loser.glob("segments/*"))
    index(photos, loser)
    (written,) = set(loser.glob("segments/*")) - before
    shutil.copytree(written, taught / "segments" / written.name)

    index(photos, taught)
    assert len(open_index(taught)) == 29 and "moved.png" not in stored(taught)
    lsml("forget", taught, VICTIM)
    assert not holders(taught, "moved.png", *known)


def test_a_run_that_it_overtakes_before_that_run_shows_itself_writes_nothing(photos, taught, monkeypatch):
    index(add_photos(photos, [30]), taught, view="other")
    known = traces(taught, name_of(30))

    def overtaken(store):
        erase(plan_erasure(store, [name_of(30)]))
        return announced(store)

    monkeypatch.setattr(context, "announced", overtaken)
    with pytest.raises(CommitConflict, match="forget"):
        index(photos, taught)
    assert_erased(taught, name_of(30), known)


def test_a_run_that_ends_during_its_last_search_is_not_overlooked(taught, monkeypatch):
    """The search may have passed the place where that run then writes."""
    store = Store.open(taught)
    running = ExitStack()

    def as_a_run_begins(store):
        running.enter_context(announced(store))
        return announced(store)

    def as_it_ends(*arguments):
        with running:
            return plan_erasure(*arguments)

    monkeypatch.setattr(forget, "announced", as_a_run_begins)
    monkeypatch.setattr(forget, "plan_erasure", as_it_ends)
    with running, pytest.raises(LsmlError, match="Let it end first"):
        erase(plan_erasure(store, [VICTIM]))


def test_losing_its_commit_takes_no_segment_from_the_run_that_won(photos, taught, monkeypatch):
    """That run may have adopted the clean copy of a segment. Here the original is too damaged to serve it."""
    store = Store.open(taught)
    (original,) = store.folders("segments")

    def after_a_run(publication, *arguments, **state):
        monkeypatch.undo()
        manifest = (taught / original / "manifest.json").rename(taught / "aside")
        assert index(photos, taught, view="other").decoded == 1
        manifest.rename(taught / original / "manifest.json")
        return publication.commit(*arguments, **state)

    monkeypatch.setattr(Publication, "commit", after_a_run)
    with pytest.raises(CommitConflict):
        erase(plan_erasure(store, [VICTIM]))
    assert verify(store).ok


def test_an_erasure_whose_files_another_deletes_is_told_to_run_again(taught, monkeypatch):
    store = Store.open(taught)

    def after_another(*arguments):
        monkeypatch.undo()
        monkeypatch.setattr(forget, "live_runs", lambda _: {})  # as when both looked at the same moment
        erase(plan_erasure(store, [name_of(8)]))
        return Disk.copy(*arguments)

    monkeypatch.setattr(Disk, "copy", after_another)
    with pytest.raises(CommitConflict, match="Run it again"):
        erase(plan_erasure(store, [VICTIM]))
    assert verify(store).ok and len(open_index(taught)) == 29


def test_no_run_adopts_a_segment_that_an_earlier_gc_is_still_deleting(photos, taught, monkeypatch):
    store = Store.open(taught)
    index(add_photos(photos, [30]), taught, view="other")
    Store.open(taught, "other").drop_view()
    with monkeypatch.context() as patch:
        patch.setattr(Disk, "delete", lambda *_: None)
        collect(store, 2, 0)
    condemned = store.head().condemned
    assert any(path.startswith("segments") for path in condemned)

    erase(plan_erasure(store, [VICTIM]))
    index(photos, taught)
    for path in condemned:
        store.files.delete(path)
    assert verify(store).ok


def test_a_picture_that_took_over_its_old_name_stays(photos, taught, lsml):
    (photos / VICTIM).rename(photos / "moved.png")
    picture(70).save(photos / VICTIM)
    index(photos, taught, no_refit=True)
    secret = small_picture(taught, "moved.png")
    lsml("forget", taught, "moved.png")
    assert not holders(taught, "moved.png", secret) and VICTIM not in stored(taught, generation=1)
    assert index(photos, taught).items == 30 and open_index(taught).query(picture(70))[0].id == VICTIM


def test_items_with_the_same_content_stay_until_the_last_is_forgotten(photos, store, lsml):
    for name in ("none-1.png", "none-2.png"):
        picture(99).save(photos / name)
    index(photos, store)
    placeholder = small_picture(store, "none-2.png")
    ran = lsml("forget", store, "none-1.png")
    assert "stays in the store as 1 other item, such as 'none-2.png'" in ran.err
    picture(99).save(photos / "none-3.png")
    assert index(photos, store).items == 32 and not holders(store, "none-1.png")
    lsml("forget", store, "none-2.png", "none-3.png")
    picture(99).save(photos / "none-4.png")
    assert index(photos, store).items == 30 and not holders(store, "none-", placeholder)


@pytest.mark.parametrize("deleted", [7, 2])
def test_with_row_numbers_for_ids_only_that_vector_stays_out(tmp_path, store, lsml, deleted):
    points = blobs(60)[0].astype(np.float32)
    np.save(source := tmp_path / "x.npy", points)
    index(source, store, method="none", dim=0)
    lsml("forget", store, 7)
    np.save(source, np.delete(points, deleted, axis=0))
    index(source, store)
    np.testing.assert_array_equal(matrix(store), np.delete(points, sorted({7, deleted}), axis=0))
    assert [skip["id"] for skip in lsml("skipped", store, "--json").json] == ["6"] * (deleted == 2)
    assert not holders(store, points[7])


def test_no_warning_click_table_or_list_of_skipped_files_names_it(store, lsml):
    points, classes = blobs(200)
    points[7, 2] = 999
    ids = ["item-x" if row == 7 else f"p{row}" for row in range(200)]
    tables = {
        "metadata": {
            "id": ids,
            "owner": ["PRIVATE" if name == "item-x" else "us" for name in ids],
            "part_of": ["item-x"] * 200,
        },
        "labels": {
            name: "DIAGNOSIS" if name == "item-x" else f"c{kind}" for name, kind in zip(ids, classes, strict=True)
        },
        "pairs": [("p1", "item-x"), ("p1", "p4")],
    }
    index(points, store, ids=ids, method="rca", **tables)
    save_batch(Store.open(store), [Label("item-x", "SECRET"), Judgement("p2", "item-x", False), Label("p3", "kept")])
    secrets = "item-x", "PRIVATE", "DIAGNOSIS", "SECRET"
    assert all(holders(store, secret) for secret in secrets)
    assert lsml("forget", store, "item-x").status == 0 and not holders(store, *secrets)
    index(points, store, ids=ids, **tables)
    assert not holders(store, *secrets) and holders(store, '"kept"') and verify(Store.open(store)).ok


def test_a_file_that_was_only_ever_skipped_or_excluded_can_be_forgotten(photos, store, lsml):
    (photos / "broken-secret.jpg").touch()
    index(photos, store)
    index(photos, store, exclude=VICTIM)
    lsml("forget", store, "broken-secret.jpg", VICTIM)
    assert index(photos, store, exclude=VICTIM).items == 29 and not holders(store, "broken-secret", VICTIM)


def test_a_folder_that_cannot_be_deleted_is_a_failure_that_names_it(taught, lsml, monkeypatch):
    (segment,) = Store.open(taught).folders("segments")
    unlink = os.unlink

    def refusing(name, *, dir_fd=None):  # as for an account that does not own the folder; root may delete anything
        if dir_fd is not None and segment in os.readlink(f"/proc/self/fd/{dir_fd}"):
            raise PermissionError(errno.EACCES, "Permission denied")
        unlink(name, dir_fd=dir_fd)

    with monkeypatch.context() as patch:
        patch.setattr(os, "unlink", refusing)
        for _ in range(2):
            ran = lsml("forget", taught, VICTIM)
            assert ran.status == 1 and segment in ran.err and "Erased" not in ran.out
    assert lsml("forget", taught, VICTIM).status == 0 and not holders(taught, VICTIM)
