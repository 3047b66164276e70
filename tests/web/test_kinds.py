"""Naming kinds through the API, alone and in a team."""

import shutil

import pytest

from tests.support import blobs, index
from tests.web.serving import entries_of, got, judge, label, reindexed, saved, saved_labels, serve

KINDS = "jug", "bowl", "=vase"
POINTS, CLASSES = blobs(90, spread=0.4)
POINTS[89] += 12
TRUTH = {str(row): KINDS[number] for row, number in enumerate(CLASSES)}


@pytest.fixture(scope="module")
def untaught(tmp_path_factory):
    index(POINTS, path := tmp_path_factory.mktemp("kinds") / "store", method="lsml")
    return path


@pytest.fixture
def api(untaught, store):
    shutil.copytree(untaught, store)
    return serve(store)


def test_groups_are_named_and_later_rounds_guess_and_review(api):
    groups = got(api, "groups", count=6)["groups"]
    assert all(group.keys() == {"id", "members", "label"} and group["label"] is None for group in groups)
    named = {group["id"]: TRUTH[group["id"]] for group in groups}
    assert set(named.values()) == set(KINDS)
    assert not set(named) & {group["id"] for group in got(api, "groups", count=6, skip=list(named))["groups"]}
    assert label(api, named).json() == {"saved": 6, "labels": 6}

    later = [group for group in got(api, "groups", count=6)["groups"] if group["label"] and group["members"]]
    assert later and all(group["id"] not in named and group["label"] == TRUTH[group["id"]] for group in later)
    assert sum(kind["given"] for kind in got(api, "kinds")["kinds"]) == 6
    jugs = got(api, "predicted", label="jug", count=10, surest_first=True)["items"]
    assert [TRUTH[guess["id"]] for guess in jugs] == ["jug"] * 10
    assert got(api, "oddest", count=1)["items"][0]["id"] == "89"


def test_a_wrong_label_is_doubted_until_someone_has_checked_it(api):
    label(api, {name: TRUTH[name] for name in map(str, range(1, 30))} | {"0": "bowl"})
    doubt = got(api, "doubted")["items"][0]
    assert (doubt["id"], doubt["given"], doubt["label"]) == ("0", "bowl", "jug")
    label(api, {"0": "bowl"}, checked=True)
    assert "0" not in [doubt["id"] for doubt in got(api, "doubted")["items"]]


def test_labels_are_listed_downloaded_learned_and_taken_back(api, store, tmp_path):
    given = {name: TRUTH[name] for name in map(str, range(6))}
    label(api, given | {"6": " jug "})
    label(api, {"6": None})
    label(api, {"0": "slip"}, token="slip")
    label(api, {"0": None}, undoes="slip")
    assert saved_labels(store) == given == {entry["id"]: entry["label"] for entry in got(api, "labels")["labels"]}
    assert [(entry["id"], entry["label"]) for entry in got(api, "labels", since=1)["labels"]] == [
        ("6", None),
        ("0", "jug"),
    ]
    download = api.get("/api/labels.csv").text
    assert download.splitlines()[:3] == ['"id","label"', '"1","bowl"', '"2","\'=vase"']

    assert got(api, "status")["waiting"] == 6
    status = reindexed(api)
    assert (status["taught"]["labels"], status["waiting"]) == (6, 0)
    label(api, {"0": None, "3": None})
    assert "jug" not in [kind["name"] for kind in got(api, "kinds")["kinds"] if kind["given"]]


def test_bad_labels_are_explained_and_save_nothing(api, store):
    for response, status, words in [
        (label(api, {"1": "jug", "nope": "jug"}), 404, "'nope'"),
        (label(api, {"1": "  "}), 400, "label"),
        (label(api, {"1": ["jug", "bowl"]}), 400, "label"),
        (label(api, {}), 400, "labels"),
        (api.get("/api/predicted?label=jug"), 400, "jug"),
        (api.post("/api/undo", json={}), 400, "`by`"),
        (api.get("/api/check"), 400, "nothing to check"),
    ]:
        assert response.status_code == status and words in response.json()["detail"]
    assert not entries_of(store)


def test_a_curators_work_is_shown_beside_others_taken_back_at_once_and_put_back(api, store):
    judge(api, "0", "3", True, by="day shift")
    label(api, {"0": "jug"}, by="day shift")
    for _ in range(2):
        judge(api, "3", "0", False, by="night shift")
        label(api, {"0": "bowl", "1": "bowl"}, by="night shift")
    (mark,) = got(api, "judgements")["judgements"]
    assert mark["by"] == "night shift"
    assert mark["voices"] == [{"by": "day shift", "similar": True}, {"by": "night shift", "similar": False}]

    undone = api.post("/api/undo", json={"by": "night shift"}).json()
    assert (undone["undone"], saved(store), saved_labels(store)) == (3, {("0", "3"): True}, {"0": "jug"})
    assert [entry["voices"] for entry in got(api, "labels")["labels"]] == [[{"by": "day shift", "label": "jug"}]]
    api.post("/api/undo", json={"token": undone["token"]})
    assert (saved(store), saved_labels(store)) == ({("0", "3"): False}, {"0": "bowl", "1": "bowl"})
