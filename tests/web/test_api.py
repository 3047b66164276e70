"""The page's API and its guards, without a browser."""

import io
from urllib.parse import unquote

import pytest
from PIL import Image

from lsml_dask import open_index
from lsml_dask.web.server import MAX_UPLOAD_BYTES
from tests.support import add_photos, encoded, index, name_of, picture
from tests.web.serving import ids_of, judge, reindexed, saved, serve


@pytest.fixture
def api(taught):
    return serve(taught)


def test_search_gives_results_before_and_after_learning(api, taught):
    opened = open_index(taught)
    by_id = api.get("/api/search", params={"id": name_of(1)})
    uploaded = api.post("/api/search", content=encoded(picture(50)))
    for when, learned in (("before", False), ("after", True)):
        assert [(r["id"], r["distance"]) for r in by_id.json()[when]] == opened.query(id=name_of(1), learned=learned)
        assert [(r["id"], r["distance"]) for r in uploaded.json()[when]] == opened.query(picture(50), learned=learned)
    assert by_id.json()["before"] != by_id.json()["after"]
    assert api.get("/api/items?offset=28").json()["items"] == [name_of(26), name_of(29)]


def test_no_pair_is_offered_from_both_its_ends(api):
    offers = api.get("/api/suggestions?count=30&seed=0").json()["suggestions"]
    pairs = [frozenset([offer["query"], other]) for offer in offers for other in offer["candidates"]]
    assert len(set(pairs)) == len(pairs) > 100


def test_clicks_are_saved_at_once_and_reindexing_moves_to_the_new_generation(api, taught):
    (offer,) = api.get("/api/suggestions?count=1&seed=0").json()["suggestions"]
    for candidate in offer["candidates"]:
        judge(api, offer["query"], candidate, True)
    assert judge(api, offer["candidates"][0], offer["query"], None).json()["judgements"] == 3
    restarted = serve(taught)
    results = restarted.get("/api/search", params={"id": offer["query"], "k": 50}).json()["after"]
    assert {r["id"] for r in results if r["similar"]} == set(offer["candidates"][1:])
    offers = restarted.get("/api/suggestions?count=30").json()["suggestions"]
    (again,) = (other["candidates"] for other in offers if other["query"] == offer["query"])
    assert not set(again) & set(offer["candidates"][1:])
    assert api.get("/api/status").json()["unlearned"]
    status = reindexed(api)
    assert (status["generation"], status["unlearned"]) == (2, False) and status["taught"]["similar"] > 12


def test_a_failed_reindex_is_reported_as_its_own_run_and_search_goes_on(api, photos):
    first = reindexed(api)["reindex"]
    photos.rename(photos.with_name("gone"))
    status = reindexed(api)
    assert (first["state"], status["reindex"]["state"], status["generation"]) == ("done", "failed", 1)
    assert "mounted" in status["reindex"]["message"] and status["reindex"]["run"] != first["run"]
    assert ids_of(api.get("/api/search", params={"id": name_of(0)}))


def test_only_an_original_of_a_named_generation_may_be_cached(api, photos):
    def image(**parameters):
        response = api.get("/api/image", params={"id": name_of(0), **parameters})
        width, height = Image.open(io.BytesIO(response.content)).size
        return width / height, "max-age" in response.headers["cache-control"], response.headers.get("lsml-unreadable")

    stamp = api.get("/api/status").json()["stamp"]
    gone = photos.rename(photos.with_name("gone"))
    shape, is_kept, trouble = image(stamp=stamp)
    assert (shape, is_kept) == (1, False) and str(photos / name_of(0)) in unquote(trouble)
    gone.rename(photos)
    assert image(stamp=stamp) == image(stamp=stamp, side=600) == (1.5, True, None)
    assert image() == image(stamp="of another store") == (1.5, False, None)


