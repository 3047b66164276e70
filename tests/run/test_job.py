"""The main job, on real workers and on the paths that large collections take."""

import json
import subprocess
import sys

import numpy as np
import pytest

from lsml_dask import LSML, open_index
from lsml_dask.compute.scratch import ScratchTable
from lsml_dask.compute.workspace import Threads
from lsml_dask.evaluate import purity_curve, sample_labels, sample_pairs
from lsml_dask.methods.registry import METHODS
from lsml_dask.neighbors import centroids
from lsml_dask.storage import schema
from tests.support import (
    SMALL_CELLS,
    add_photos,
    blobs,
    encoded,
    index,
    matrix,
    name_of,
    nearest,
    overlap,
    picture,
    start,
    stored_graph,
    write_pairs,
)

POINTS, LABELS = blobs(900, spread=1.8)
FEW = sample_labels(LABELS, 25)
SMALL_REGIONS = {"graph": SMALL_CELLS["graph"] | {"region_rows": 200}}


@pytest.fixture
def vectors(tmp_path):
    """A source, and the options that teach it."""
    np.save(tmp_path / "x.npy", POINTS)
    (tmp_path / "labels.csv").write_text("".join(f"{row},{FEW[row]}\n" for row in np.flatnonzero(FEW >= 0)))
    pairs = [*((*p, 1) for p in sample_pairs(LABELS, 30)), *((*p, 0) for p in sample_pairs(LABELS, 9, similar=False))]
    (tmp_path / "pairs.csv").write_text("".join(f"{a},{b},{similar}\n" for a, b, similar in pairs))
    return tmp_path / "x.npy", {"labels": tmp_path / "labels.csv", "pairs": tmp_path / "pairs.csv"}


def test_the_command_indexes_a_folder_on_workers_and_answers_a_query(photos, store, tmp_path):
    options = "--pairs", write_pairs(tmp_path / "pairs.csv"), "--method", "lsml", "--memory-limit", "2GiB", "--json"
    out, err = start("index", photos, "--store", store, *options).communicate()
    outcome = json.loads(out)
    assert [outcome[key] for key in ("generation", "items", "added", "decoded", "method")] == [1, 30, 30, 30, "lsml"]
    assert {"ingest", "features", "graph", "learn", "publish"} <= outcome["seconds"].keys()
    assert "Warning" not in err and not list((store / "work").iterdir() if (store / "work").exists() else [])
    out, _ = start("query", store, photos / name_of(7), "-k", 3, "--json").communicate()
    assert json.loads(out)["results"][0] == {"id": name_of(7), "distance": 0}


