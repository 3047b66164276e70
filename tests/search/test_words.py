"""Search and teaching by words, with a tiny random model, and with vectors whose right answers are known."""

import shutil

import numpy as np
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import silhouette_score

from lsml_dask import InputError, open_index
from lsml_dask.compute.workspace import Workspace
from lsml_dask.features.projection import unit_rows
from lsml_dask.features.words import describe_words
from lsml_dask.feedback.feedback import Feedback
from lsml_dask.index.gathered import of_segments
from lsml_dask.index.guesses import MOST_GUESSES, best_kinds, guessed_labels, surer_halves, with_guesses
from lsml_dask.index.taught import published_feedback
from lsml_dask.search.likeness import Likeness
from lsml_dask.search.query import Query
from lsml_dask.search.reordering import reordered
from lsml_dask.search.searcher import Searcher
from lsml_dask.storage import schema
from lsml_dask.storage.store import Store
from tests.features.tiny import save_word_model
from tests.support import add_photos, blobs, index, name_of, overlap, stored
from tests.web.serving import got, serve

COUNT = 45


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return save_word_model(tmp_path_factory.mktemp("model"))


@pytest.fixture(scope="module")
def worded(tmp_path_factory, model):
    """Build a store whose second facet knows words. Its last run placed some pictures and removed others."""
    folder = tmp_path_factory.mktemp("worded")
    photos = add_photos(folder / "photos", range(COUNT - 3))
    index(photos, folder / "store", features=f"ccv+{model}", method="none")
    add_photos(photos, range(COUNT - 3, COUNT))
    (photos / name_of(4)).unlink()
    index(photos, folder / "store", no_refit=True)
    return folder / "store"


def by_the_model(store, text):
    """Rank the ids by the cosine of the stored descriptors to the text."""
    generation = Store.open(store).generation()
    recipe = generation.manifest.recipe
    facet = recipe.facets[-1]
    pictures = unit_rows(of_segments(generation, schema.DESCRIPTORS)[:][:, recipe.columns[facet.name]])
    return generation[schema.IDS][np.argsort(-pictures @ describe_words(facet, [text])[0][0])].tolist()


def ids(results):
    return [result.id for result in results]


def test_before_learning_words_give_the_models_ranking_of_todays_items(worded):
    found = open_index(worded).query(text="red flower", k=100, learned=False)
    assert ids(found) == by_the_model(worded, "red flower") != by_the_model(worded, "blue jug")
    assert sorted(ids(found)) == sorted(name_of(number) for number in range(COUNT) if number != 4)


def test_words_combine_with_filters_groups_and_examples(worded, lsml):
    opened = open_index(worded)
    ranked = by_the_model(worded, "a horse")
    assert ids(opened.query(text="a horse", where="folder=b", learned=False)) == [n for n in ranked if n[0] == "b"]
    firsts = [name for at, name in enumerate(ranked) if name[0] not in {other[0] for other in ranked[:at]}]
    assert ids(opened.query(text="a horse", group_by="folder", learned=False)) == firsts
    assert opened.query(text="a horse", where="folder=none") == []

    liked = [name for name in ranked if name[0] == firsts[-1][0]][-2:]
    refined = opened.query(text="a horse", like=liked, unlike=ranked[0], k=100)
    plain = [name for name in ids(opened.query(text="a horse", k=100)) if name not in (*liked, ranked[0])]
    assert sorted(ids(refined)) == sorted(plain)
    assert np.all(np.diff([result.distance for result in refined]) >= 0)
    ranks = [
        np.mean([at for at, name in enumerate(names) if name[0] == liked[0][0]]) for names in (ids(refined), plain)
    ]
    assert ranks[0] < ranks[1]
    flags = "--like", liked[0], "--like", liked[1], "--unlike", ranked[0], "-k", 100, "--json"
    printed = lsml("query", worded, "--text", "a horse", *flags).json
    assert printed == {"query": "a horse", "results": [result._asdict() for result in refined]}
    served = got(serve(worded), "search", text="a horse", like=liked, unlike=ranked[0], k=100)["after"]
    assert [(result["id"], result["distance"]) for result in served] == refined


def test_words_that_are_cut_are_said_to_be(worded, lsml, caplog):
    open_index(worded).query(text="red " * 30)
    assert "cut off" in caplog.text
    assert "cut off" in lsml("query", worded, "--text", "red " * 30).err
    assert "cut off" in got(serve(worded), "search", text="red " * 30)["hints"][0]
    assert lsml("query", worded, "--text", "red").err == ""


