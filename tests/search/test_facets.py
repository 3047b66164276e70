"""Queries, refining and Teach in a store whose items have two facets, each with its notion of similar."""

import json

import numpy as np
import pandas as pd
import pytest

from lsml_dask import InputError, open_index
from lsml_dask.search import facets
from lsml_dask.search.questions import CANDIDATES_A_FACET, Questions
from lsml_dask.search.searcher import Searcher
from lsml_dask.storage.store import Store
from tests.support import index

COUNT = 900
RNG = np.random.default_rng(0)
NOTIONS = {"shape": RNG.integers(6, size=COUNT), "tone": RNG.integers(6, size=COUNT)}
VECTORS = {
    name: (scale * (np.eye(width)[NOTIONS[name]] + RNG.normal(0, 0.12, (COUNT, width)))).astype(np.float32)
    for name, width, scale in (("shape", 8, 30), ("tone", 6, 0.1))
}


def write_vectors(path, rows):
    columns = {name: list(vectors[rows]) for name, vectors in VECTORS.items()}
    pd.DataFrame({"id": np.arange(COUNT)[rows].astype(str), **columns}).to_parquet(path)
    return path


@pytest.fixture(scope="module")
def faceted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("faceted")
    source = write_vectors(folder / "vectors.parquet", slice(None))
    index(
        source,
        folder / "store",
        vector_column=list(VECTORS),
        metadata={"id": range(COUNT), "half": np.arange(COUNT) % 2},
    )
    return folder / "store"


def rows_in(results):
    return np.array([int(result.id) for result in results])


def test_a_query_takes_the_facets_side_by_side_or_by_name(faceted, lsml, tmp_path):
    opened = open_index(faceted)
    by_name = {"tone": VECTORS["tone"][:3], "shape": VECTORS["shape"][:3], "other": None}
    side_by_side = np.hstack([VECTORS["shape"][:3], VECTORS["tone"][:3]])
    expected = opened.query_batch(side_by_side)
    assert [results[0].id for results in expected] == ["0", "1", "2"]
    records = [{name: vectors[row].tolist() for name, vectors in VECTORS.items()} for row in range(3)]
    columns = {name: pd.Series(list(vectors[:3])) for name, vectors in VECTORS.items()}
    assert opened.query_batch(by_name) == opened.query_batch(records) == opened.query_batch(columns) == expected
    assert opened.query(records[1]) == opened.query(side_by_side[1]) == expected[1]
    assert np.allclose(opened.transform(by_name), opened.embeddings[:3], atol=1e-3)
    assert np.allclose(opened.transform(records[2]), opened.embeddings[2:3], atol=1e-3)
    ran = lsml("query", faceted, "--vectors", write_vectors(tmp_path / "queries.parquet", slice(3)), "--json")
    printed = [json.loads(line)["results"] for line in ran.out.splitlines()]
    assert printed == [[result._asdict() for result in results] for results in expected]


@pytest.mark.parametrize(
    "query, words",
    [
        (np.ones(8), r"14 numbers \(8 of 'shape', 6 of 'tone', side by side\)"),
        ({"shape": np.ones(8)}, "no vector 'tone'"),
        ({"shape": np.ones(6), "tone": np.ones(8)}, "'shape' has 8 numbers"),
        ({"shape": np.ones((2, 8)), "tone": np.ones(6)}, "as many vectors"),
        ({"shape": np.ones((2, 8)), "tone": np.ones((2, 6))}, "query_batch"),
        ({"shape": "round", "tone": np.ones(6)}, "neither a vector"),
        ({"shape": np.ones(8), "tone": np.full(6, np.nan)}, "nan"),
    ],
)
def test_a_query_that_does_not_fit_the_facets_is_refused(faceted, query, words):
    with pytest.raises(InputError, match=words):
        open_index(faceted).query(query)


@pytest.mark.parametrize("notion, least", [("shape", 1), ("tone", 0.9)])
@pytest.mark.parametrize("sample_runs", [256, 2])
def test_marks_on_one_list_turn_it_to_their_notion(faceted, monkeypatch, notion, least, sample_runs):
    monkeypatch.setattr(facets, "_SAMPLE_RUNS", sample_runs)
    opened = open_index(faceted)
    classes = NOTIONS[notion]
    purities = []
    for row in range(300, 308):
        shown = rows_in(opened.query(id=row, k=10))
        is_liked = classes[shown] == classes[row]
        results = opened.query(id=row, like=shown[is_liked], unlike=shown[~is_liked], where="half=1")
        found = rows_in(results)
        assert len({*found} - {row, *shown}) == 20 and (found % 2 == 1).all()
        assert (np.diff([result.distance for result in results]) >= 0).all()
        purities.append(np.mean(classes[found] == classes[row]))
    assert np.mean(purities) >= least


def test_likes_alone_turn_a_new_vector_to_their_notion_and_every_item_is_still_listed(faceted):
    query = {name: vectors[0] for name, vectors in VECTORS.items()}
    liked = np.flatnonzero(NOTIONS["tone"] == NOTIONS["tone"][0])[1:5]
    found = rows_in(open_index(faceted).query(query, like=liked, k=COUNT))
    assert (NOTIONS["tone"][found[:50]] == NOTIONS["tone"][0]).all()
    assert sorted([*found, *liked]) == list(range(COUNT))


@pytest.mark.parametrize("notion", NOTIONS)
def test_teach_asks_where_the_facets_disagree_until_the_answers_agree(faceted, notion):
    questions = Questions(Searcher(Store.open(faceted).generation()))
    offered = questions.ask(10, {}, seed=0)
    assert [len(others) for _, others in offered] == [2 * CANDIDATES_A_FACET] * 10
    pairs = np.array([(item, other) for item, others in offered for other in others], int)
    alike = {name: np.equal(*classes[pairs].T) for name, classes in NOTIONS.items()}
    assert (alike["shape"] | alike["tone"]).all() and np.mean(alike["shape"] != alike["tone"]) > 0.6

    def are_all_of_one_shape(verdicts):
        marks = {(str(a), str(b)): bool(verdict) for (a, b), verdict in zip(pairs, verdicts, strict=False)}
        return all(
            (NOTIONS["shape"][np.array([item, *others], int)] == NOTIONS["shape"][int(item)]).all()
            for item, others in questions.ask(5, marks, seed=1)
        )

    assert not are_all_of_one_shape(alike[notion][:8])
    assert are_all_of_one_shape(alike[notion])
