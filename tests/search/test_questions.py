"""What Teach asks."""

import numpy as np

from lsml_dask.search.questions import CANDIDATES, Questions
from lsml_dask.search.searcher import Searcher
from lsml_dask.storage.store import Store
from tests.support import blobs, index, nearest


def questions_of(store):
    return Questions(Searcher(Store.open(store).generation()))


def pairs_of(offered):
    return [(item, other) for item, others in offered for other in others]


def test_one_facet_is_asked_about_results_from_further_down(tmp_path):
    points = blobs(200)[0]
    index(points, tmp_path, method="none", dim=0)
    offered = questions_of(tmp_path).ask(5, {}, seed=0)
    deep = nearest(points, 100)[:, 20:]
    assert [len(others) for _, others in offered] == [CANDIDATES] * 5
    assert all(int(other) in deep[int(item)] for item, other in pairs_of(offered))


def test_no_pair_is_asked_twice_nor_one_that_a_file_has_judged(tmp_path):
    index(np.arange(6.0)[:, None] ** 2, tmp_path, pairs=[(0, 5, 1), (1, 4, 0)], method="none")
    questions = questions_of(tmp_path)
    marks = {("gone", "2"): True}
    asked = [("0", "5"), ("1", "4")]
    while pairs := pairs_of(questions.ask(6, marks, seed=0)):
        marks |= dict.fromkeys(pairs, True)
        asked += pairs
    assert len(asked) == len(set(map(frozenset, asked))) > 10
