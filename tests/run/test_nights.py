"""What a site relies on, night after night: marks are published, exclusions hold, and a shrunken input is refused."""

import csv

import numpy as np
import pytest

from lsml_dask import open_index
from lsml_dask.index import deltas
from lsml_dask.storage.clicks import Judgement, save_batch
from lsml_dask.storage.store import Store
from lsml_dask.storage.verify import verify
from tests.support import (
    add_photos,
    blobs,
    index,
    matrix,
    name_of,
    nearest,
    overlap,
    picture,
    snapshot,
    stored,
    write_pairs,
)


def add_private(photos):
    (photos / "private").mkdir()
    for number in range(80, 84):
        picture(number).save(photos / f"private/{number}.png")
    return photos


def private(store, view=None):
    return [name for name in stored(store, view=view) if name.startswith("private/")]


def test_a_mark_is_published_without_a_refit(photos, taught, tmp_path, lsml):
    before = stored(taught)
    first = open_index(taught).query(id=name_of(20))[0].id
    save_batch(Store.open(taught), [Judgement(name_of(20), first, False)])
    outcome = index(photos, taught, no_refit=True)
    assert outcome.committed and not outcome.refitted and not index(photos, taught, no_refit=True).committed
    np.testing.assert_equal(stored(taught), before)
    lsml("neighbors", taught, tmp_path / "lists.csv")
    with open(tmp_path / "lists.csv") as file:
        exported = [row["neighbor_id"] for row in csv.DictReader(file) if row["id"] == name_of(20)]
    assert first not in exported and exported == [found.id for found in open_index(taught).query(id=name_of(20))]


@pytest.mark.parametrize("refit", ["auto", "never"])
def test_a_mark_on_an_item_that_was_away_at_the_refit_counts_on_its_return(photos, taught, tmp_path, lsml, refit):
    away = open_index(taught).query(id=name_of(20))[0].id
    save_batch(Store.open(taught), [Judgement(name_of(20), away, False), Judgement(name_of(21), name_of(24), True)])
    (photos / away).rename(tmp_path / "away")
    assert index(photos, taught).refitted
    (tmp_path / "away").rename(photos / away)
    assert index(photos, taught, refit=refit).refitted == (refit == "auto")
    assert away not in dict(open_index(taught).query(id=name_of(20), k=50))
    assert bool(lsml("info", taught, "--json").json["unlearned"]) == (refit == "never")


def test_churn_is_the_share_of_top_ten_slots_that_changed(photos, taught, tmp_path):
    before = matrix(taught)
    outcome = index(photos, taught, pairs=write_pairs(tmp_path / "pairs.csv", 20, 5), dim=4)
    assert outcome.churn == pytest.approx(1 - overlap(nearest(before, 10), nearest(matrix(taught), 10)), abs=1e-3)
    assert outcome.churn > 0 and "results" in outcome.verdict and index(photos, taught).churn == 0


def test_many_items_are_placed_in_batches_as_they_are_at_once(tmp_path, store, monkeypatch):
    points = blobs(400)[0]
    for location, batch in ((store, 1 << 18), (tmp_path / "batched", 25)):
        monkeypatch.setattr(deltas, "MAX_DELTA_ROWS", batch)
        index(points[:340], location, method="lsml", pairs=[(0, 3), (1, 4)])
        assert index(points[np.r_[:338, 340:400]], location, ids=np.r_[:338, 340:400], no_refit=True).added == 60
        assert len(Store.open(location).folders("generations")) == 2 and verify(Store.open(location)).ok
    np.testing.assert_equal(stored(tmp_path / "batched"), stored(store))
    assert open_index(tmp_path / "batched").query(id="399") == open_index(store).query(id="399")


def test_exclusions_add_up_and_hold_in_every_view_until_they_are_unset(photos, store):
    for view in ("default", "other"):
        index(add_private(photos) if view == "default" else photos, store, view=view, method="none")
    index(photos, store, exclude="private")
    assert not private(store) and not private(store, "other")
    index(photos, store, exclude=name_of(1), all_views=True)
    index(photos, store, view="third")
    assert all(len(stored(store, view=view)) == 29 for view in ("default", "other", "third"))
    index(photos, store, view="other", unset="exclude", all_views=True)
    assert all(len(stored(store, view=view)) == 34 for view in ("default", "other", "third"))


