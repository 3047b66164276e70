"""What other programs get, each loaded with its own library."""

import json

import faiss
import numpy as np
import onnx
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
import zarr

from lsml_dask import InputError, open_index
from tests.support import SMALL_CELLS, add_photos, blobs, index, matrix, name_of, nearest, picture, start


def load(path):
    """Return the ids and the embeddings of an export."""
    if path.suffix == ".npz":
        return np.load(path)["ids"].tolist(), np.load(path)["embeddings"]
    if path.suffix == ".faiss":
        return json.loads(path.with_suffix(".faiss.ids.json").read_text()), faiss.read_index(str(path)).reconstruct_n()
    table = pq.read_table(path) if path.suffix == ".parquet" else pyarrow.csv.read_csv(path)
    vectors = table["embedding"].to_pylist() if path.suffix == ".parquet" else np.column_stack(table.columns[1:])
    return table["id"].to_pylist(), np.array(vectors, np.float32)


def test_an_export_of_any_generation_finds_the_same_neighbours(photos, taught, tmp_path, lsml):
    expected = [result.id for result in open_index(taught).query(id=name_of(29), k=5)]
    embeddings = matrix(taught)
    index(photos, taught, dim=3)
    for suffix in (".npz", ".parquet", ".csv", ".faiss"):
        out = tmp_path / f"out{suffix}"
        assert lsml("export", taught, out, "--generation", 1).status == 0
        ids, vectors = load(out)
        np.testing.assert_array_equal(vectors, embeddings)
        assert [ids[row] for row in nearest(vectors, 5)[ids.index(name_of(29))]] == expected
        lsml("export", taught, out)
        assert load(out)[1].shape == (30, 3) and not list(tmp_path.glob(".*"))


def test_plain_zarr_reads_a_generation(taught, tmp_path, lsml):
    group = zarr.open(taught / lsml("info", taught, "--json").json["path"], mode="r")
    lsml("export", taught, tmp_path / "out.npz")
    for name in ("ids", "embeddings"):
        assert group[name][:].tolist() == np.load(tmp_path / "out.npz")[name].tolist()


def test_the_neighbours_table_agrees_with_query(tmp_path, store, lsml, client):
    np.savez(tmp_path / "x.npz", X=blobs(400)[0].round(0), ids=[f"n{row}" for row in range(400)])
    index(tmp_path / "x.npz", store, method="lsml", set=SMALL_CELLS)
    opened = open_index(store)
    expected = {(f"n{n}", rank): r for n in range(400) for rank, r in enumerate(opened.query(id=f"n{n}", k=7), 1)}
    on_cluster = start("neighbors", store, tmp_path / "out.parquet", "-k", 7, "--scheduler", client.scheduler.address)
    assert on_cluster.wait() == lsml("neighbors", store, tmp_path / "out.csv", "-k", 7).status == 0
    for table in (pq.read_table(tmp_path / "out.parquet"), pyarrow.csv.read_csv(tmp_path / "out.csv")):
        rows = table.to_pylist()
        assert {(row["id"], row["rank"]): (row["neighbor_id"], np.float32(row["distance"])) for row in rows} == expected


def test_transformed_images_query_an_outside_index_as_the_store_would(taught, tmp_path, lsml):
    new = add_photos(tmp_path / "new", range(40, 46))
    (new / "bad.jpg").touch()
    assert "bad.jpg" in lsml("transform", taught, new, tmp_path / "new.parquet").err
    lsml("export", taught, tmp_path / "all.faiss")
    names, vectors = load(tmp_path / "new.parquet")
    ids = load(tmp_path / "all.faiss")[0]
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


def test_a_file_of_queries_gives_the_stores_column_or_else_its_only_one(tmp_path, store, lsml):
    wanted, other = (list(blobs(40, seed=seed)[0]) for seed in (0, 1))
    pq.write_table(pyarrow.table({"other": other, "wanted": wanted}), tmp_path / "x.parquet")
    pq.write_table(pyarrow.table({"query": wanted}), tmp_path / "renamed.parquet")
    index(tmp_path / "x.parquet", store, vector_column="wanted", method="none")

    def firsts(name, *flags):
        lines = lsml("query", store, "--vectors", tmp_path / name, "--json", *flags).out.splitlines()
        return [json.loads(line)["results"][0]["id"] for line in lines]

    assert firsts("x.parquet") == firsts("renamed.parquet") == open_index(store).ids.tolist()
    assert firsts("x.parquet", "--vector-column", "other") == [open_index(store).query(row)[0].id for row in other]


@pytest.mark.parametrize("are_unit", [False, True])
def test_a_query_is_scaled_where_the_store_has_cosine_or_unit_vectors(tmp_path, store, lsml, are_unit):
    points = blobs(90)[0] * np.arange(1, 91)[:, None]
    unit = points / np.linalg.norm(points, axis=1, keepdims=True)
    index((unit if are_unit else points)[:80], store, cosine=not are_unit, method="none", dim=0)
    np.save(tmp_path / "long.npy", 20 * points[80:])
    expected = np.argsort(-unit[80:] @ unit[:80].T)[:, :10].astype(str).tolist()
    lines = lsml("query", store, "--vectors", tmp_path / "long.npy", "-k", 10, "--json").out.splitlines()
    assert [[result["id"] for result in json.loads(line)["results"]] for line in lines] == expected
    assert [[result.id for result in found] for found in open_index(store).query_batch(points[80:], 10)] == expected


def test_parquet_and_onnx_files_say_which_store_view_and_fit_they_belong_to(photos, taught, tmp_path, lsml):
    def origin(store, *flags):
        lsml("export", store, tmp_path / "items.parquet", *flags)
        lsml("export", store, tmp_path / "transform.onnx", *flags)
        stamped = {
            key.decode(): value.decode() for key, value in pq.read_schema(tmp_path / "items.parquet").metadata.items()
        }
        assert (
            stamped.items()
            <= {entry.key: entry.value for entry in onnx.load(tmp_path / "transform.onnx").metadata_props}.items()
        )
        return [stamped[f"lsml.{key}"] for key in ("store", "view", "fit")]

    first = origin(taught)
    index(add_photos(photos, [40]), taught, no_refit=True)
    lsml("forget", taught, name_of(29))
    assert origin(taught) == first and all(first)
    index(photos, taught, view="other", method="none")
    assert np.equal(origin(taught, "--view", "other"), first).tolist() == [True, False, False]
    index(photos, tmp_path / "another", method="none")
    assert np.equal(origin(tmp_path / "another"), first).tolist() == [False, True, False]