def test_only_indexed_images_are_served(api, photos):
    picture(1).save(photos / "later.png")
    picture(1).save(photos.parent / "private.png")
    for name in ("later.png", "../private.png", str(photos.parent / "private.png"), ""):
        assert api.get("/api/image", params={"id": name}).status_code == 404
    assert api.get("/%2e%2e/server.py").status_code == 404


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "evil.example"},
        {"Host": "localhost.evil.example"},
        {"Origin": "http://evil.example"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:9"},
    ],
)
def test_foreign_hosts_and_origins_are_refused(api, headers):
    assert (
        api.get("/api/status", headers=headers).status_code
        == api.post("/api/reindex", headers=headers).status_code
        == 403
    )
    assert api.get("/api/status", headers={"Origin": "http://127.0.0.1:8000"}).json()["reindex"]["state"] == "idle"


def test_bad_requests_are_explained_and_save_nothing(api, taught):
    for response, status, words in [
        (api.post("/api/search", content=bytes(MAX_UPLOAD_BYTES + 1)), 413, "32 MiB"),
        (api.post("/api/search", content=iter([b"x"])), 411, "Content-Length"),
        (api.post("/api/search", content=b"text"), 400, "not an image"),
        (api.get("/api/search?id=x&k=9999"), 400, "query.k"),
        (api.post("/api/image", content=b"text"), 400, "not an image"),
        (api.get("/api/search"), 400, "an id"),
        (api.get("/api/items?where=colour=red"), 400, "folder (text)"),
        (api.get("/api/values?column=colour"), 400, "folder (text)"),
        (api.get("/api/status?view=other"), 400, "default"),
        (api.get("/api/changes"), 400, "no other generation"),
        (api.post("/api/rollback", json={"generation": 7}), 400, "no generation 7"),
        (api.post("/api/reindex?store=another"), 409, "Another store"),
        (judge(api, name_of(0), "nope", True), 404, "'nope'"),
        (judge(api, name_of(0), name_of(0), True), 400, "itself"),
        (judge(api, name_of(0), name_of(1), "maybe"), 400, "similar"),
    ]:
        assert response.status_code == status and words in response.json()["detail"]
    assert not (taught / "feedback").exists()


def test_a_mark_is_obeyed_at_once_by_every_server_and_can_be_taken_back(api, taught):
    def results(client, k=5):
        return [
            result["id"] for result in client.get("/api/search", params={"id": name_of(25), "k": k}).json()["after"]
        ]

    ranked = results(api, 29)
    judge(api, name_of(25), ranked[0], False)
    judge(api, ranked[-1], name_of(25), True)
    assert results(api) == results(serve(taught)) == [*ranked[1:5], ranked[-1]]
    assert [result.id for result in open_index(taught).query(id=name_of(25), k=5)] == ranked[:5]
    assert reindexed(api)["taught"] == {"labels": 0, "similar": 13, "dissimilar": 1, "triplets": 0}
    assert ranked[0] not in results(api, 29) and ranked[-1] in results(api, 1)
    judge(api, name_of(25), ranked[0], None)
    assert ranked[0] in results(api, 29) and ranked[0] in results(serve(taught), 29)


def test_refining_takes_the_stored_marks_as_examples_and_survives_their_removal(api, taught, photos):
    asked = {"id": name_of(25), "k": 8}
    ranked = ids_of(api.get("/api/search", params=asked | {"k": 29}))
    judge(api, name_of(25), ranked[0], False)
    judge(api, ranked[-1], name_of(25), True)
    refined = ids_of(api.get("/api/search", params=asked | {"refine": True}))
    expected = open_index(taught).query(id=name_of(25), k=7, like=[ranked[-1]], unlike=[ranked[0]])
    assert set(refined) == {ranked[-1], *(result.id for result in expected)}
    assert set(refined) != set(ids_of(api.get("/api/search", params=asked)))

    (photos / ranked[0]).unlink()
    assert reindexed(api)["items"] == 29 and ranked[-1] in ids_of(api.get("/api/search", params=asked | {"refine": 1}))
    assert judge(api, name_of(25), ranked[0], None).json()["judgements"] == 1