def test_a_rollback_past_an_exclusion_brings_nothing_excluded_back(photos, store, lsml):
    index(add_private(photos), store, method="none")
    index(photos, store, exclude="private", method="rca", labels_from_folders=True)
    assert "without what is now excluded" in lsml("rollback", store, 1).out
    lsml("gc", store, "--keep", 1, "--grace-hours", 0)
    assert not private(store) and index(photos, store).method == "none" and not private(store)


@pytest.mark.parametrize("flag", ["labels", "pairs", "metadata"])
@pytest.mark.parametrize("rows", [0, 10])
def test_a_file_that_has_shrunk_is_refused(photos, store, tmp_path, lsml, flag, rows):
    header = {"labels": "id,label", "pairs": "a,b", "metadata": "id,status"}[flag]
    lines = [header, *(f"{name_of(n)},{name_of(n + 3) if flag == 'pairs' else n % 3}" for n in range(20))]
    (path := tmp_path / "table.csv").write_text("\n".join(lines))
    index(photos, store, method="rca", **{flag: path})
    index(add_photos(photos, [30]), store)
    path.write_text("\n".join(lines[: rows + 1]))
    before = snapshot(store)
    assert "and had 20 in the last run" in lsml("index", photos, "--store", store).refusal and snapshot(store) == before
    assert index(photos, store, allow_removal=True).committed and not index(photos, store).committed


def test_all_views_hold_the_same_items_whatever_the_source_is(photos, store, tmp_path):
    points = blobs(40)[0]
    for view in ("default", "other"):
        index(points[:30], store, view=view, method="none")
        index(photos, tmp_path / "pictures", view=view, method="none")
    index(points, store, view="other")
    index(store, store, all_views=True)
    assert len(stored(store)) == len(stored(store, view="other")) == 40

    index(moved := add_photos(photos.rename(tmp_path / "moved"), [30]), tmp_path / "pictures")
    index(moved, tmp_path / "pictures", all_views=True)
    assert len(stored(tmp_path / "pictures", view="other")) == 31


def test_a_rollback_says_how_many_items_return_and_leave(photos, taught, lsml):
    (photos / name_of(29)).unlink()
    index(add_photos(photos, [30, 31]), taught)
    assert "return to the index: 1. Items that leave it: 2." in lsml("rollback", taught, 1).out


def test_rolling_back_the_learning_keeps_todays_items_and_metadata(photos, taught, tmp_path, lsml):
    first = stored(taught)
    expected = open_index(taught).transform(picture(30))[0]
    (photos / name_of(29)).unlink()
    (photos / name_of(28)).rename(photos / "renamed.png")
    (tmp_path / "years.csv").write_text(f"id,year\n{name_of(30)},1900\n")
    save_batch(Store.open(taught), [Judgement(name_of(20), name_of(23), False)])
    index(add_photos(photos, [30]), taught, metadata=tmp_path / "years.csv", method="rca")

    assert lsml("rollback", taught, 1, "--learning-only", "--json").json.items() >= {"generation": 3, "left": 0}.items()
    first["renamed.png"] = first.pop(name_of(28))
    del first[name_of(29)]
    now = stored(taught)
    np.testing.assert_allclose(now.pop(name_of(30)), expected, atol=1e-6)
    np.testing.assert_equal(now, first)
    opened = open_index(taught)
    assert [found.id for found in opened.query(id=name_of(0), where="year=1900")] == [name_of(30)]
    assert name_of(23) in dict(opened.query(id=name_of(20), k=50)) and verify(Store.open(taught)).ok
    assert index(photos, taught, no_refit=True).method == "lsml"

    index(photos, taught, features="pixels")
    assert "other features" in lsml("rollback", taught, 1, "--learning-only").refusal
