from collections import deque

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lsml_dask.arrays import spans
from lsml_dask.compute.scratch import Scratch
from lsml_dask.compute.tables import Held
from lsml_dask.compute.workspace import Inline, Workspace
from lsml_dask.storage.locations import open_files


@pytest.fixture
def workspace(tmp_path):
    return Workspace(Inline(), Scratch(open_files(tmp_path), "work"))


@given(st.integers(1, 400), st.sampled_from([1, 700]), st.integers(10, 500), st.data())
def test_a_scratch_table_reads_as_its_array_does(workspace, count, width, part_rows, data):
    array = np.random.default_rng(count).random((count, width))
    table = workspace.table(array.shape, array.dtype, spans(count, part_rows))
    table[:] = array
    rows = np.array(data.draw(st.lists(st.integers(0, count - 1))), int)
    span = slice(*data.draw(st.slices(count)).indices(count)[:2])
    np.testing.assert_array_equal(table[rows], array[rows])
    np.testing.assert_array_equal(table[span], array[span])


def test_a_held_part_answers_as_its_table_does(workspace):
    values = np.arange(40.0).reshape(20, 2)
    held = Held(workspace.share(values), slice(5, 12))
    for rows in (slice(5, 12), slice(6, 8), slice(3, 8), slice(11, 13), slice(None), np.array([[4, 5], [12, 11]])):
        np.testing.assert_array_equal(held[rows], values[rows])


def test_two_tasks_cannot_share_a_part(workspace):
    with pytest.raises(ValueError, match="not whole parts"):
        workspace.table((10, 1), float, spans(10, 4))[2:6] = np.zeros((4, 1))


def test_a_table_takes_its_files_with_it(workspace, tmp_path):
    table = workspace.share(np.ones((3, 3)))
    assert list((tmp_path / "work").iterdir())
    del table
    assert not list((tmp_path / "work").iterdir())


def test_in_a_run_tasks_delete_them_since_a_finalizer_must_not_wait_for_a_server(workspace, tmp_path):
    workspace.unused = deque()
    kept, dropped = (workspace.share(np.ones((3, 3))) for _ in range(2))
    del dropped
    assert workspace.run("small", abs, [-1]) == [1]
    assert len(list(workspace.scratch.files.walk("work"))) == 2
    assert workspace.run("large", abs, range(-500, 0)) == list(range(500, 0, -1))
    assert len(list(workspace.scratch.files.walk("work"))) == 1 and kept[:].all()
    (tmp_path / "work" / "heartbeat.json").touch()
    workspace.tidy()
    assert [entry.key for entry in workspace.scratch.files.walk("work")] == ["work/heartbeat.json"]


def test_no_one_task_deletes_a_whole_large_table(workspace):
    table = workspace.table((5, 1), float, spans(5, 1))
    table[:] = np.ones((5, 1))
    folders = [*workspace.scratch.folders(), "work/gone"]
    assert [len(litter.keys) for litter in workspace.scratch.litter(folders, 3)] == [2, 2, 1]
