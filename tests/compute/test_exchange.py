import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lsml_dask.compute import exchange
from lsml_dask.compute.keys import matched, sort_keys
from lsml_dask.compute.scratch import Scratch
from lsml_dask.compute.workspace import Inline, Workspace
from lsml_dask.ids import Lookup, keys_of
from lsml_dask.settings import GraphOptions
from lsml_dask.storage.disk import Disk


@pytest.fixture(params=[64, 2], ids=["direct", "relayed"])
def workspace(tmp_path, monkeypatch, request):
    monkeypatch.setattr(exchange, "MAX_SENDERS", request.param)
    return Workspace(Inline(), Scratch(Disk(str(tmp_path)), "work"), GraphOptions(part_rows=8))


@settings(max_examples=15)
@given(st.integers(0, 90).flatmap(lambda count: st.permutations(range(count))))
def test_scattering_undoes_any_permutation(workspace, order):
    array = np.random.default_rng(0).random((len(order), 3))
    order = np.array(order, int)
    np.testing.assert_array_equal(exchange.scatter(workspace, array[order], order)[:], array)


@settings(max_examples=15)
@given(st.lists(st.integers(0, 200), max_size=60), st.lists(st.integers(0, 200), max_size=60))
def test_keys_are_sorted_and_matched_as_in_memory(workspace, ours, theirs):
    keys = keys_of(map(str, ours))
    other = Lookup.of(keys_of(map(str, theirs)))
    lookup, repeat = sort_keys(workspace, keys)
    assert lookup.rows[:].tolist() == np.argsort(keys, kind="stable").tolist()
    assert repeat == next(((ours.index(key), row) for row, key in enumerate(ours) if key in ours[:row]), None)
    assert matched(workspace, lookup, other.exact)[:].tolist() == [theirs.index(k) if k in theirs else -1 for k in ours]


def test_requests_do_not_grow_with_the_square_of_the_parts(tmp_path, monkeypatch):
    reads = []
    read = Disk.read_ranges
    monkeypatch.setattr(Disk, "read_ranges", lambda *arguments: reads.append(1) or read(*arguments))
    workspace = Workspace(Inline(), Scratch(Disk(str(tmp_path)), "work"), GraphOptions(part_rows=100))
    order = np.arange(10_000).reshape(100, 100).T.ravel()  # every part has a row for every other
    assert (exchange.scatter(workspace, order, order)[:] == np.arange(10_000)).all()
    assert len(reads) <= 2 * 100**1.5 + 100
