"""An item is known by its content: it is not described again, it does not move, and its feedback follows it."""

import os
import shutil
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lsml_dask import open_index
from lsml_dask.errors import InputError
from lsml_dask.storage import schema
from lsml_dask.storage.aliases import Aliases
from lsml_dask.storage.clicks import Judgement, save_batch
from lsml_dask.storage.store import Store
from tests.support import add_photos, blobs, encoded, index, matrix, name_of, picture, stored


def results(store, name):
    return [found.id for found in open_index(store).query(id=name, k=50)]


def counts(outcome):
    return {
        name: getattr(outcome, name)
        for name in ("added", "changed", "renamed", "removed", "decoded")
        if getattr(outcome, name)
    }


@pytest.mark.parametrize("refit", ["auto", "always"])
def test_a_renamed_archive_is_not_decoded_or_moved_and_keeps_its_files_and_clicks(
    photos, taught, tmp_path, lsml, refit
):
    save_batch(Store.open(taught), [Judgement(name_of(0), name_of(1), False)])
    (tmp_path / "years.csv").write_text("id,year\n" + "".join(f"{name_of(n)},{1900 + n}\n" for n in range(30)))
    index(photos, taught, metadata=tmp_path / "years.csv", refit=refit)
    before = stored(taught)
    learned = lsml("info", taught, "--json").json["taught"]
    for old, new in zip("abc", "zyx", strict=True):
        (photos / old).rename(photos / new)
    outcome = index(photos.rename(tmp_path / "elsewhere"), taught)
    assert counts(outcome) == {"renamed": 30} and not outcome.refitted and outcome.churn == 0
    new_name = {name: name.translate(str.maketrans("abc", "zyx")) for name in before}
    np.testing.assert_equal(stored(taught), {new_name[name]: row for name, row in before.items()})
    assert "y/001.png" not in results(taught, "z/000.png") and results(taught, name_of(0)) == results(
        taught, "z/000.png"
    )
    assert [found.id for found in open_index(taught).query(id="z/000.png", where="year=1929")] == ["x/029.png"]
    assert not index(tmp_path / "elsewhere", taught).committed
    assert (
        index(tmp_path / "elsewhere", taught, seed=1).refitted
        and lsml("info", taught, "--json").json["taught"] == learned
    )


def test_a_touched_or_retagged_file_stays_as_it_is(photos, taught):
    before = stored(taught)
    for path in photos.rglob("*.png"):
        os.utime(path, (1, 1))
    (photos / name_of(4)).write_bytes(encoded(picture(4), compress_level=0))
    outcome = index(photos, taught)
    assert counts(outcome) == {"decoded": 1} and not outcome.refitted
    np.testing.assert_equal(stored(taught), before)
    assert not index(photos, taught).committed


def test_clicks_follow_two_pictures_that_swap_their_names(photos, taught):
    a, b, other = map(name_of, (20, 21, 22))
    save_batch(Store.open(taught), [Judgement(other, a, False)])
    for old, new in ((a, "held"), (b, a), ("held", b)):
        (photos / old).rename(photos / new)
    assert counts(index(photos, taught, no_refit=True)) == {"renamed": 2}
    assert a in results(taught, other) and b not in results(taught, other)
    save_batch(Store.open(taught), [Judgement(other, b, None)])
    index(photos, taught, no_refit=True)
    assert b in results(taught, other)


def test_a_click_under_a_passing_name_outlasts_a_rollback(photos, taught, lsml):
    (photos / "a").rename(photos / "second")
    index(photos, taught, keep=7)
    save_batch(Store.open(taught), [Judgement(name_of(1), "second/000.png", False)])
    (photos / "second").rename(photos / "third")
    index(photos, taught, no_refit=True)
    lsml("rollback", taught, 1)
    assert name_of(0) in results(taught, name_of(1))
    index(photos, taught, no_refit=True)
    found = results(taught, name_of(1))
    assert "third/003.png" in found and "third/000.png" not in found


def test_a_rollback_past_a_swap_of_names_leaves_each_click_on_its_picture(photos, taught, lsml):
    a, b, other = map(name_of, (20, 21, 22))
    for old, new in ((a, "held"), (b, a), ("held", b)):
        (photos / old).rename(photos / new)
    index(photos, taught)
    save_batch(Store.open(taught), [Judgement(other, a, False)])
    lsml("rollback", taught, 1)
    index(photos, taught, no_refit=True)
    assert b in results(taught, other) and a not in results(taught, other)


def test_a_rollback_brings_back_a_renamed_and_deleted_picture_with_its_clicks(photos, taught, lsml):
    (photos / name_of(0)).rename(photos / "new.png")
    index(photos, taught, keep=7)
    save_batch(Store.open(taught), [Judgement(name_of(1), "new.png", False)])
    (photos / "new.png").unlink()
    index(photos, taught, no_refit=True)
    lsml("rollback", taught, 1)
    picture(0).save(photos / name_of(0))
    index(photos, taught, no_refit=True)
    assert name_of(0) in stored(taught) and name_of(0) not in results(taught, name_of(1))


