"""Arrays as sources."""

import os

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import zarr

from lsml_dask import LsmlError, open_index
from lsml_dask.compute.workspace import Workspace
from lsml_dask.numbering import Numbering
from lsml_dask.settings import Settings
from lsml_dask.sources import arrays
from lsml_dask.sources.kinds import list_source
from lsml_dask.sources.shards import Shard
from lsml_dask.storage import schema
from lsml_dask.storage.locations import open_files
from lsml_dask.storage.store import Store
from tests.support import at, blobs, index, matrix, picture, stored

POINTS = blobs(50)[0].astype(np.float16)


def parquet_of(path, points, ids=None, **options):
    vectors = pa.FixedSizeListArray.from_arrays(points.ravel(), points.shape[1])
    pq.write_table(pa.table({"v": vectors} | ({} if ids is None else {"key": ids})), path, **options)


WRITERS = {
    "x.npy": lambda path: np.save(path, POINTS),
    "fortran.npy": lambda path: np.save(path, np.asfortranarray(POINTS.astype(">f8"))),
    "x.npz": lambda path: np.savez_compressed(path, X=POINTS),
    "x.zarr": lambda path: zarr.create_array(path, data=POINTS, chunks=(7, 3)),
    "group.zarr": lambda path: zarr.create_group(path).create_array("X", data=POINTS),
    "x.parquet": lambda path: parquet_of(path, POINTS, row_group_size=12),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_kind_of_array_gives_its_rows_in_order(name, tmp_path, store):
    WRITERS[name](tmp_path / name)
    outcome = index(tmp_path / name, store, dim=0, chunk_size=17)
    assert (outcome.items, outcome.decoded, list(stored(store))) == (50, 0, [str(row) for row in range(50)])
    np.testing.assert_array_equal(matrix(store, schema.FEATURES), POINTS)


@pytest.mark.parametrize("options", [{}, {"method": "2dsml", "set": "pixels.colour=true"}, {"features": "ccv"}])
def test_a_stack_of_images_answers_a_query_by_file(tmp_path, store, options):
    np.savez(tmp_path / "x.npz", images=[picture(n, (9, 6)) for n in range(20)], ids=[f"n{n}" for n in range(20)])
    picture(4, (9, 6)).save(tmp_path / "query.png")
    index(tmp_path / "x.npz", store, **options)
    assert open_index(store).query(tmp_path / "query.png")[0] == ("n4", pytest.approx(0, abs=1e-4))


@pytest.mark.parametrize("change", [{"X": -POINTS}, {"ids": np.arange(50)[::-1]}], ids=["values", "ids"])
def test_an_array_that_changes_during_a_run_is_not_indexed(tmp_path, store, change):
    path = tmp_path / "x.npz"
    arrays = {"X": POINTS, "ids": np.arange(50)}
    np.savez(path, **arrays)
    with pytest.raises(LsmlError, match="changed while"):
        index(path, store, progress=at("ingest", lambda: np.savez(path, **arrays | change)))


def test_a_rewritten_array_is_compared_row_by_row(tmp_path, store):
    np.save(tmp_path / "x.npy", POINTS[:40])
    index(tmp_path / "x.npy", store)
    np.save(tmp_path / "x.npy", POINTS[:40])
    assert not index(tmp_path / "x.npy", store).committed
    np.save(tmp_path / "x.npy", np.vstack([-POINTS[:2], POINTS[2:]]))
    outcome = index(tmp_path / "x.npy", store)
    assert (outcome.added, outcome.changed, outcome.removed) == (10, 2, 0)


def test_adding_a_shard_reads_only_it_and_shifts_no_id(place, tmp_path, monkeypatch):
    def put(name, rows):
        np.save(tmp_path / "draft", rows)
        open_files(place).write(f"shards/{name}", (tmp_path / "draft.npy").read_bytes())

    put("b.npy", POINTS[:20])
    put("deep/c.npy", POINTS[20:40].astype(np.float64) + 1e-3)
    source = f"{place}/shards/**/*.npy"
    store = f"{place}/store"
    opened = set()
    original = Shard.open
    index(source, store, dim=0)
    before = stored(store)
    put("a.npy", POINTS[40:])
    monkeypatch.setattr(Shard, "open", lambda shard: opened.add(shard.location) or original(shard))
    assert index(source, store).added == 10
    assert opened == {f"{place}/shards/a.npy"}
    after = stored(store)
    assert all(np.array_equal(after[name], row) for name, row in before.items())
    assert {"a.npy:0", "b.npy:19", "deep/c.npy:3"} < after.keys()


def test_parquet_shards_carry_their_own_ids(tmp_path, store, lsml):
    parquet_of(tmp_path / "1.parquet", POINTS[:30], list(range(100, 130)))
    parquet_of(tmp_path / "2.parquet", POINTS[30:], list(range(200, 220)))
    index(tmp_path / "*.parquet", store, vector_column="v", id_column="key", dim=0)
    np.testing.assert_array_equal(stored(store)["205"], POINTS[35])
    parquet_of(tmp_path / "3.parquet", POINTS[:2], [7, 103])
    message = lsml("index", tmp_path / "*.parquet", "--store", store).refusal
    assert "'103'" in message and "1.parquet row 3" in message and "3.parquet row 1" in message


@pytest.mark.parametrize("suffix", ["parquet", "npz"])
def test_several_columns_of_vectors_lie_side_by_side(tmp_path, suffix):
    def write(name, cut):
        columns = {
            "shape": POINTS[:, :cut],
            "colour": POINTS[:, cut:],
            "key": np.char.add(name, np.arange(50).astype(str)),
        }
        np.savez(tmp_path / f"{name}.npz", **columns)
        pq.write_table(pa.table({key: list(values) for key, values in columns.items()}), tmp_path / f"{name}.parquet")

    def listed():
        settings = Settings(vector_column=["colour", "shape"], id_column="key")
        return list_source(Workspace(), str(tmp_path / f"*.{suffix}"), settings, os.devnull)

    write("a", 5)
    listing = listed()
    ((_, batch),) = listing.batches(Numbering.counting(50), 100)
    assert (listing.vector_facets, listing.id_of(3)) == ({"colour": 3, "shape": 5}, "a3")
    np.testing.assert_array_equal(batch.load(0, 0).contents, np.roll(POINTS, 3, axis=1))
    write("b", 4)
    with pytest.raises(LsmlError, match="has vectors of the widths"):
        listed()


def test_queries_give_a_stores_facets_in_any_order(tmp_path, store, lsml):
    columns = {"shape": list(POINTS[:, :5].astype("f4")), "colour": list(POINTS[:, 5:].astype("f4"))}
    pq.write_table(pa.table(columns), tmp_path / "x.parquet")
    pq.write_table(pa.table(columns).select(["colour", "shape"])[7:8], tmp_path / "query.parquet")
    index(tmp_path / "x.parquet", store, vector_column=["shape", "colour"], method="none")
    assert Store.open(store).generation().manifest.recipe.columns == {"shape": slice(0, 5), "colour": slice(5, 8)}
    assert lsml("query", store, "--vectors", tmp_path / "query.parquet", "--json").json["results"][0]["id"] == "7"
    assert not index(store.parent / "x.parquet", store).committed


def with_nan(path):
    np.save(path, np.where(np.arange(50)[:, None] == 37, np.nan, POINTS))


@pytest.mark.parametrize(
    ("name", "write", "words"),
    [
        ("x.npy", with_nan, "row 37 holds nan"),
        ("x.npy", lambda path: np.save(path, POINTS[0]), "shape (8,)"),
        ("x.npy", lambda path: np.save(path, POINTS[:0]), "no rows"),
        ("x.npy", lambda path: np.save(path, POINTS.astype(object)), "pickled"),
        ("x.npy", lambda path: np.save(path, POINTS.astype(str)), "not real numbers"),
        ("x.npy", lambda path: np.save(path, np.zeros((2, 5000))), "5,000 dimensions"),
        ("x.npy", lambda path: (np.save(path, POINTS), os.truncate(path, 500)), "cut short"),
        ("x.npy", lambda path: path.write_text("text"), "Cannot read"),
        ("x.npz", lambda path: np.savez(path, data=POINTS), "It has: data"),
        ("x.npz", lambda path: np.savez(path, X=POINTS, ids=[1]), "ids has shape"),
        ("x.zarr", lambda path: path.mkdir(), "not a zarr"),
        ("x.parquet", lambda path: pq.write_table(pa.table({"v": [[1.0, 2], [3.0]]}), path), "row 1 has 1 values"),
        ("x.pdf", lambda path: path.touch(), "not a source"),
        ("*.npy", lambda path: None, "matches"),
    ],
)
def test_a_bad_array_is_refused_and_leaves_no_store(tmp_path, store, lsml, name, write, words):
    write(tmp_path / name)
    assert words in lsml("index", tmp_path / name, "--store", store).refusal
    assert not store.exists()


def test_an_array_that_the_user_names_is_never_replaced_by_the_usual_one(tmp_path, store, lsml):
    np.savez(source := tmp_path / "v.npz", X=POINTS, shape=POINTS[:, :2])
    assert "no column 'shapes'" in lsml("index", source, "--store", store, "--vector-column", "shapes").refusal
    assert "its ids are row numbers" in lsml("index", source, "--store", store, "--id-column", "key").err


def test_a_damaged_chunk_of_a_zarr_source_is_one_message(tmp_path, store, lsml):
    zarr.create_array(tmp_path / "v.zarr", data=np.eye(30), chunks=(10, 30))
    (tmp_path / "v.zarr/c/1/0").write_bytes(b"rot")
    assert "v.zarr" in lsml("index", tmp_path / "v.zarr", "--store", store).refusal


@pytest.mark.parametrize(("shape", "words"), [((2**31, 2), "2,147,483,648 items"), ((10**6, 4097), "4,097 dimensions")])
def test_a_size_past_a_limit_is_refused_from_the_header(tmp_path, store, lsml, shape, words):
    with open(tmp_path / "x.npy", "wb") as file:  # with no rows to read
        np.lib.format.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": shape})
    assert words in lsml("index", tmp_path / "x.npy", "--store", store).refusal


@pytest.mark.parametrize("name", ["set.parquet", "set"])
def test_a_dataset_folder_is_read_with_its_partitions(place, tmp_path, name):
    table = pa.table({"id": np.arange(50), "v": list(POINTS.astype("f4")), "year": 1900 + np.arange(50) // 20})
    pq.write_to_dataset(table, tmp_path / "written", partition_cols=["year"])
    for path in (tmp_path / "written").rglob("*.parquet"):
        open_files(place).write(f"{name}/{path.relative_to(tmp_path / 'written')}", path.read_bytes())
    for litter in ("_SUCCESS", "_temporary/0.parquet"):
        open_files(place).write(f"{name}/{litter}", b"")
    index(f"{place}/{name}", store := f"{place}/store", dim=0, keep_column="year")
    np.testing.assert_array_equal(matrix(store, schema.FEATURES), POINTS)
    assert {result.id for result in open_index(store).query(id="0", where="year>1901")} == set(map(str, range(40, 50)))


STACK = np.array([picture(number, (9, 6)) for number in range(20)])
TENSORS = {
    "vectors": (POINTS, pa.FixedShapeTensorArray.from_numpy_ndarray(POINTS)),
    "batches of one": (POINTS, pa.FixedShapeTensorArray.from_numpy_ndarray(POINTS[:, None].copy())),
    "images": (STACK, pa.FixedShapeTensorArray.from_numpy_ndarray(STACK)),
    "permuted": (
        STACK,
        pa.ExtensionArray.from_storage(
            pa.fixed_shape_tensor(pa.uint8(), (3, 6, 9), permutation=(1, 2, 0)),
            pa.FixedSizeListArray.from_arrays(STACK.transpose(0, 3, 1, 2).ravel(), 162),
        ),
    ),
    "lists of lists": (STACK[..., 0], pa.array(STACK[..., 0].tolist(), pa.list_(pa.list_(pa.uint8())))),
}


@pytest.mark.parametrize("kind", TENSORS)
def test_a_tensor_column_gives_its_array(tmp_path, kind):
    expected, column = TENSORS[kind]
    pq.write_table(pa.table({"image": column}), tmp_path / "x.parquet", row_group_size=7)
    listing = list_source(Workspace(), str(tmp_path / "x.parquet"), Settings(), os.devnull)
    ((_, batch),) = listing.batches(Numbering.counting(12, 3), 100)
    np.testing.assert_array_equal(batch.load(0, 0).contents, expected[3:15])


def test_naming_one_row_of_a_huge_array_costs_no_memory_for_the_others():
    row = Numbering.counting(1, 10**12 - 5)
    ((covered, (piece,)),) = arrays._packed(["shard"], np.array([0, 10**12]), row, 1)
    assert covered.equals(row) and piece.rows.equals(row)
