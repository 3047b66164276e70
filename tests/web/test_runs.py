"""The page beside the runs that change its store: re-indexing, renames, forgetting, rolling back and blind checks."""

from lsml_dask import open_index
from tests.support import add_photos, index, masked_blobs, name_of, wait_until
from tests.web.serving import after_run, entries_of, got, ids_of, judge, label, reindexed, serve

QUERY = name_of(25)


def on_page(api, name=QUERY, k=8):
    return ids_of(api.get("/api/search", params={"id": name, "k": k, "refine": True}))


def in_python(store, name=QUERY, k=8):
    return [result.id for result in open_index(store).query(id=name, k=k)]


def at_generation(api, number):
    return wait_until(lambda: (status := got(api, "status"))["generation"] == number and status, pause=0.1)


def test_a_store_that_never_refits_publishes_marks_and_the_button_learns_them(photos, taught, tmp_path):
    api = serve(taught)
    ranked = on_page(api, k=29)
    judge(api, QUERY, ranked[0], False)
    judge(api, QUERY, ranked[-1], True)
    assert on_page(api) != in_python(taught)
    index(photos, taught, refit="never")
    assert at_generation(api, 2)["waiting"] == 2
    assert on_page(api) == in_python(taught) and ranked[0] not in on_page(api) and ranked[-1] in on_page(api)

    with (tmp_path / "pairs.csv").open("a") as pairs:
        pairs.write(f"{QUERY},misspelt.png\n")
    status = reindexed(api)
    assert (status["waiting"], status["taught"]["dissimilar"]) == (0, 1)
    assert any("misspelt.png" in warning for warning in status["reindex"]["warnings"])
    assert on_page(api) == in_python(taught)

    judge(api, QUERY, ranked[0], None, token="slip")
    assert got(api, "status")["waiting"] == 1
    assert [mark["learned"] for mark in got(api, "judgements", taken_back=True)["judgements"]] == [True, False]
    judge(api, QUERY, ranked[0], None, undoes="slip")
    assert got(api, "status")["waiting"] == 0

    judge(api, QUERY, ranked[1], False)
    assert not index(photos, taught).refitted


def test_marks_and_labels_follow_a_rename_and_can_still_be_changed(photos, taught):
    api = serve(taught)
    judge(api, QUERY, name_of(0), True)
    judge(api, QUERY, name_of(2), True)
    label(api, {QUERY: "jug"})
    (photos / "b").rename(photos / "moved")
    reindexed(api)
    moved = QUERY.replace("b/", "moved/")
    assert [mark["a"] for mark in got(api, "judgements")["judgements"]] == [moved, moved]
    assert {result["id"] for result in got(api, "search", id=moved)["after"] if result["similar"]} == {
        name_of(0),
        name_of(2),
    }
    assert [entry["id"] for entry in got(api, "labels")["labels"]] == [moved]
    judge(api, name_of(0), moved, None)
    label(api, {moved: None})
    status = reindexed(api)
    assert (status["judgements"], status["taught"]["labels"], status["taught"]["similar"]) == (1, 0, 13)


def test_a_running_server_lets_go_of_what_is_forgotten(taught, lsml):
    api = serve(taught)
    judge(api, name_of(0), QUERY, True)
    judge(api, name_of(0), name_of(1), False)
    label(api, {QUERY: "a person's name"})
    paths = [
        "judgements?taken_back=1",
        "labels?taken_back=1",
        "judgements.csv",
        "labels.csv",
        "kinds",
        "items",
        "status",
    ]

    def served():
        return " ".join(api.get(f"/api/{path}").text for path in paths)

    assert QUERY in served() and api.get("/api/image", params={"id": QUERY}).is_success
    assert lsml("forget", taught, QUERY).status == 0
    assert judge(api, name_of(0), QUERY, False).status_code == 404
    assert QUERY not in served() and "person" not in served() and QUERY not in str(entries_of(taught))
    assert api.get("/api/image", params={"id": QUERY}).status_code == 404
    assert got(api, "status")["judgements"] == 1


def test_rolling_back_the_learning_keeps_todays_items(photos, taught):
    api = serve(taught)
    before = on_page(api, k=29)
    index(add_photos(photos, [30]), taught, method="none")
    at_generation(api, 2)
    wanted = {"generation": got(api, "changes")["other_fit"], "learning_only": True}
    assert api.post("/api/rollback", json=wanted).status_code == 202
    status = after_run(api)
    assert (status["reindex"]["state"], status["items"], status["method"]) == ("done", 31, "lsml")
    assert [name for name in on_page(api, k=30) if name != name_of(30)] == before


def test_a_blind_check_finds_a_gain_and_its_answers_wait_for_the_next_run(store):
    points, classes = masked_blobs(300)
    index(points, store, method="none")
    index(points, store, method="rca", labels={str(row): str(classes[row]) for row in range(90)})
    api = serve(store)
    for seed in range(20):
        offer = got(api, "check", seed=seed)
        if offer["outcome"]["settled"]:
            break
        pairs = [(asked["query"], name) for asked in offer["questions"] for name in asked["candidates"]]
        answers = [
            {"a": a, "b": b, "similar": bool(classes[int(a)] == classes[int(b)]), "check": offer["check"]}
            for a, b in pairs
        ]
        assert api.post("/api/feedback", json={"judgements": answers}).is_success
    assert offer["outcome"]["better"] == 2 and got(api, "changes")["outcome"] == offer["outcome"]
    assert all(on_page(api, query) == in_python(store, query) for query, _ in pairs)
    taught = reindexed(api)["taught"]
    assert taught["similar"] + taught["dissimilar"] == offer["outcome"]["answers"]