def test_marks_pass_between_placeholders_only_where_the_file_name_stays(photos, store):
    for name in ("a/none-1.png", "a/none-2.png", "b/none-3.png"):
        picture(99).save(photos / name)
    index(photos, store)
    save_batch(Store.open(store), [Judgement(name_of(2), name, False) for name in ("a/none-1.png", "b/none-3.png")])
    (photos / "a").rename(photos / "moved")
    (photos / "b/none-3.png").rename(photos / "b/none-4.png")
    assert counts(index(photos, store, no_refit=True)) == {"renamed": 12, "added": 1, "removed": 1}
    assert sorted(name for name in results(store, name_of(2)) if "none" in name) == ["b/none-4.png", "moved/none-2.png"]


def test_a_folder_that_is_away_for_a_night_is_named_and_returns_to_its_place(photos, taught, tmp_path):
    before = stored(taught)
    (photos / "b").rename(tmp_path / "away")
    (photos / "b").mkdir()
    outcome = index(photos, taught, keep=7)
    assert outcome.removed == 10 and not outcome.refitted and f"{photos / 'b'} is empty" in outcome.notes[0]
    (tmp_path / "away").rename(photos / "b")
    outcome = index(photos, taught)
    assert counts(outcome) == {"added": 10} and not outcome.refitted
    np.testing.assert_equal(stored(taught), before)
    assert Store.open(taught).generation().manifest.drift == 0


def test_another_archive_in_its_place_is_refused(taught, tmp_path):
    with pytest.raises(InputError, match="30 of the 30 indexed items are gone"):
        index(add_photos(tmp_path / "other", range(100, 130)), taught)


def test_a_picture_moved_to_another_labelled_folder_is_learned(photos, store):
    index(photos, store, labels_from_folders=True, method="rca")
    (photos / "a").rename(photos / "d")
    assert not index(photos, store).refitted
    (photos / name_of(1)).rename(photos / "d/001.png")
    assert index(photos, store).refitted


def test_clicks_follow_the_rows_of_an_array_when_one_is_deleted(tmp_path, store):
    points = blobs(40)[0]
    np.save(source := tmp_path / "x.npy", points)
    index(source, store, method="none")
    save_batch(Store.open(store), [Judgement("10", "20", False)])
    for deleted in (1, 2):
        np.save(source, points[deleted:])
        assert counts(index(source, store, no_refit=True)) == {"renamed": 40 - deleted, "removed": 1}
        assert str(20 - deleted) not in results(store, str(10 - deleted)) and "20" in results(store, "10")


def test_adding_a_facet_computes_only_that_and_a_view_of_fewer_decodes_nothing(photos, store, tmp_path, monkeypatch):
    options = {"method": "none", "dim": 0}
    index(photos, store, features="ccv", **options)
    index(photos, fresh := tmp_path / "fresh", features="pixels+ccv", **options)
    index(photos, alone := tmp_path / "alone", features="pixels", **options)
    monkeypatch.setattr("lsml_dask.features.ccv.Ccv.describe", None)
    assert index(photos, store, features="pixels+ccv").decoded == 30
    np.testing.assert_array_equal(matrix(store, schema.FEATURES), matrix(fresh, schema.FEATURES))
    assert index(photos, store, view="shape", features="pixels", **options).decoded == 0
    np.testing.assert_equal(stored(store, view="shape"), stored(alone))


def test_a_damaged_segment_of_the_stock_is_decoded_around(photos, taught):
    (photos / "a").rename(photos / "d")
    (segment,) = (taught / "segments").iterdir()
    shutil.rmtree(segment / "pixels")
    assert index(photos, taught, repair=True).decoded == 30


@given(st.lists(st.permutations(range(6)), max_size=4))
def test_aliases_lead_to_the_item_that_had_a_key_at_any_time(shuffles):
    keys_at = [np.arange(6, dtype=np.uint64), *(np.array(shuffle, np.uint64) for shuffle in shuffles)]
    aliases = Aliases()
    for night, (before, after) in enumerate(pairwise(keys_at), 1):
        aliases = aliases.renamed(before[before != after], after[before != after], night)
    for night, keys in enumerate(keys_at):
        assert aliases.follow(keys, night + 0.5).tolist() == keys_at[-1].tolist()


@pytest.mark.parametrize("refit", ["auto", "always"])
def test_marks_follow_a_folder_that_is_away_for_some_nights_and_returns_under_another_name(
    photos, taught, tmp_path, refit
):
    save_batch(Store.open(taught), [Judgement(name_of(0), name_of(1), False)])
    index(photos, taught, refit=refit)
    before = stored(taught)
    learned = Store.open(taught).generation().manifest.taught
    (photos / "b").rename(tmp_path / "in transit")
    index(photos, taught)
    index(add_photos(photos, [30]), taught, no_refit=True)
    (tmp_path / "in transit").rename(photos / "y")
    outcome = index(photos, taught)
    assert counts(outcome) == {"added": 10} and outcome.refitted == (refit == "always")
    assert "y/001.png" not in results(taught, name_of(0))
    assert "y/004.png" in results(taught, name_of(0))
    if refit == "auto":
        np.testing.assert_allclose(stored(taught)["y/001.png"], before[name_of(1)], atol=1e-4)
    index(photos, taught, seed=1)
    assert Store.open(taught).generation().manifest.taught == learned
