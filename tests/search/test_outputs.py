"""What other programs get, each loaded with its own library."""

import json

import faiss
import numpy as np
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
import zarr

from lsml_dask import InputError, open_index
from lsml_dask.evaluate import mean_average_precision, purity_curve
from lsml_dask.storage import schema
from tests.support import SMALL_CELLS, add_photos, blobs, index, matrix, name_of, nearest, picture, start


def load(path):
    """Ids and embeddings."""
    if path.suffix == ".npz":
        return np.load(path)["ids"].tolist(), np.load(path)["embeddings"]
    if path.suffix == ".faiss":
        return json.loads(path.with_suffix(".faiss.ids.json").read_text()), faiss.read_index(str(path)).reconstruct_n()
    table = pq.read_table(path) if path.suffix == ".parquet" else pyarrow.csv.read_csv(path)
    vectors = table["embedding"].to_pylist() if path.suffix == ".parquet" else np.column_stack(table.columns[1:])
    return table["id"].to_pylist(), np.array(vectors, np.float32)


@pytest.mark.parametrize("suffix", [".npz", ".parquet", ".csv", ".faiss"])
def test_an_export_of_any_generation_finds_the_same_neighbours(photos, taught, tmp_path, lsml, suffix):
    expected, embeddings = open_index(taught).query(id=name_of(29), k=5), matrix(taught)
    index(photos, taught, dim=3)
    out = tmp_path / f"out{suffix}"
    assert lsml("export", taught, out, "--generation", 1).status == 0
    ids, vectors = load(out)
    np.testing.assert_array_equal(vectors, embeddings)
    assert [ids[row] for row in nearest(vectors, 5)[ids.index(name_of(29))]] == [result.id for result in expected]
    lsml("export", taught, out)
    assert load(out)[1].shape == (30, 3) and not list(tmp_path.glob(".*"))


def test_plain_zarr_reads_a_generation(taught, tmp_path, lsml):
    group = zarr.open(taught / lsml("info", taught, "--json").json["path"], mode="r")
    lsml("export", taught, tmp_path / "out.npz")
    for name in ("ids", "embeddings"):
        assert group[name][:].tolist() == np.load(tmp_path / "out.npz")[name].tolist()


@pytest.mark.parametrize("suffix", [".parquet", ".csv"])
def test_the_neighbours_table_agrees_with_query(tmp_path, store, suffix, client):
    np.savez(tmp_path / "x.npz", X=blobs(400)[0].round(0), ids=[f"n{row}" for row in range(400)])
    index(tmp_path / "x.npz", store, method="lsml", set=SMALL_CELLS)
    out, opened = tmp_path / f"out{suffix}", open_index(store)
    assert start("neighbors", store, out, "-k", 7, "--scheduler", client.scheduler.address).wait() == 0
    rows = (pq.read_table if suffix == ".parquet" else pyarrow.csv.read_csv)(out).to_pylist()
    found = {(row["id"], row["rank"]): (row["neighbor_id"], np.float32(row["distance"])) for row in rows}
    assert found == {(f"n{n}", rank): r for n in range(400) for rank, r in enumerate(opened.query(id=f"n{n}", k=7), 1)}


def test_transformed_images_query_an_outside_index_as_the_store_would(taught, tmp_path, lsml):
    new = add_photos(tmp_path / "new", range(40, 46))
    (new / "bad.jpg").touch()
    assert "bad.jpg" in lsml("transform", taught, new, tmp_path / "new.parquet").err
    lsml("export", taught, tmp_path / "all.faiss")
    (names, vectors), ids = load(tmp_path / "new.parquet"), load(tmp_path / "all.faiss")[0]
    np.testing.assert_array_equal(vectors, open_index(taught).transform([new / name for name in names]))
    for name, rows in zip(names, faiss.read_index(str(tmp_path / "all.faiss")).search(vectors, 5)[1], strict=True):
        assert {ids[row] for row in rows} == {result.id for result in open_index(taught).query(new / name, 5)}


def test_vectors_are_queried_and_transformed_from_a_file(tmp_path, store, lsml):
    points = blobs(110)[0]
    np.save(tmp_path / "x.npy", points[:100])
    np.save(tmp_path / "new.npy", points[100:])
    np.save(tmp_path / "narrow.npy", points[100:, :3])
    index(tmp_path / "x.npy", store, method="lsml", dim=5)
    answers = [
        json.loads(line) for line in lsml("query", store, "--vectors", tmp_path / "new.npy", "--json").out.splitlines()
    ]
    assert answers == [
        {"query": str(row), "results": [result._asdict() for result in open_index(store).query(point)]}
        for row, point in enumerate(points[100:])
    ]
    lsml("transform", store, tmp_path / "new.npy", tmp_path / "out.npz")
    np.testing.assert_array_equal(load(tmp_path / "out.npz")[1], open_index(store).transform(points[100:]))
    assert "vectors of 8 numbers" in lsml("query", store, "--vectors", tmp_path / "narrow.npy").refusal
    assert np.isfinite(open_index(store).query(np.full(8, 1e9))[0].distance)
    with pytest.raises(InputError, match="built from vectors"):
        open_index(store).query(picture(0))


def test_evaluate_leaves_taught_items_out_and_says_when_none_remain(photos, taught, tmp_path, lsml):
    names = sorted(map(name_of, range(30)))
    (truth := tmp_path / "truth.csv").write_text("".join(f"{name},{name[0]}\n" for name in names))
    scores, labels = lsml("evaluate", taught, "--labels", truth, "--json").json, [name[0] for name in names]
    untaught = [names.index(name_of(n)) for n in range(15, 30)]
    for when, spec in (("before", schema.FEATURES), ("after", schema.EMBEDDINGS)):
        points = matrix(taught, spec)
        expected = purity_curve(points, labels, 20, untaught)[-1], mean_average_precision(points, labels, untaught)
        assert (scores[when]["purity@20"], scores[when]["map"]) == pytest.approx(expected)
    index(photos, taught, labels=truth)
    assert "no untaught query" in lsml("evaluate", taught, "--labels", truth).err


def test_the_report_stands_alone_even_without_the_source(photos, taught, tmp_path, lsml):
    (photos / "bad.jpg").touch()
    index(photos, taught, method="auto", labels_from_folders=True)
    photos.rename(tmp_path / "gone")
    lsml("report", taught, tmp_path / "out.html")
    page = (tmp_path / "out.html").read_text()
    assert page.count('src="data:image/jpeg') == 6 * 17 and page.count('src="data:image/png') == 2
    assert page.count("src=") == page.count('src="data:') and "href=" not in page and "<script" not in page
    assert all(
        words in page for words in ("contrastive,lsml", "Learned from 30 labels", "bad.jpg", "empty file", "publish")
    )
