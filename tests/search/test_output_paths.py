"""No command writes over the store or its inputs, and no cell or name of a file means something else."""

import csv
import os

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from lsml_dask import InputError
from lsml_dask.search.outputs import output_path
from lsml_dask.search.tabular import widened, write_table
from lsml_dask.storage.store import Store
from tests.support import blobs, index

SUFFIXES = [".csv", ".npz", ".parquet"]
POINTS = blobs(40)[0]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Build a store whose views read a glob of shards, labels, metadata and a folder of Parquet files."""
    folder = tmp_path_factory.mktemp("inputs")
    for name in ("shards", "parts", "elsewhere"):
        (folder / name).mkdir()
    np.savez(folder / "shards/1.npz", X=POINTS[:20], ids=list(map(str, range(20))))
    np.savez(folder / "elsewhere/linked.npz", X=POINTS[20:], ids=list(map(str, range(20, 40))))
    (folder / "shards/2.npz").symlink_to(folder / "elsewhere/linked.npz")
    (folder / "labels.csv").write_text("id,label\n0,a\n3,a\n")
    (folder / "metadata.csv").write_text("id,year\n0,1900\n")
    pq.write_table(pa.table({"id": list(map(str, range(40))), "v": list(POINTS)}), folder / "parts/0.parquet")
    index(folder / "shards/*.npz", folder / "store", metadata=folder / "metadata.csv", method="none")
    index(folder / "parts", folder / "store", view="other", labels=folder / "labels.csv", method="none")
    (folder / "link.csv").symlink_to(folder / "labels.csv")
    (folder / "door").symlink_to(folder / "store")
    os.link(folder / "labels.csv", folder / "hard.csv")
    return folder


@pytest.mark.parametrize(
    "name",
    [
        *("labels.csv", "shards/../labels.csv", "link.csv", "hard.csv", "metadata.csv"),
        *("shards/1.npz", "shards/new.npz", "elsewhere/linked.npz", "parts/0.parquet", "parts/new.parquet"),
        *("store/out.csv", "door/commits/out.csv"),
    ],
)
def test_an_input_of_any_view_is_no_output(folder, monkeypatch, name):
    monkeypatch.chdir(folder)
    with pytest.raises(InputError, match=r"would change|inside the store"):
        output_path(name, SUFFIXES, Store.open("store"))


@pytest.mark.parametrize("name", ["out.csv", "shards/out.csv", "parts/out.csv", "elsewhere/out.npz", "store.csv"])
def test_a_file_beside_the_inputs_may_be_written(folder, name):
    assert output_path(str(folder / name), SUFFIXES, Store.open(folder / "store")) == folder / name


def test_every_command_refuses_before_it_writes(folder, lsml, monkeypatch):
    monkeypatch.chdir(folder)
    np.savez("queries.npz", X=POINTS)
    for command in ("export", "neighbors", "predict"):
        assert "reads as --labels" in lsml(command, "store", "labels.csv", "--view", "other").refusal
    assert "an input of this command" in lsml("transform", "store", "queries.npz", "queries.npz").refusal
    for command, name in (("report", "out.html"), ("export", "out.onnx")):
        assert "inside the store" in lsml(command, "store", f"store/{name}").refusal
    assert (folder / "labels.csv").read_text() == "id,label\n0,a\n3,a\n"


def test_a_table_may_be_written_among_pictures_again_and_again(photos, store, lsml):
    index(photos, store)
    assert [lsml("export", store, photos / "items.parquet").status for _ in range(2)] == [0, 0]


def test_text_stays_text_in_csv_however_arrow_holds_it(tmp_path):
    kinds = [pa.string(), pa.large_string(), pa.string_view(), pa.binary(), pa.large_binary(), pa.binary(4), pa.json_()]
    columns = [pa.array(["=1+1", None], kind) for kind in kinds] + [pa.array(["=1+1", None]).dictionary_encode()]
    table = pa.table([*columns, pa.array([-1, 2]), pa.array([b"\xff", b""])], [f"={n}" for n in range(10)])
    write_table(tmp_path / "out.csv", [table])
    header, first, second = csv.reader((tmp_path / "out.csv").open())
    assert header == [f"'={n}" for n in range(10)]
    assert first == ["'=1+1"] * 8 + ["-1", "\\xff"] and second == [""] * 8 + ["2", ""]


def test_no_two_columns_get_one_name():
    metadata = pa.table({"id": [1], "metadata_id": [2], "removed": [3], "year": [4]})
    table = widened(pa.table({"id": [0]}), metadata, reserved=["removed"])
    assert table.to_pylist() == [
        {"id": 0, "metadata_metadata_id": 1, "metadata_id": 2, "metadata_removed": 3, "year": 4}
    ]