def test_an_undo_takes_back_only_its_own_mark_and_a_repeat_counts_once(api, taught):
    pair = (name_of(0), name_of(1))
    other = serve(taught)
    judge(api, *pair, True, token="one")
    judge(other, *pair[::-1], False, token="two")
    judge(api, *pair, True, token="one")
    assert saved(taught) == {pair: False}
    judge(api, *pair, None, undoes="one")
    assert saved(taught) == {pair: False}
    judge(api, *pair, None, token="three")
    assert saved(taught) == {}
    judge(api, *pair, None, undoes="three")
    assert saved(taught) == {pair: False} and api.get("/api/status").json()["unlearned"]
    judge(api, *pair, None, undoes="two")
    assert saved(taught) == {} and not api.get("/api/status").json()["unlearned"]
    assert api.get("/api/judgements").json() == {"batches": 7, "judgements": []}
    assert [entry["similar"] for entry in api.get("/api/judgements?since=6").json()["judgements"]] == [None]


def test_undoing_a_mark_brings_back_the_verdict_of_a_pair_file(api):
    asked = {"id": name_of(0), "k": 1}
    assert ids_of(api.get("/api/search", params=asked)) == [name_of(3)]
    judge(api, name_of(0), name_of(3), False, token="slip")
    assert ids_of(api.get("/api/search", params=asked)) != [name_of(3)]
    judge(api, name_of(0), name_of(3), None, undoes="slip")
    assert ids_of(api.get("/api/search", params=asked)) == [name_of(3)]


def test_the_download_teaches_another_store_the_same_pairs(photos, store, tmp_path):
    odd = ['=1+1, "x".png', "é\n.png"]
    for number, name in enumerate(odd):
        picture(40 + number).save(photos / name)
    index(photos, store)
    api = serve(store)
    for a, b, similar in [(*odd, True), (odd[0], name_of(1), False), (name_of(2), odd[1], True), (*odd[::-1], False)]:
        judge(api, a, b, similar)
    (file := tmp_path / "pairs.csv").write_bytes(api.get("/api/judgements.csv").content)
    assert '"=' not in file.read_text()
    index(photos, tmp_path / "other", pairs=file, method="lsml")
    status = serve(tmp_path / "other").get("/api/status").json()
    found = open_index(tmp_path / "other").query(id=odd[1], k=31)
    assert (status["taught"]["similar"], status["taught"]["dissimilar"]) == (1, 2)
    assert len(found) == 30 and odd[0] not in dict(found)


def test_changes_name_the_queries_that_changed_most_and_a_rollback_undoes_them(photos, taught):
    index(add_photos(photos, [30]), taught, method="none")
    api = serve(taught)
    names = list(map(name_of, range(30)))
    lists = [{name: [r.id for r in open_index(taught, n).query(id=name, k=8)] for name in names} for n in (1, 2)]
    new = sorted((len(set(lists[1][name]) - set(lists[0][name])) for name in names), reverse=True)
    changes = api.get("/api/changes").json()
    assert [query["new"] for query in changes["queries"]] == new[:4]
    assert all(
        [entry["before"], entry["after"]] == [side[entry["query"]] for side in lists] for entry in changes["queries"]
    )
    assert f"1 item more. The results changed for {30 - new.count(0)} of 30" in changes["summary"]
    assert f"{sum(new) / 30:.1f} of the first 8" in changes["summary"]

    assert api.post("/api/rollback", json={"generation": changes["since"]}).json() == {"generation": 1}
    assert (open_index(taught).generation, api.get("/api/status").json()["previous"]) == (1, 2)
    assert ids_of(api.get("/api/search", params={"id": names[0], "k": 8})) == lists[0][names[0]]


def test_each_view_has_its_own_judgements_and_reindex(photos, taught):
    index(photos, taught, view="grey", features="pixels", method="lsml")
    api = serve(taught)
    api.post("/api/feedback?view=grey", json={"judgements": [{"a": name_of(0), "b": name_of(1), "similar": True}]})
    grey = reindexed(api, view="grey")
    default = api.get("/api/status").json()
    assert (grey["generation"], grey["judgements"], grey["taught"]["similar"]) == (2, 1, 1)
    assert (default["generation"], default["judgements"], default["views"]) == (1, 0, ["default", "grey"])
