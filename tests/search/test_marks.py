"""What was marked is obeyed, wherever results are given, and counts in no score."""

import numpy as np
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lsml_dask import open_index
from tests.support import blobs, index, name_of, nearest
from tests.web.serving import got, serve

POINTS = blobs(120)[0].astype(np.float32)
RANKED = nearest(POINTS, 119)
MARKS = {(row, int(RANKED[row, rank])): rank > 4 for row in range(0, 120, 7) for rank in (0, 2, 3, 5, 60, 100)}


def write_marks(path, marks):
    path.write_text("a,b,similar\n" + "".join(f"{a},{b},{similar}\n" for (a, b), similar in marks.items()))
    return path


@pytest.fixture(scope="module")
def marked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("marked")
    np.save(folder / "x.npy", POINTS)
    index(folder / "x.npy", folder / "store", pairs=write_marks(folder / "marks.csv", MARKS), method="none", dim=0)
    return folder / "store"


@given(st.integers(0, 119), st.integers(1, 130))
def test_results_are_the_marked_similar_and_the_nearest_that_are_not_marked(marked, row, k):
    said = {b if a == row else a: similar for (a, b), similar in MARKS.items() if row in (a, b)}
    chosen = [*(n for n in RANKED[row] if said.get(n)), *(n for n in RANKED[row] if n not in said)][:k]
    expected = [(str(n), pytest.approx(np.linalg.norm(POINTS[n] - POINTS[row]))) for n in RANKED[row] if n in chosen]
    assert open_index(marked).query(id=row, k=k) == expected
    assert [int(r.id) for r in open_index(marked).query(id=row, k=k, learned=False)] == RANKED[row, :k].tolist()


def test_the_command_the_table_and_the_page_obey_as_python_does(marked, tmp_path, lsml):
    lsml("neighbors", marked, tmp_path / "out.parquet", "-k", 6)
    table = pq.read_table(tmp_path / "out.parquet").to_pylist()
    opened = open_index(marked)
    assert {(row["id"], row["rank"]): (row["neighbor_id"], row["distance"]) for row in table} == {
        (str(n), rank): result for n in range(120) for rank, result in enumerate(opened.query(id=n, k=6), 1)
    }
    assert lsml("query", marked, "--id", 7, "--json").json["results"] == [r._asdict() for r in opened.query(id=7)]
    on_the_page = got(serve(marked), "search", id=7, refine=True)["after"]
    assert [(result["id"], result["distance"]) for result in on_the_page] == opened.query(id=7)


def test_a_generation_obeys_what_it_was_built_with_through_removals(photos, store, tmp_path):
    query = name_of(9)
    index(photos, store, method="none")
    first = open_index(store)
    crossed, *_, gone, ticked = (result.id for result in first.query(id=query, k=29))
    marks = {(query, crossed): False, (ticked, query): True, (query, gone): True}
    index(photos, store, pairs=write_marks(tmp_path / "marks.csv", marks))
    (photos / gone).unlink()
    index(photos, store, no_refit=True)
    found = [result.id for result in open_index(store).query(id=query, k=3)]
    assert found[-1] == ticked and not {crossed, gone} & set(found) and len(found) == 3
    assert first.query(id=query)[0].id == crossed


def test_scores_are_those_of_the_metric_alone(marked, lsml):
    ran = lsml("evaluate", marked, "--pairs", marked.with_name("marks.csv"), "--json")
    assert ran.json["before"] == ran.json["after"] and ran.json["after"]["auc"] < 0.1
    assert ran.json["pairs_were_taught"] and "only show the fit" in ran.err


def test_evaluate_scores_the_pairs_that_were_not_taught(marked, tmp_path, lsml):
    row = next(row for row in range(120) if not any(row in pair for pair in MARKS))
    fresh = {(row, RANKED[row, rank]): similar for rank, similar in ((1, True), (3, False), (7, True), (9, False))}
    ran = lsml("evaluate", marked, "--pairs", write_marks(tmp_path / "test.csv", MARKS | fresh), "--json")
    assert (ran.json["pairs"], ran.json["after"]) == (4, {"auc": 0.75, "similar_rank": 5, "dissimilar_rank": 7})
    assert "picked from lists" in ran.err
    ticks = write_marks(tmp_path / "ticks.csv", {(row, RANKED[row, 50]): True})
    assert lsml("evaluate", marked, "--pairs", ticks, "--json").json["after"]["auc"] is None
    assert "median rank of ✓" in lsml("evaluate", marked, "--pairs", ticks).out
    assert "--labels FILE or --pairs FILE" in lsml("evaluate", marked).refusal


def test_a_mark_is_obeyed_everywhere_from_the_next_run_even_if_that_learns_nothing(tmp_path, lsml):
    store = tmp_path / "store"
    index(POINTS, store, method="none", dim=0)
    crossed, ticked = RANKED[0, [0, 100]]
    index(POINTS, store, pairs=[(0, crossed, 0), (0, ticked, 1)], no_refit=True)
    expected = [str(row) for row in (*RANKED[0, 1:3], ticked)]
    assert [result.id for result in open_index(store).query(id=0, k=3)] == expected
    assert [result["id"] for result in lsml("query", store, "--id", 0, "-k", 3, "--json").json["results"]] == expected
    lsml("neighbors", store, tmp_path / "out.parquet", "-k", 3)
    assert pq.read_table(tmp_path / "out.parquet", filters=[("id", "=", "0")])["neighbor_id"].to_pylist() == expected
    assert [result["id"] for result in got(serve(store), "search", id=0, k=3, refine=True)["after"]] == expected
