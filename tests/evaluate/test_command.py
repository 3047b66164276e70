"""`lsml evaluate`, beside scores that are worked out from exported vectors."""

import numpy as np
import pytest
from scipy import stats

from lsml_dask import LSML
from lsml_dask.evaluate import mean_average_precision, purity_curve
from lsml_dask.evaluate.differences import Difference, difference, mean_score
from lsml_dask.search.evaluation import Evaluation
from lsml_dask.storage import schema
from lsml_dask.storage.clicks import Judgement, save_batch
from lsml_dask.storage.store import Store
from tests.support import index, masked_blobs, matrix, nearest

POINTS, CLASSES = masked_blobs(330)


def write(path, header, rows):
    path.write_text("\n".join([header, *(",".join(map(str, row)) for row in rows)]))
    return path


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Generation 1 has items 0–299 and was taught 0–29. Generation 2 has items 10–329 and was taught 30–119."""
    folder = tmp_path_factory.mktemp("evaluate")
    for items, taught, method in ((range(300), range(30), "lsml"), (range(10, 330), range(30, 120), "rca")):
        np.savez(folder / "x.npz", X=POINTS[items], ids=list(map(str, items)))
        labels = write(folder / "taught.csv", "id,label", ((row, f"kind {CLASSES[row]}") for row in taught))
        index(folder / "x.npz", folder / "store", labels=labels, method=method)
        np.save(folder / f"{method}.npy", matrix(folder / "store"))
    write(folder / "truth.csv", "id,label", ((row, f"kind {CLASSES[row]}") for row in range(10, 330)))
    return folder


def scores(points, classes, queries):
    return {
        "purity@20": pytest.approx(purity_curve(points, classes, 20, queries)[-1], abs=1e-3),
        "map": pytest.approx(mean_average_precision(points, classes, queries), abs=1e-3),
    }


def test_the_interval_of_a_mean_is_students():
    before, after = np.random.default_rng(0).random((2, 12))
    found = difference(mean_score(after), mean_score(before), np.arange(12))
    assert found[1:] == pytest.approx(stats.ttest_rel(after, before).confidence_interval(), abs=0.02)
    assert difference(mean_score(after), mean_score(before), np.arange(4)) is None


def test_untaught_queries_are_scored_before_smoothed_and_after(folder, lsml):
    found = lsml("evaluate", folder / "store", "--labels", folder / "truth.csv", "--json").json
    features = matrix(folder / "store", schema.FEATURES)
    untaught = np.r_[0:20, 110:320]
    spaces = {"before": features, "smoothed": LSML().fit_transform(features), "after": np.load(folder / "rca.npy")}
    for name, points in spaces.items():
        assert found[name] == scores(points, CLASSES[10:], untaught), name
    gain = found["gains"]["smoothed"]["map"]
    assert 0 < gain["low"] < gain["gain"] == pytest.approx(found["after"]["map"] - found["smoothed"]["map"])
    assert found["against"] is None and "better than smoothing alone" in found["verdict"]

    by_kind = {}
    for kind in range(6):
        queries = untaught[CLASSES[10:][untaught] == kind]
        after, before = (mean_average_precision(spaces[name], CLASSES[10:], queries) for name in ("after", "before"))
        by_kind[f"kind {kind}"] = after - before
    assert [kind["label"] for kind in found["kinds"]["gained"]] == sorted(by_kind, key=by_kind.get)[:2:-1]


def test_another_generation_is_scored_on_the_same_items_and_queries(folder, lsml):
    arguments = "evaluate", folder / "store", "--labels", folder / "truth.csv"
    found = lsml(*arguments, "--against", 1, "--json").json
    untaught = np.arange(120, 300) - 10
    assert found["queries"] == 180
    assert found["against"] == scores(np.load(folder / "lsml.npy")[10:], CLASSES[10:300], untaught)
    assert found["after"] == scores(np.load(folder / "rca.npy")[:290], CLASSES[10:300], untaught)
    turned = lsml(*arguments, "--generation", 1, "--against", 2).out
    assert "worse than generation 2" in turned and "Kinds that lost most mAP, against generation 2" in turned


def test_a_score_of_taught_items_is_never_called_a_gain(folder, lsml, tmp_path):
    implied = write(tmp_path / "pairs.csv", "a,b", ((row, row + 6) for row in range(30, 100)))
    for flags in (["--labels", folder / "taught.csv"], ["--pairs", implied]):
        ran = lsml("evaluate", folder / "store", *flags)
        assert "only show the fit" in ran.err and "cannot tell" in ran.out
        assert not any(line.startswith(("after", "change")) for line in ran.out.splitlines())
    assert lsml("evaluate", folder / "store", *flags, "--json").json["gains"] == {}


def test_a_named_column_wins_over_one_that_looks_like_ids(folder, lsml, tmp_path):
    rows = ((339 - row, CLASSES[row] % 2, row, CLASSES[row]) for row in range(10, 330))
    export = write(tmp_path / "export.csv", "id,label,object,choice", rows)
    named = "--id-column", "object", "--label-column", "choice"
    found = lsml("evaluate", folder / "store", "--labels", export, *named, "--json").json
    assert found["after"] == scores(np.load(folder / "rca.npy"), CLASSES[10:], np.r_[0:20, 110:320])


def test_marks_made_after_the_fit_are_used_and_their_bias_is_stated(folder, lsml):
    assert "no mark was made after the last fit" in lsml("evaluate", folder / "store").refusal
    shown = nearest(POINTS[10:], 10) + 10
    pairs = [(query, result) for query in range(200, 230) for result in shown[query - 10]]
    marks = [Judgement(str(a), str(b), bool(CLASSES[a] == CLASSES[b])) for a, b in pairs]
    save_batch(Store.open(folder / "store"), marks)
    ran = lsml("evaluate", folder / "store", "--json")
    assert ran.json["pairs"] == len({frozenset(pair) for pair in pairs})
    assert ran.json["gains"]["before"]["auc"]["low"] > 0.1 and "later marks" in ran.json["verdict"]
    assert "a loss proves nothing" in ran.err


def test_a_loss_on_later_marks_is_not_called_sure(store, lsml):
    index(POINTS, store, labels={str(row): CLASSES[row] for row in range(90)}, method="rca")
    shown = nearest(matrix(store), 10)
    pairs = [(query, result) for query in range(200, 230) for result in shown[query]]
    plain = np.linalg.norm(POINTS[:, None] - POINTS, axis=2)
    save_batch(
        Store.open(store),
        [Judgement(str(a), str(b), bool(plain[a, b] < np.median(plain[a, shown[a]]))) for a, b in pairs],
    )
    found = lsml("evaluate", store, "--json").json
    assert found["gains"]["before"]["auc"]["high"] < 0
    assert "showed no sure gain" in found["verdict"] and "worse" not in found["verdict"]


def test_a_gain_that_costs_the_first_results_is_said_to():
    gains = {"purity@20": Difference(-0.02, -0.03, -0.01), "map": Difference(0.1, 0.08, 0.12)}
    scores = {"before": {"purity@20": 0.9, "map": 0.5}, "after": {"purity@20": 0.88, "map": 0.6}}
    found = Evaluation(scores, {"before": gains}, "map", "99 queries", {}, curves={"after": np.ones(20)})
    assert "improved mAP" in found.verdict and found.verdict.endswith("But the first 20 results got worse.")
    assert found.plainly.endswith("between -3.0 and -1.0 points. Further down the lists, the results got better.")