def test_a_script_needs_no_main_guard(photos, tmp_path):
    (tmp_path / "script.py").write_text(
        "import lsml_dask\nprint(lsml_dask.build_index('photos', 'store', workers=1).items)"
    )
    assert subprocess.run([sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True).stdout == "30\n"


@pytest.mark.parametrize("layout", [None, SMALL_REGIONS], ids=["exact", "regions"])
def test_workers_and_chunk_sizes_change_nothing(vectors, tmp_path, client, layout):
    source, taught = vectors
    ways = [{"chunk_size": 900}, {"chunk_size": 97, "client": client}]
    for number, way in enumerate(ways):
        index(source, tmp_path / str(number), method="weighted-rca,lsml", set=layout, **taught, **way)
    for spec in (schema.EMBEDDINGS, schema.FEATURES):
        np.testing.assert_array_equal(matrix(tmp_path / "0", spec), matrix(tmp_path / "1", spec))
    assert client.status == "running"


def test_parts_change_nothing(vectors, tmp_path):
    source, taught = vectors
    index(source, tmp_path / "whole", method="lsml", labels=taught["labels"], dim=0)
    index(source, tmp_path / "split", method="lsml", labels=taught["labels"], dim=0, set="graph.part_rows=100")
    np.testing.assert_allclose(matrix(tmp_path / "split"), matrix(tmp_path / "whole"), atol=1e-5, rtol=4e-5)
    np.testing.assert_allclose(matrix(tmp_path / "whole"), LSML().fit_transform(POINTS, FEW), atol=1e-5, rtol=2e-5)


def test_cells_and_districts_keep_the_quality_of_exact_search(vectors, tmp_path, monkeypatch):
    source, taught = vectors
    monkeypatch.setattr(centroids, "_FLAT_CELLS", 20)
    index(source, tmp_path / "exact", method="lsml", **taught)
    index(source, tmp_path / "cells", method="lsml", set=SMALL_CELLS, **taught)
    exact, by_cells = (purity_curve(matrix(tmp_path / name), LABELS)[-1] for name in ("exact", "cells"))
    assert by_cells > exact - 0.01 > purity_curve(POINTS, LABELS)[-1] + 0.03
    assert overlap(stored_graph(tmp_path / "cells"), nearest(POINTS, 30)) > 0.95
    opened = open_index(tmp_path / "cells")
    found = [[int(result.id) for result in opened.query(id=row)] for row in range(900)]
    assert overlap(found, nearest(matrix(tmp_path / "cells"), 20)) > 0.95


def test_the_seams_between_regions_cost_little(vectors, tmp_path):
    source, taught = vectors
    for name, layout in (("one", SMALL_CELLS), ("five", SMALL_REGIONS)):
        index(source, tmp_path / name, method="lsml", set=layout, **taught)
    one = matrix(tmp_path / "one")
    five = matrix(tmp_path / "five")
    assert 0 < np.linalg.norm(five - one) < 0.25 * np.linalg.norm(one - matrix(tmp_path / "one", schema.FEATURES))
    assert purity_curve(five, LABELS)[-1] > purity_curve(one, LABELS)[-1] - 0.01


@pytest.mark.parametrize("method", ["lsml", "s3ml"])
def test_no_task_reads_more_as_the_collection_grows(tmp_path, monkeypatch, method):
    """With four times the items, in parts of the same size. Reading a byte an item would show."""
    read = ScratchTable.read
    sizes = []

    def counted(*arguments):
        sizes[-1][1] += (rows := read(*arguments)).nbytes
        return rows

    def one_by_one(self, function, jobs, *shared):
        for job in jobs:
            sizes.append([function.__name__, 0])
            result = function(job, *shared)
            sizes.append(["client", 0])
            yield result

    def most_read(count):
        sizes[:] = [["client", 0]]
        np.save(source := tmp_path / f"{count}.npy", np.random.default_rng(0).random((count, 2)))
        layout = {"graph": {"exact_below": 1, "cell_rows": 256, "part_rows": 2048, "region_rows": 2048}}
        index(source, tmp_path / str(count), method=method, pairs=tmp_path / "pairs.csv", set=layout, chunk_size=2048)
        return dict(sorted(sizes))

    monkeypatch.setattr(ScratchTable, "read", counted)
    monkeypatch.setattr(Threads, "map", one_by_one)
    (tmp_path / "pairs.csv").write_text("".join(f"{n},{n + 1}\n" for n in range(0, 40, 2)))
    small = most_read(8192)
    large = most_read(32768)
    # These are far below their caps at this size.
    sampled = {"nearness", "_sample", "_send_by_district", "_fit", "_send_means", "_fit_rule"}
    assert {name for name in large if large[name] - small.get(name, 0) > 32768 - 8192} <= sampled | {"client"}


@pytest.mark.parametrize(
    "method", [*(m for m in METHODS if m != "2dsml"), "none", "auto", "lsml,rca", "lrml,lsml,llma"]
)
def test_any_chain_places_an_indexed_vector_on_its_stored_embedding(vectors, store, method):
    source, taught = vectors
    index(source, store, method=method, set=SMALL_CELLS | {"kernel-rca": {"n_landmarks": 50}}, **taught)
    embeddings = matrix(store)
    np.testing.assert_allclose(open_index(store).transform(POINTS[::9]), embeddings[::9], atol=1e-4 * embeddings.std())
    assert open_index(store).query(POINTS[5], 1)[0].id == "5"


def test_2dsml_alone_implies_pixels_and_no_pca(photos, store, lsml):
    index(photos, store, method="2dsml", set="pixels.size=6x8")
    facts = lsml("info", store, "--json").json
    assert (facts["features"]["name"], facts["dimensions"]) == ("pixels", 48)


def test_a_resized_copy_finds_its_original_among_items_that_learning_merged(tmp_path, store):
    for number in range(30):
        (tmp_path / "in" / name_of(number)).parent.mkdir(parents=True, exist_ok=True)
        picture(number, (240, 160)).save(tmp_path / "in" / name_of(number))
    index(tmp_path / "in", store, labels_from_folders=True, method="lsml")
    for number in range(30):
        results = open_index(store).query(encoded(picture(number, (240, 160)).resize((180, 120))), 5)
        assert results[0].id == name_of(number)
        assert [result.distance for result in results] == sorted(result.distance for result in results)


@pytest.mark.parametrize("method", ["auto", "lsml", "2dsml", "kernel-rca,lsml-paper"])
@pytest.mark.parametrize("count", [1, 2, 3])
def test_tiny_archives_work_and_k_may_exceed_them(tmp_path, store, lsml, count, method):
    index(
        add_photos(tmp_path / "in", range(0, 3 * count, 3)),
        store,
        labels_from_folders=True,
        method=method,
        set="pixels.size=4x4",
    )
    others = [result.id for result in open_index(store).query(id=name_of(0), k=50)]
    assert sorted(others) == [name_of(n) for n in range(3, 3 * count, 3)]
    assert len(open_index(store).query(picture(99), 50)) == count
    for command, name in (("neighbors", "n.parquet"), ("export", "e.npz"), ("report", "r.html")):
        assert lsml(command, store, tmp_path / name).status == 0


@pytest.mark.parametrize("distinct", [1, 7])
def test_thousands_of_copies_give_finite_results(tmp_path, store, distinct):
    np.save(tmp_path / "x.npy", np.tile(POINTS[:distinct], (9100 // distinct, 1)))
    (tmp_path / "pairs.csv").write_text("".join(f"{n},{2 * n + 7}\n" for n in range(40)))
    index(tmp_path / "x.npy", store, pairs=tmp_path / "pairs.csv", method="lsml")
    assert np.isfinite(matrix(store)).all() and len(np.unique(matrix(store), axis=0)) <= distinct
    assert len({result.id for result in open_index(store).query(id=70)} - {"70"}) == 20


@pytest.mark.parametrize("dim", [0, 60])
@pytest.mark.parametrize(("scale", "offset"), [(1e6, 0), (1e-6, 0), (1, 1e8)])
def test_scale_and_offset_change_no_neighbours(vectors, tmp_path, scale, offset, dim):
    source, taught = vectors
    np.save(tmp_path / "moved.npy", POINTS * scale + offset)
    for path in (source, tmp_path / "moved.npy"):
        index(path, tmp_path / path.stem, method="lsml", dim=dim, pairs=taught["pairs"])
    assert overlap(nearest(matrix(tmp_path / "moved"), 20), nearest(matrix(tmp_path / "x"), 20)) > 0.99


def test_learning_improves_retrieval_on_corel(data, store, tmp_path, lsml, client):
    paths = sorted((data / "corel1k").glob("*/*.jpg"))
    names = np.array([f"{p.parent.name}/{p.name}" for p in paths])
    classes = [p.parent.name for p in paths]
    (tmp_path / "pairs.csv").write_text("".join(f"{a},{b}\n" for a, b in names[sample_pairs(classes, 500)]))
    (tmp_path / "truth.csv").write_text(
        "".join(f"{name},{label}\n" for name, label in zip(names, classes, strict=True))
    )
    index(data / "corel1k", store, pairs=tmp_path / "pairs.csv", method="lsml", set=SMALL_CELLS, client=client)
    scores = lsml("evaluate", store, "--labels", tmp_path / "truth.csv", "--json").json
    assert scores["after"]["purity@20"] > 0.8 > 0.72 > scores["before"]["purity@20"]
