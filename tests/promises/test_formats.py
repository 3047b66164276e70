"""A store of each format is kept as a fixture. It must open in every later release, so never make it again."""

import json
import os
import zlib

import numpy as np
import pandas as pd
import pytest
import zarr

from lsml_dask import open_index
from lsml_dask.storage.clicks import Judgement, save_batch
from lsml_dask.storage.store import Store
from tests.support import FIXTURES, frozen_store, index, matrix, picture, stored


def fixture_photos(folder, numbers):
    """The fixture's source, with the same sizes and times wherever it is made."""
    folder.mkdir(parents=True, exist_ok=True)
    for number in numbers:
        picture(number, (12, 8)).save(path := folder / f"{number}é.bmp")
        os.utime(path, (10**9, 10**9))
    return folder


@pytest.fixture
def old(tmp_path):
    return frozen_store("format-1", tmp_path)


def test_format_1_opens_whole_and_answers_as_it_did(old, lsml):
    assert lsml("verify", old, "--json").json == {"ok": True, "generations": [1, 2], "problems": []}
    assert [entry["action"] for entry in lsml("history", old, "--json").json] == [
        "index",
        "index",
        "rollback",
        "rollback",
    ]
    assert lsml("skipped", old, "--json").json == [{"id": "empty.jpg", "reason": "empty file"}]
    for generation, answers in json.loads((FIXTURES / "format-1.json").read_text()).items():
        opened = open_index(old, int(generation))
        for found, expected in zip(
            (opened.query(id="3é.bmp", k=5), opened.query(picture(99, (12, 8)), 5)), answers, strict=True
        ):
            assert found == [(name, pytest.approx(distance, rel=1e-3)) for name, distance in expected]
    np.testing.assert_array_equal(
        zarr.open(old / Store.open(old).generation().path, mode="r")["embeddings"][:], matrix(old)
    )


def test_format_1_goes_on_with_its_segments_settings_and_clicks(old, tmp_path, lsml):
    outcome = index(fixture_photos(tmp_path / "photos", range(15)), old, refit="always")
    assert (outcome.generation, outcome.added, outcome.decoded, outcome.method) == (3, 1, 1, "lsml,kernel-rca")
    assert lsml("info", old, "--json").json["taught"].items() >= {"labels": 0, "similar": 3, "dissimilar": 1}.items()


def test_a_newer_format_is_refused_by_name(old, photos, lsml):
    (old / "zarr.json").write_text((old / "zarr.json").read_text().replace('"lsml_format": 1', '"lsml_format": 4'))
    for command in (["info", old], ["gc", old], ["index", photos, "--store", old]):
        assert "has format 4" in lsml(*command).refusal


def fixture_shards(folder, numbers):
    folder.mkdir(parents=True, exist_ok=True)
    for number in numbers:
        rows = (np.arange(40 * number, 40 * number + 40)[:, None] * [37, 91, 53, 17, 71] + [0, 1, 2, 3, 4]) % 211
        np.save(folder / f"{number}.npy", (rows / 16).astype(np.float16))
    return folder / "*.npy"


# Of each fixture: an indexed item on which no feedback was given, and an item that is not indexed.
QUERIES = {
    "format-1-shards": ("1.npy:30", np.array([3.0, 9, 1, 4, 7])),
    "format-1-no-refit": ("9é.bmp", picture(99, (12, 8))),
    "format-2": ("9é.bmp", picture(99, (12, 8))),
    "format-2-tables": ("v30", np.array([3.0, 9, 1, 4, 7])),
    "format-3": ("9é.bmp", picture(99, (12, 8))),
}


def answers(store, generation, name, item, view="default"):
    opened = open_index(store, generation, view=view)
    found = [opened.query(**query, k=5, learned=on) for query in ({"id": name}, {"item": item}) for on in (False, True)]
    return {
        "ids": [[result.id for result in results] for results in found],
        "distances": [result.distance for results in found for result in results],
        "placed": opened.transform([item])[0].tolist(),
    }


@pytest.mark.parametrize("fixture", QUERIES)
def test_every_generation_answers_and_exports_as_it_did(fixture, tmp_path, lsml):
    old = frozen_store(fixture, tmp_path)
    recorded = json.loads((FIXTURES / f"{fixture}.json").read_text())
    assert lsml("verify", old, "--json").json["generations"] == list(map(int, recorded))
    for generation, expected in recorded.items():
        found = answers(old, int(generation), *QUERIES[fixture])
        assert found["ids"] == expected["ids"]
        for key in ("distances", "placed"):
            assert found[key] == pytest.approx(expected[key], rel=1e-3, abs=1e-5)
        lsml("export", old, tmp_path / "out.npz", "--generation", generation)
        with np.load(tmp_path / "out.npz") as exported:
            assert {key: zlib.crc32(array.tobytes()) for key, array in exported.items()} == expected["export"]


def test_format_1_places_a_new_shard_with_its_kernel_chain_and_then_learns_from_its_clicks(tmp_path, lsml):
    old = frozen_store("format-1-shards", tmp_path)
    before = stored(old)
    source = fixture_shards(tmp_path / "shards", [1, 2, 3, 4])
    expected = open_index(old).transform(np.load(source.with_name("4.npy")))
    outcome = index(source, old, no_refit=True, unset="labels")
    assert (outcome.added, outcome.changed, outcome.removed, outcome.method) == (40, 0, 0, "kernel-rca,lsml")
    after = stored(old)
    assert all(after[name].tobytes() == row.tobytes() for name, row in before.items())
    np.testing.assert_allclose([after[f"4.npy:{row}"] for row in range(40)], expected, atol=1e-6)
    assert index(source, old).committed
    assert lsml("info", old, "--json").json["taught"].items() >= {"labels": 0, "similar": 2, "dissimilar": 1}.items()
    assert lsml("verify", old).status == 0


