"""A pipe that nobody writes stands for a file on a mount that has stalled."""

import os

import pytest

from lsml_dask import LsmlError
from lsml_dask.sources import fetching
from lsml_dask.storage.store import Store
from tests.support import at, index, name_of


def test_a_file_that_stalls_is_tried_again_on_the_next_run(photos, store, tmp_path):
    def stall():
        (photos / name_of(4)).rename(tmp_path / "kept")
        os.mkfifo(photos / name_of(4))

    assert index(photos, store, decode_timeout=1, progress=at("ingest", stall)).items == 29
    assert [skip.reason for skip in Store.open(store).generation().skips()] == ["cannot be read: no answer in 1 s"]
    (tmp_path / "kept").replace(photos / name_of(4))
    assert index(photos, store).added == 1


def test_a_file_that_stalls_costs_none_of_the_small_files_around_it(tmp_path):
    (tmp_path / "small").write_bytes(b"content")
    os.mkfifo(tmp_path / "stalled")
    paths = [str(tmp_path / ("stalled" if number == 20 else "small")) for number in range(30)]
    assert [at for at, file in enumerate(fetching.Fetcher(0.5).read(paths)) if file.content != b"content"] == [20]


def test_a_mount_that_stays_away_is_not_waited_for_file_by_file(tmp_path, monkeypatch):
    monkeypatch.setattr(fetching, "_MAX_STALLS", 2)
    os.mkfifo(tmp_path / "a.png")
    with pytest.raises(LsmlError, match=r"2 files in a row.*--decode-timeout"):
        list(fetching.Fetcher(0.1).read([str(tmp_path / "a.png")] * 1000))
