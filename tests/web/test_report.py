import re

import numpy as np

from lsml_dask.web import charts
from tests.support import blobs, index

LEGEND = r"</span>([^<]*)</li>"


def test_the_report_gives_the_figures_of_evaluate_a_legend_and_progress(tmp_path, store, lsml, monkeypatch):
    monkeypatch.setattr("lsml_dask.web.report.MAP_ITEMS", 60)
    points, labels = blobs(2300, 2, spread=2)
    names = np.array(["jug", "<b>vase</b>", "$bowl$"])[labels]
    np.save(tmp_path / "x.npy", points)
    (truth := tmp_path / "truth.csv").write_text("".join(f"{row},{name}\n" for row, name in enumerate(names)))
    index(tmp_path / "x.npy", store, method="none")
    ran, scores = (
        lsml("report", store, tmp_path / "out.html", "--labels", truth),
        lsml("evaluate", store, "--labels", truth, "--json").json,
    )
    page = (tmp_path / "out.html").read_text()
    assert f"<td>{scores['after']['purity@20']:.3f}</td><td>{scores['after']['map']:.3f}</td>" in page
    assert scores["queries"] == 2300 and "2300 queries" in page
    assert re.findall(LEGEND, page) == ["jug", "&lt;b&gt;vase&lt;/b&gt;", "$bowl$"]
    assert all(stage in ran.err for stage in ("examples", "map", "scores"))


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
