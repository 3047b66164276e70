import numpy as np
import pytest

from tests.support import blobs, index

POINTS = blobs(3000, 20)[0]


def saved(tmp_path, points):
    np.savez(tmp_path / "in.npz", X=points, ids=[f"n{row}" for row in range(len(points))])
    return tmp_path / "in.npz"


@pytest.mark.parametrize("flags", [[], ["--dim", 0], ["--method", "none"]])
@pytest.mark.parametrize(("value", "rows"), [(2147483647, [1234]), (-99999, range(1234, 1334))])
def test_a_code_for_a_missing_value_is_refused_by_its_row(tmp_path, store, lsml, flags, value, rows):
    points = POINTS.copy()
    points[rows, 7] = value
    points[1234, 8] = value / 2
    message = lsml("index", saved(tmp_path, points), "--store", store, "--set", "graph.part_rows=512", *flags).refusal
    assert f"'n1234' holds {value} in column 7" in message and f"far out: {len(rows)}." in message
    assert index(tmp_path / "in.npz", store, dim=0, method="none").items == 3000


def test_milder_ones_are_warned_of(tmp_path, store):
    points = POINTS.copy()
    points[np.arange(20), np.arange(20)] = 999
    assert "far out: 20." in index(saved(tmp_path, points), store, method="none").notes[0]


@pytest.mark.parametrize("kind", ["long tail", "two far groups", "nearly all alike"])
def test_other_uneven_data_pass(tmp_path, store, kind):
    rows = np.arange(3000)[:, None]
    points = {
        "long tail": POINTS * np.random.default_rng(0).lognormal(size=rows.shape),
        "two far groups": POINTS + 1e5 * (rows < 600),
        "nearly all alike": POINTS * (rows < 5),
    }[kind]
    assert not index(saved(tmp_path, points), store, method="none").notes
