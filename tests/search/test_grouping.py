"""One result from each group, where groups of every size stand in each other's way."""

import numpy as np
import pytest

from lsml_dask import build_index, open_index
from lsml_dask.search.retrieving import Candidates

POINTS = np.random.default_rng(0).random((3000, 2), np.float32)
COLUMNS = {
    "tiles": (POINTS * 4).astype(int) @ [4, 1],
    "rings": (1 / np.linalg.norm(POINTS, axis=1)).astype(int),
    "strips": (POINTS[:, 0] ** 6 * 400).astype(int),
}


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    store = tmp_path_factory.mktemp("groups") / "store"
    build_index(POINTS, store, metadata=COLUMNS, method="none", dim=0, workers=0)
    return open_index(store)


def leaders(row, values, k):
    order = np.argsort(np.linalg.norm(POINTS - POINTS[row], axis=1))[1:]
    return order[np.sort(np.unique(values[order], return_index=True)[1])[:k]].tolist()


@pytest.mark.parametrize("column", COLUMNS)
def test_a_batch_finds_the_exact_leaders_in_far_fewer_searches_than_it_has_items(index, column, monkeypatch):
    searches = []
    nearest = Candidates.nearest
    monkeypatch.setattr(Candidates, "nearest", lambda *arguments: searches.append(1) or nearest(*arguments))
    found = index.query_batch(ids=range(600), k=12, group_by=column)
    assert [[int(result.id) for result in results] for results in found] == [
        leaders(row, COLUMNS[column], 12) for row in range(600)
    ]
    assert len(searches) < 200
    assert found[7] == index.query(id=7, k=12, group_by=column)