def test_a_bad_query_by_words_is_refused_with_what_to_do(worded, taught, photos, lsml):
    assert lsml("query", worded, "yellow flower").refusal.endswith("write --text 'yellow flower'")
    assert f"write --id {name_of(1)}" in lsml("query", worded, name_of(1)).refusal
    assert "--text" not in lsml("query", worded, "gone.jpg").refusal
    assert "some words" in lsml("query", worded, "--text", " ").refusal
    assert "Search by its id" in lsml("query", worded, "--text", "red", "--same", "folder").refusal
    for arguments in (["--text", "jug"], ["jug"]):
        refusal = lsml("query", taught, *arguments).refusal
        assert f"lsml index {photos} --store {taught} --features ccv+siglip" in refusal
    assert "photo+siglip" in lsml("index", photos, "--store", taught, "--kind", "jug").refusal
    with pytest.raises(InputError, match="use like"):
        open_index(worded).query(id=name_of(1), text="red")


class Counted:
    """A table that counts the rows that are read."""

    def __init__(self, array):
        self.array = array
        self.shape = array.shape
        self.rows_read = 0

    def __getitem__(self, rows):
        self.rows_read += len(self.array[rows])
        return self.array[rows]


@pytest.mark.parametrize("budget, error, read_again", [(1 << 24, 1e-4, 0), (1 << 18, 1e-2, 0), (1 << 16, 1e-2, 2952)])
def test_the_scan_is_near_exact_within_any_budget(budget, error, read_again):
    rng = np.random.default_rng(0)
    table = Counted(rng.normal(size=(5000, 40)) + 3)
    words = unit_rows(rng.normal(size=(1, 32)))[0]
    exact = unit_rows(table.array[:, 8:]) @ words
    likeness = Likeness(table, slice(8, 40), budget)
    assert np.abs(likeness.to(words) - exact).max() < error
    assert overlap([np.argsort(-exact)[:20]], [np.argsort(-likeness.to(words))[:20]]) >= 0.95
    assert table.rows_read == 5000 + read_again


@pytest.mark.parametrize("is_same_notion", [True, False])
def test_a_learned_space_helps_words_about_its_notion_and_leaves_others_alone(tmp_path, is_same_notion):
    points, classes = blobs(300, 8, 6, spread=0.3)
    index(points, tmp_path, method="none", dim=0)
    within = Searcher(Store.open(tmp_path).generation()).searchable(learned=True)
    is_wanted = classes == 0 if is_same_notion else np.arange(300) < 50
    scores = is_wanted + np.random.default_rng(0).normal(0, 0.4, 300)
    pool = np.argsort(-scores)
    followed = reordered(scores, pool, within, within)
    if is_same_notion:
        assert is_wanted[pool[:50]].mean() < 0.85 and is_wanted[followed[:50]].mean() > 0.95
    else:
        assert followed.tolist() == pool.tolist()


def test_a_view_that_was_taught_another_notion_serves_only_the_words_about_that(tmp_path):
    rng = np.random.default_rng(0)
    subjects, tones = rng.integers(6, size=(2, 300))
    points = np.hstack([2 * np.eye(6)[subjects], np.eye(6)[tones]]) + rng.normal(0, 0.25, (300, 12))
    index(points, tmp_path, labels=tones, method="contrastive", dim=0)
    searcher = Searcher(Store.open(tmp_path).generation())
    learned, before = map(searcher.searchable, (True, False))

    def precision(is_wanted, *spaces):
        scores = is_wanted + np.random.default_rng(1).normal(0, 0.45, 300)
        pool = np.argsort(-scores)
        return is_wanted[(reordered(scores, pool, *spaces) if spaces else pool)[: is_wanted.sum()]].mean()

    assert precision(subjects == 0, learned, before) > precision(subjects == 0, learned, learned) + 0.1
    assert precision(subjects == 0, learned, before) > precision(subjects == 0) + 0.1
    assert precision(tones == 0, learned, before) > precision(tones == 0, before, before)


@given(st.integers(1, 5), st.integers(0, 9))
def test_guesses_ignore_a_kinds_offset_and_leave_out_items_of_no_kind(count, seed):
    rng = np.random.default_rng(seed)
    truth = rng.integers(12, size=600)
    scores = (truth[:, None] == np.arange(count)) + rng.normal(0, 0.1, (600, count)) + rng.normal(0, 3, count)
    best, sureness = best_kinds(scores)
    chosen = surer_halves(best, sureness)
    assert (best[chosen] == truth[chosen]).all()
    assert np.allclose(np.bincount(best[chosen]), np.bincount(truth)[:count] / 2, atol=2)


def test_a_kind_gets_a_bounded_number_of_guesses():
    assert MOST_GUESSES // 2 < len(surer_halves(np.zeros(9000, int), np.arange(9000.0))) <= MOST_GUESSES


