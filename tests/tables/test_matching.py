"""Ids as other programs write them find their item, and never another."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lsml_dask.ids import Lookup, keys_of
from lsml_dask.tables.matching import FORGOTTEN, SEVERAL, UNKNOWN, Matcher

IDS = ["a/x.jpg", "a/1.jpg", "b/1.jpg", "b/my y.jpg", "2.jpg"]


def rows(names, ids=IDS, forgotten=()):
    matcher = Matcher(
        Lookup.of(keys_of(ids)), "/mnt/photos", lambda: ids[0], lambda: [(0, ids)], None, keys_of(forgotten)
    )
    return matcher.match(names).rows.tolist()


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["x.jpg", "1.jpg", "2.jpg", "z.jpg"], [0, SEVERAL, 4, UNKNOWN]),
        (["x", "my y", "1"], [0, 3, SEVERAL]),
        (["photos/a/x.jpg", "../photos/b/1.jpg", "a/1.jpg"], [0, 2, 1]),
        (["D:\\scans\\a\\x.jpg", "D:\\scans\\2.jpg", "b/1.jpg"], [0, 4, 2]),
        (["file:///mnt/photos/b/my%20y.jpg", "s3://bucket/photos/a/1.jpg"], [3, 1]),
        (["/data/upload/3/x.jpg", "/data/upload/3/my y.jpg"], [0, 3]),
        # Items that were deleted, or that lie beside the source, have names like those of others.
        (["a/x.jpg", "a/2.jpg"], [0, UNKNOWN]),
        (["a/1.jpg", "c/x.jpg"], [1, UNKNOWN]),
        (["a/1.jpg", "2.jpg", "x.jpg"], [1, 4, UNKNOWN]),
        (["D:/scans/a/x.jpg", "D:/scans/a/2.jpg"], [0, UNKNOWN]),
        (["/srv/photos/a/x.jpg", "/srv/drafts/a/1.jpg"], [0, UNKNOWN]),
        (["train/2.jpg", "val/2.jpg"], [SEVERAL, SEVERAL]),
        (["/mnt/photos/a/2.jpg"], [UNKNOWN]),
    ],
)
def test_a_name_matches_only_the_one_item_that_it_can_mean(names, expected):
    assert rows(names) == expected


def test_a_folder_that_exists_is_not_taken_for_the_source(tmp_path):
    (tmp_path / "photos/excluded").mkdir(parents=True)
    (tmp_path / "drafts").mkdir()
    matcher = Matcher(Lookup.of(keys_of(IDS)), str(tmp_path / "photos"), str)
    names = ["excluded/2.jpg", f"{tmp_path}/drafts/2.jpg", f"{tmp_path}/renamed/2.jpg"]
    assert [matcher.item_of(name) for name in names] == [None, None, 4]


def test_a_relative_path_finds_an_absolute_id():
    ids = ["/srv/p/a/1.jpg", "/srv/p/b/1.jpg"]
    assert rows(["b/1.jpg", "p/a/1.jpg"], ids) == rows(["D:/p/b/1.jpg", "D:/p/a/1.jpg"], ids) == [1, 0]


@pytest.mark.parametrize("spell", ["{}", "./{}", "photos/{}", "D:/scans/{}", "/mnt/photos/{}"])
def test_a_forgotten_item_is_known_in_every_spelling_even_if_its_file_is_gone(spell):
    names = list(map(spell.format, ["a/x.jpg", "c/gone.jpg", "a/1.jpg"]))
    assert rows(names, forgotten=["a/x.jpg", "c/gone.jpg"]) == [FORGOTTEN, FORGOTTEN, 1]


PATHS = st.lists(st.sampled_from("ab"), max_size=2).flatmap(
    lambda folders: st.sampled_from(["/".join([*folders, f"{n}.jpg"]) for n in range(3)])
)


@given(st.lists(PATHS, min_size=1, unique=True), st.sampled_from(["", "/mnt/photos/", "photos/", "C:\\photos\\"]))
def test_whole_paths_match_their_items_wherever_the_source_lay(ids, place):
    assert rows([place + name for name in ids], ids) == list(range(len(ids)))
