import csv

import numpy as np
import pyarrow.parquet as pq
import pytest

from lsml_dask.search import prediction
from lsml_dask.storage import schema
from lsml_dask.storage.store import Store
from tests.support import add_photos, blobs, index, name_of

POINTS, CLASSES = blobs(200, spread=0.5)
NAMES = ["007", '=jug, "blue"', "théière"]


def write_labels(path, labels):
    with open(path, "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("id", "label"), *labels.items()])
    return path


@pytest.fixture
def build(tmp_path, store):
    def run(numbers=range(150), labels=None, **options):
        np.savez(tmp_path / "in.npz", X=POINTS[list(numbers)], ids=[f"n{number}" for number in numbers])
        if labels:
            options["labels"] = write_labels(tmp_path / "labels.csv", labels)
        return index(tmp_path / "in.npz", store, **{"method": "none"} | options)

    return run


@pytest.fixture
def predict(lsml, store, tmp_path):
    def run(*flags):
        ran = lsml("predict", store, tmp_path / "out.parquet", "--workers", 0, *flags)
        assert ran.status == 0, ran.err
        return {row.pop("id"): row for row in pq.read_table(tmp_path / "out.parquet").to_pylist()}

    return run


def truth(numbers):
    return {f"n{number}": NAMES[CLASSES[number]] for number in numbers}


def column(rows, name):
    return {item: row[name] for item, row in rows.items() if row[name] is not None}


def test_a_wrong_label_is_doubted_though_it_was_learned_and_its_file_is_gone(
    build, predict, tmp_path, monkeypatch, lsml, store
):
    monkeypatch.setattr(prediction, "TASK_ROWS", 32)
    build(labels=(given := truth(range(45)) | {"n3": NAMES[1]}), method="lsml")
    (tmp_path / "labels.csv").unlink()
    doubts = column(rows := predict(), "doubt")
    assert list(column(rows, "label").items()) == list(truth(range(150)).items()) and column(rows, "given") == given
    assert doubts.keys() == given.keys() and doubts.pop("n3") > 0.9 and max(doubts.values()) < 0.3
    assert all(1 / 3 < confidence <= 1 for confidence in column(rows, "confidence").values())
    lsml("predict", store, tmp_path / "out.csv", "--workers", 0)
    header, *lines = csv.reader((tmp_path / "out.csv").read_text("utf-8").splitlines())
    assert header == ["id", "label", "confidence", "given", "doubt"] and lines[-1][3:] == ["", ""]
    assert [line[1] for line in lines[:3]] == ["007", "'" + NAMES[1], NAMES[2]]


def test_names_follow_their_items_through_nights_and_forgetting(build, predict, lsml, store):
    build(labels=truth(range(12)) | {"n12": "alone"}, refit="never")
    build(numbers := [*range(2, 150), 160])
    lsml("forget", store, "n12")
    assert list(column(rows := predict(), "label").items()) == list(truth(n for n in numbers if n != 12).items())
    assert column(rows, "given") == truth(range(2, 12))
    assert "alone" not in Store.open(store).generation().fitted[schema.CLASS_NAMES.under(schema.TAUGHT)][:].tolist()
    build(range(1, 200))
    assert column(predict(), "label") == truth(n for n in range(1, 200) if n != 12)


def test_a_renamed_label_is_new_and_each_view_and_generation_has_its_own(build, predict):
    build(labels={"n0": "a", "n1": "b"})
    assert build(labels={"n0": "a", "n1": "c"}).committed and not build().committed
    build(labels={"n0": "x", "n1": "y"}, view="other")
    found = (predict(*flags)["n4"]["label"] for flags in ([], ["--generation", 1], ["--view", "other"]))
    assert list(found) == ["c", "b", "y"]


def test_a_label_that_stands_alone_is_kept_and_doubted(build, predict, lsml, store, tmp_path):
    build(labels=truth(range(30)) | {"n30": "0O7"})
    assert (row := predict()["n30"])["label"] == "0O7" and row["doubt"] > 0.9
    assert "only one item has: 1, such as '0O7'" in lsml("predict", store, tmp_path / "out.csv", "--workers", 0).err


def test_labels_count_without_a_refit_and_one_name_is_enough(build, predict):
    build(refit="never")
    build(labels=truth(range(0, 30, 3)))
    rows = predict()
    assert set(column(rows, "label").values()) == {NAMES[0]}
    confidences = np.array(list(column(rows, "confidence").values()))
    assert confidences[CLASSES[:150] == 0].mean() > 0.7 and confidences[CLASSES[:150] > 0].max() < 0.3


def test_no_labels_are_refused_and_so_is_writing_over_them(build, lsml, store, tmp_path):
    build()
    assert "no labels" in lsml("predict", store, tmp_path / "out.csv", "--workers", 0).refusal
    assert not (tmp_path / "out.csv").exists()
    build(labels=truth(range(6)))
    before = (tmp_path / "labels.csv").read_bytes()
    assert "--labels" in lsml("predict", store, tmp_path / "labels.csv", "--workers", 0).refusal
    assert (tmp_path / "labels.csv").read_bytes() == before


def test_folders_and_a_file_name_the_classes(photos, store, tmp_path, predict):
    labels = write_labels(tmp_path / "labels.csv", {name_of(0): "b"})
    index(photos, store, labels=labels, labels_from_folders=True, method="none")
    index(add_photos(photos, [31]), store, no_refit=True)
    rows = predict()
    assert column(rows, "given") == {name_of(n): name_of(n)[0] for n in [*range(30), 31]} | {name_of(0): "b"}
    doubts = column(rows, "doubt")
    assert rows[name_of(31)]["label"] == "b" and max(doubts, key=doubts.get) == name_of(0)


def test_evaluate_takes_the_names_of_columns(build, lsml, store, tmp_path):
    build()
    (path := tmp_path / "wide.csv").write_text("id,maker,kind\n" + "".join(f"n{n},m,{n % 3}\n" for n in range(90)))
    assert lsml("evaluate", store, "--labels", path, "--label-column", "kind", "--json").json["after"]["map"] > 0.9
    path.write_text("a,b,clicked\nn0,n3,1\nn0,n1,0\n")
    assert lsml("evaluate", store, "--pairs", path, "--similar-column", "clicked", "--json").json["after"]["auc"] == 1
