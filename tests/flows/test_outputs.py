"""The files that a flow run is asked for are checked before its work begins."""

import os
import subprocess
import sys

import pytest

from lsml_dask import InputError
from lsml_dask.flows.outputs import Export, Neighbors, check_outputs
from lsml_dask.settings import Request
from lsml_dask.storage.store import Store


def test_a_parameter_is_a_path_a_table_or_a_list_and_may_be_empty():
    assert Neighbors.each_of("") == Neighbors.each_of(None) == []
    given = ["a.csv", {"path": "b.csv", "k": 3}, Neighbors(path="c.csv", view="glaze")]
    assert [(output.path, output.k) for output in Neighbors.each_of(given)] == [
        ("a.csv", 20),
        ("b.csv", 3),
        ("c.csv", 20),
    ]
    with pytest.raises(InputError, match=r"wher=.*no such option"):  # a misspelt filter must not publish everything
        Neighbors.each_of({"path": "a.csv", "wher": "status=shown"})


@pytest.mark.parametrize(
    ("outputs", "words"),
    [
        ([Neighbors(path="related.npz")], "ends in .csv or .parquet|ends in .parquet or .csv"),
        ([Neighbors(path="objects.csv")], "would change"),
        ([Export(path="labels.csv")], "would change"),
        ([Export(path="missing/items.csv")], "does not exist"),
        ([Neighbors(path="out.csv"), Export(path="./out.csv")], "Two outputs"),
        ([Export(path="items.csv", view="glaze")], "'glaze', which the store does not have"),
    ],
)
def test_a_file_that_cannot_be_written_is_refused_even_before_the_store_exists(outputs, words, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=words):
        check_outputs(outputs, "objects.csv", Store.open("store", may_be_new=True), Request(labels="labels.csv"))


def test_importing_the_package_and_its_flow_leaves_the_environment_as_it_was():
    program = "import os; before = dict(os.environ); import lsml_dask.flows.index; print(*os.environ.keys() - before)"
    environment = {name: value for name, value in os.environ.items() if name in ("PATH", "HOME", "PYTHONPATH")}
    ran = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True, text=True, check=True)
    assert set(ran.stdout.split()) <= {"KMP_DUPLICATE_LIB_OK"}  # which threadpoolctl sets