def test_given_labels_and_marks_outweigh_guesses(worded):
    recipe = Store.open(worded).generation().manifest.recipe
    kinds = ["red flower", "blue jug"]
    words = describe_words(recipe.facets[-1], kinds)[0]
    truth = np.arange(200) % 2
    descriptors = np.zeros((200, sum(facet.width for facet in recipe.facets)))
    noise = np.random.default_rng(0).normal(0, 0.01 * np.linalg.norm(words[0] - words[1]), (200, words.shape[1]))
    descriptors[:, -words.shape[1] :] = words[truth] + noise

    def labels(given):
        found = with_guesses(Workspace(), descriptors, recipe, kinds, given)
        assert found.dissimilar.tolist() == given.dissimilar.tolist()
        return dict(zip(found.labelled.tolist(), np.array(found.names)[found.classes].tolist(), strict=True))

    alone = labels(Feedback.of())
    assert len(alone) == 100 and all(name == kinds[truth[row]] for row, name in alone.items())
    a, b, *_ = flowers = [row for row, name in alone.items() if name == "red flower"]
    confirmed = labels(Feedback.of(np.array([a]), np.array([0]), names=["Red Flower"]))
    assert list(confirmed.values()).count("Red Flower") >= len(flowers)
    corrected = labels(Feedback.of(np.array([a]), np.array([0]), names=["bus"]))
    assert corrected[a] == "bus" and list(corrected.values()).count("red flower") == len(flowers) - 10
    parted = labels(Feedback.of(dissimilar=np.array([[a, b]])))
    assert a not in parted and b not in parted and len(parted) <= 90


def test_kinds_in_words_move_the_items_and_are_never_stored_as_labels(worded, tmp_path, lsml):
    store = shutil.copytree(worded, tmp_path / "store")
    photos = worded.with_name("photos")
    ran = lsml("index", photos, "--store", store, "--kind", "red flower", "--kind", "blue jug", "--method", "auto")
    assert ran.status == 0 and "guesses for 2 kinds" in ran.out + ran.err
    generation = Store.open(store).generation()
    assert generation.manifest.method.removeprefix("shares,") == "lsml"
    assert generation.manifest.taught.labels == len(published_feedback(generation).labelled) == 0
    lsml("report", store, tmp_path / "report.html")
    summary = (tmp_path / "report.html").read_text().partition("</dl>")[0]
    assert "guesses for 2 kinds named in words: “red flower”, “blue jug”" in summary and "not been shown" in summary
    guessed = guessed_labels(Workspace(), generation)
    assert sorted(guessed.names) == ["blue jug", "red flower"]
    index(photos, tmp_path / "smoothed", features=generation.manifest.settings["features"], method="lsml")
    names = generation[schema.IDS][guessed.labelled].tolist()
    taught, smoothed = (np.array([stored(path)[name] for name in names]) for path in (store, tmp_path / "smoothed"))
    assert silhouette_score(taught, guessed.classes) > silhouette_score(smoothed, guessed.classes) + 0.1


def test_each_view_has_its_own_kinds_and_a_placed_item_gets_a_guess(worded, tmp_path, lsml):
    store = shutil.copytree(worded, tmp_path / "store")
    photos = shutil.copytree(worded.with_name("photos"), tmp_path / "photos")
    features = Store.open(store).generation().manifest.settings["features"]
    given = {name_of(0): "red flower", name_of(1): "bus"}
    index(photos, store, view="worded", features=features, kind=["red flower", "blue jug"], labels=given, method="lsml")
    index(add_photos(photos, [60]), store, view="worded", no_refit=True)
    assert name_of(60) in ids(open_index(store, view="worded").query(text="jug", k=100))
    assert "no labels to predict from" in lsml("predict", store, tmp_path / "out.parquet", "--workers", 0).refusal

    lsml("predict", store, tmp_path / "out.parquet", "--workers", 0, "--view", "worded")
    rows = {row["id"]: row for row in pq.read_table(tmp_path / "out.parquet").to_pylist()}
    assert {name: row["given"] for name, row in rows.items() if row["given"]} == given
    assert {row["guessed"] for row in rows.values()} == {"red flower", "blue jug", None}
    assert rows[name_of(0)]["guessed"] is None and rows[name_of(60)]["label"]


def test_words_do_not_find_what_was_forgotten(worded, tmp_path, lsml):
    store = shutil.copytree(worded, tmp_path / "store")
    first, *others = by_the_model(store, "white bus")
    assert lsml("forget", store, first).status == 0
    searcher = Searcher(Store.open(store).generation())
    assert ids(searcher.by_words(searcher.words("white bus"), Query(k=100, learned=False))) == others
