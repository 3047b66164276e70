"""The report, read as text."""

import re

import numpy as np

from lsml_dask.storage.clicks import Judgement, save_batch
from lsml_dask.storage.store import Store
from lsml_dask.web import charts
from tests.support import blobs, index, masked_blobs

LEGEND = r"</span>([^<]*)</li>"


def test_the_report_gives_the_figures_of_evaluate_a_legend_and_progress(tmp_path, store, lsml, monkeypatch):
    monkeypatch.setattr("lsml_dask.web.report.MAP_ITEMS", 60)
    monkeypatch.setenv("TTY_COMPATIBLE", "1")  # Progress is shown only on a terminal.
    points, labels = blobs(300, 2, spread=2)
    names = np.array(["jug", "<b>vase</b>", "$bowl$"])[labels]
    np.save(tmp_path / "x.npy", points)
    (truth := tmp_path / "truth.csv").write_text("".join(f"{row},{name}\n" for row, name in enumerate(names)))
    index(tmp_path / "x.npy", store, method="none")
    ran = lsml("report", store, tmp_path / "out.html", "--labels", truth)
    scores = lsml("evaluate", store, "--labels", truth, "--json").json
    page = (tmp_path / "out.html").read_text()
    assert f"<td>{scores['after']['purity@20']:.3f}</td><td>{scores['after']['map']:.3f}</td>" in page
    assert scores["verdict"] in page and "There is nothing to judge yet." in page
    assert re.findall(LEGEND, page) == ["jug", "&lt;b&gt;vase&lt;/b&gt;", "$bowl$"]
    assert all(stage in ran.err for stage in ("examples", "map", "scores"))


def test_the_first_screen_answers_by_the_best_evidence_there_is(tmp_path, store, lsml, monkeypatch):
    monkeypatch.setattr("lsml_dask.web.report.MAP_ITEMS", 10)
    points, labels = masked_blobs(240)
    np.save(tmp_path / "x.npy", points)
    (truth := tmp_path / "truth.csv").write_text("".join(f"{row},{label}\n" for row, label in enumerate(labels)))
    index(tmp_path / "x.npy", store, labels={str(row): labels[row] for row in range(90)}, method="rca")

    def summary(*flags):
        lsml("report", store, tmp_path / "out.html", *flags)
        return (tmp_path / "out.html").read_text().partition("</dl>")[0]

    assert "has not been shown yet" in (unproven := summary()) and "90 labels: “0”, “1”" in unproven
    assert "blind check" not in unproven, "there is no other generation to check against"
    assert ">Yes.<" in (proven := summary("--labels", truth)) and "On 150 untaught queries" in proven
    wrong = [Judgement(str(row), "0", False, shown_by=1, against=2) for row in range(100, 110)]
    right = [Judgement(str(row), "1", True, shown_by=2, against=1) for row in range(100, 110)]
    save_batch(Store.open(store), wrong + right)
    assert "No: a later index beat this one" in (blind := summary()) and "In a blind check of 20 answers" in blind


def test_the_report_stands_alone_even_without_the_source(photos, store, tmp_path, lsml):
    (photos / "bad.jpg").touch()
    index(photos, store, labels_from_folders=True, dim=10)
    photos.rename(tmp_path / "gone")
    lsml("report", store, tmp_path / "out.html")
    page = (tmp_path / "out.html").read_text()
    assert page.count('src="data:image/jpeg') == 6 * 17 and page.count('src="data:image/png') == 2
    assert page.count("src=") == page.count('src="data:') and "href=" not in page and "<script" not in page
    for words in ("contrastive,lsml", "30 labels", "only show the fit", "bad.jpg", "empty file", "ingest"):
        assert words in page


def test_the_legend_names_the_labels_that_were_taught(photos, store, tmp_path, lsml):
    index(photos, store, labels_from_folders=True, method="none", dim=2)
    for name in photos.glob("a/*"):
        name.unlink()
    index(photos, store, no_refit=True)
    lsml("report", store, tmp_path / "out.html")
    assert sorted(re.findall(LEGEND, (tmp_path / "out.html").read_text())) == ["b", "c"]


def test_no_colour_of_the_map_has_two_meanings():
    labels = np.repeat(np.arange(-1, 14), np.arange(1, 16))
    points, legend = charts.colouring(labels, [str(label) for label in range(14)])
    meanings = [dict(legend)[colour] for colour in points]
    assert meanings == ["no label" if n < 0 else "other labels" if n < 4 else str(n) for n in labels]