def test_format_1_keeps_the_model_of_a_collected_generation_through_another_night(tmp_path, lsml):
    old = frozen_store("format-1-no-refit", tmp_path)
    expected = open_index(old).transform(picture(14, (12, 8)))[0]
    outcome = index(fixture_photos(tmp_path / "photos", range(1, 15)), old, no_refit=True)
    assert (outcome.added, outcome.decoded) == (1, 1)
    lsml("gc", old, "--keep", 1, "--grace-hours", 0)
    np.testing.assert_allclose(stored(old)["14é.bmp"], expected, atol=1e-6)
    assert lsml("verify", old).status == 0 and open_index(old).query(picture(14, (12, 8)))[0].id == "14é.bmp"


def format_of(store):
    return zarr.open_group(store, mode="r").attrs["lsml_format"]


def test_format_1_is_upgraded_by_its_next_commit_with_no_decoding_and_no_refit(tmp_path, lsml):
    old = frozen_store("format-1-no-refit", tmp_path)
    before = stored(old)
    photos = fixture_photos(tmp_path / "photos", range(1, 14))
    lsml("export", old, tmp_path / "out.parquet")
    assert format_of(old) == 1
    (photos / "7é.bmp").unlink()
    outcome = index(photos, old, refit="never")
    assert (outcome.removed, outcome.decoded, outcome.refitted, format_of(old)) == (1, 0, False, 3)
    del before["7é.bmp"]
    np.testing.assert_equal(stored(old), before)
    assert lsml("verify", old).status == 0


def test_a_mark_that_format_1_could_not_read_raises_the_format_first(old):
    save_batch(Store.open(old), [Judgement("a", "b", True)])
    assert format_of(old) == 1
    save_batch(Store.open(old), [Judgement("a", "b", True, token="first")])
    assert format_of(old) == 3 and len(open_index(old))


def test_format_2_keeps_its_deltas_its_second_view_and_what_it_forgot(tmp_path, lsml):
    old = frozen_store("format-2", tmp_path)
    recorded = json.loads((FIXTURES / "format-2-view.json").read_text())
    found = answers(old, None, *QUERIES["format-2"], view="shape")
    assert found["ids"] == recorded["ids"] and found["placed"] == pytest.approx(recorded["placed"], rel=1e-3, abs=1e-5)
    generation = Store.open(old).generation()
    assert generation.manifest.deltas
    plain = zarr.open(old / generation.path, mode="r")
    np.testing.assert_equal(dict(zip(plain["ids"][:].tolist(), plain["embeddings"][:], strict=True)), stored(old))
    outcome = index(fixture_photos(tmp_path / "photos", range(1, 45)), old, refit="never", unset="pairs")
    assert (outcome.added, outcome.removed, outcome.decoded) == (1, 0, 1) and "5é.bmp" not in stored(old)
    assert lsml("verify", old).status == 0


def test_format_2_keeps_its_tables_its_copies_its_label_names_and_its_marks(tmp_path, lsml):
    """It was given arrays and tables from Python, and then placed `late`, a copy of `v8`."""
    old = frozen_store("format-2-tables", tmp_path)

    def check():
        table = open_index(old).metadata.to_pandas(["year", "shown", "duplicate"]).set_index("id")
        assert table.loc["v12"].tolist() == [1912, True, "v12"]
        assert (table.duplicate["copy"], table.duplicate["late"]) == ("v7", "v8")
        assert {found.id for found in open_index(old).query(id="v0", where="year>=1958")} == {"v58", "v59"}
        assert lsml("predict", old, tmp_path / "out.csv").status == 0
        given = pd.read_csv(tmp_path / "out.csv", index_col="id").given.dropna().to_dict()
        assert given == {"v0": "jug", "v1": "jug", "v2": "théière", "v3": "théière"}

    check()
    assert index(old, old, refit="always", seed=1).method == "contrastive,lsml"
    assert lsml("info", old, "--json").json["taught"] == {"labels": 4, "similar": 2, "dissimilar": 1, "triplets": 1}
    check()


def test_format_3_keeps_its_facets_its_names_its_exclusions_and_what_it_forgot(tmp_path, lsml):
    """A curator marked and named `3é.bmp`, which then became `moved.bmp`. `5é.bmp` was forgotten."""
    old = frozen_store("format-3", tmp_path)
    photos = fixture_photos(tmp_path / "photos", range(42))
    (photos / "3é.bmp").rename(photos / "moved.bmp")
    (photos / "5é.bmp").rename(photos / "back.bmp")

    def check():
        assert lsml("info", old, "--json").json["shares"] == pytest.approx({"ccv": 0.75, "pixels": 0.25})
        assert [found.id for found in open_index(old).query(id="0é.bmp", where="tags=blue")] == ["20é.bmp"]
        assert "moved.bmp" not in dict(open_index(old).query(id="0é.bmp", k=10))
        assert lsml("predict", old, tmp_path / "out.csv").status == 0
        given = pd.read_csv(tmp_path / "out.csv", index_col="id").given.dropna().to_dict()
        assert given == {"moved.bmp": "théière", "4é.bmp": "jug"}
        assert "moved.bmp" in stored(old) and not {"5é.bmp", "back.bmp", "39é.bmp"} & stored(old).keys()

    check()
    outcome = index(photos, old, refit="always")
    assert (outcome.added, outcome.removed, outcome.refitted) == (1, 0, True)
    check()
    assert lsml("verify", old).status == 0
