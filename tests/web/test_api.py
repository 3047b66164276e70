"""The page's API and its guards, without a browser."""

import io

import pytest
from fastapi.testclient import TestClient
from PIL import Image

from lsml_dask import open_index
from lsml_dask.settings import Request
from lsml_dask.storage.store import Store
from lsml_dask.web.server import MAX_UPLOAD_BYTES, create_app
from tests.support import encoded, name_of, picture, wait_until


def serve(store):
    return TestClient(create_app(Store.open(store), Request(workers=0)), base_url="http://127.0.0.1:8000")


@pytest.fixture
def api(taught):
    return serve(taught)


def judge(api, a, b, similar):
    return api.post("/api/feedback", json={"judgements": [{"a": a, "b": b, "similar": similar}]})


def reindexed(api):
    assert api.post("/api/reindex").status_code == 202
    return wait_until(lambda: (status := api.get("/api/status").json())["reindex"]["state"] != "running" and status)


def test_search_gives_results_before_and_after_learning(api, taught):
    opened = open_index(taught)
    by_id, uploaded = (
        api.get("/api/search", params={"id": name_of(1)}),
        api.post("/api/search", content=encoded(picture(50))),
    )
    for when, learned in (("before", False), ("after", True)):
        assert [(r["id"], r["distance"]) for r in by_id.json()[when]] == opened.query(id=name_of(1), learned=learned)
        assert [(r["id"], r["distance"]) for r in uploaded.json()[when]] == opened.query(picture(50), learned=learned)
    assert by_id.json()["before"] != by_id.json()["after"]
    assert api.get("/api/items?offset=28").json()["items"] == [name_of(26), name_of(29)]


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


def test_a_failed_reindex_is_reported_and_search_goes_on(api, photos):
    photos.rename(photos.with_name("gone"))
    status = reindexed(api)
    assert (status["reindex"]["state"], status["generation"]) == ("failed", 1) and "mounted" in status["reindex"][
        "message"
    ]
    assert Image.open(io.BytesIO(api.get("/api/image", params={"id": name_of(0)}).content)).format == "JPEG"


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
    assert "Learned from 13 similar pairs and 1 dissimilar pair" in reindexed(api)["verdict"]
    assert ranked[0] not in results(api, 29) and ranked[-1] in results(api, 1)
    judge(api, name_of(25), ranked[0], None)
    assert ranked[0] in results(api, 29) and ranked[0] in results(serve(taught), 29)
