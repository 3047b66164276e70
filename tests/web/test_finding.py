"""Finding items by words and metadata, and searches that take the whole Query."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lsml_dask import open_index
from lsml_dask.search import browsing
from tests.support import add_photos, encoded, index, name_of, picture, write_pairs
from tests.web.serving import MAKERS, got, index_with_metadata, serve

ORDER = sorted(range(30), key=name_of)


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("finding")
    photos = add_photos(folder / "photos", range(30))
    pairs = write_pairs(folder / "pairs.csv")
    return index_with_metadata(photos, folder / "store", pairs=pairs, method="lsml", dim=10)


@pytest.fixture(scope="module")
def api(store):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(browsing, "_BLOCK_ROWS", 7)
        return serve(store)


@given(
    st.lists(st.sampled_from(["B/", "01", "zoe", "MÜLL", "hen", "1907", "190", ".png", "%", "(.*"]), max_size=3),
    st.booleans(),
)
def test_every_word_is_found_in_the_id_or_a_value_whatever_its_case_and_accents(api, words, late):
    def has(number, word):
        text = f"{name_of(number)} {MAKERS[number // 2 % 3]}".lower().replace("ë", "e").replace("ü", "u")
        return word.lower().replace("ü", "u") in text or word == str(1900 + number)

    expected = [name_of(n) for n in ORDER if all(has(n, word) for word in words) and (n >= 7 or not late)]
    page = api.get(
        "/api/items", params={"q": " ".join(words), "where": ["year>=1907"] * late, "offset": 1, "limit": 5}
    ).json()
    assert (page["total"], page["items"]) == (len(expected), expected[1:6])


def test_items_are_grouped_sampled_and_captioned(api):
    grouped = api.get("/api/items?group_by=maker&where=folder=a&column=year").json()
    assert grouped["items"] == [name_of(n) for n in (0, 3)] and grouped["metadata"][name_of(3)] == {"year": 1903}
    nameless = api.get("/api/items?group_by=maker&where=maker=").json()
    assert nameless["total"] == 10
    sample = api.get("/api/items?q=chen&seed=1&limit=4").json()["items"]
    assert len(set(sample)) == 4 and set(sample) < set(api.get("/api/items?q=chen").json()["items"])
    assert api.get("/api/values?column=maker&q=ZOE").json() == {"values": [MAKERS[0]]}
    item = got(api, "item", id=f"./{name_of(4)}")
    assert item["metadata"].pop("outlier") > 0
    assert item == {"id": name_of(4), "metadata": {"maker": None, "year": 1904, "folder": "b", "duplicate": name_of(4)}}


@pytest.fixture(scope="module")
def catalogue(tmp_path_factory):
    folder = add_photos(tmp_path_factory.mktemp("catalogue"), range(4))
    columns = {
        "id": ["inv 1", "inv 2", "inv 3", "inv 4"],
        "path": [name_of(number) for number in range(4)],
        "maker": ["Rosa Bonheur", "Søren Krøyer", "Georgia O'Keeffe", "Jeanne d\u2019Arc"],
        "tags": [["horse", "fair"], ["beach"], None, ["horse"]],
        "barcode": [123456789012345678 + number for number in range(4)],
    }
    pq.write_table(pa.table(columns), folder / "catalogue.parquet")
    index(folder / "catalogue.parquet", folder / "store", keep_column=["maker", "tags", "barcode"], method="none")
    return serve(folder / "store")


@pytest.mark.parametrize(
    ("typed", "numbers"),
    [
        ("Bonheur, Rosa", [1]),
        ('"rosa bonheur"', [1]),
        ("„Rosa“ (Bonheur).", [1]),
        ("soren kroyer", [2]),
        ("O\u2019Keeffe", [3]),
        ("d'arc", [4]),
        ("003.png", [4]),
        ("Horse", [1, 4]),
        ("Bonheur, Søren", []),
    ],
)
def test_words_are_found_as_people_type_them(catalogue, typed, numbers):
    assert got(catalogue, "items", q=typed)["items"] == [f"inv {number}" for number in numbers]


def test_lists_are_filtered_and_offered_by_element_and_captions_keep_every_digit(catalogue):
    assert got(catalogue, "values", column="tags", limit=1) == {"values": ["horse"]}
    assert got(catalogue, "items", where=["tags=horse", "maker~ROSA"])["items"] == ["inv 1"]
    assert "maker~" in got(catalogue, "items", where="maker=rosa bonheur")["hints"][0]
    asked = {"ids": ["inv 1", "left the index"], "columns": ["tags", "barcode", "price"]}
    assert catalogue.post("/api/captions", json=asked).json() == {
        "columns": {"tags": {"inv 1": "horse, fair"}, "barcode": {"inv 1": "123456789012345678"}},
        "gone": ["price"],
    }


def test_a_store_without_words_says_what_to_run(api):
    refused = api.get("/api/search?text=jug")
    assert refused.status_code == 400 and "siglip" in refused.json()["detail"] and not got(api, "status")["words"]


@pytest.mark.parametrize(
    "asked",
    [
        {"id": name_of(1), "where": ["year>=1910", "year<1925"], "different": ["folder"]},
        {"id": name_of(1), "same": ["maker"], "group_by": "folder"},
        {"id": name_of(1), "like": [name_of(2), name_of(5)], "unlike": [name_of(7)]},
        {"like": [name_of(2), name_of(5)], "where": ["maker=Chen"]},
        {"unlike": [name_of(7)], "where": ["year<1920"], "group_by": "maker"},
    ],
)
def test_the_api_answers_as_python_does(api, store, asked):
    upload = [] if "id" in asked or "like" in asked else [encoded(picture(50))]
    parameters = asked | {"k": 5, "column": "year"}
    found = api.request("POST" if upload else "GET", "/api/search", params=parameters, content=b"".join(upload)).json()
    for when, learned in (("before", False), ("after", True)):
        expected = open_index(store).query(*upload, k=5, learned=learned, **asked)
        assert expected and [(result["id"], result["distance"]) for result in found[when]] == expected
        assert all(result["metadata"] == {"year": 1900 + int(result["id"][2:5])} for result in found[when])
