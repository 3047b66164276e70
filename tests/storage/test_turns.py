"""Flow runs take turns through the store."""

import json
import time

import pytest

from lsml_dask import LsmlError
from lsml_dask.storage import runs
from lsml_dask.storage.overlap import overlapped
from lsml_dask.storage.store import Store
from tests.support import wait_until


def test_runs_that_start_together_take_turns(place, caplog):
    store = Store.open(f"{place}/store", may_be_new=True)
    events = []

    def run(_):
        with runs.turn_at(store):
            events.append("in")
            wait_until(lambda: caplog.text.count("Waiting up to") >= 2)  # the turn lasts until the others want it
            events.append("out")

    store.establish()
    overlapped(run, range(3))
    assert events == ["in", "out"] * 3 and not list(store.files.walk("work"))


def test_a_wait_is_logged_and_bounded(store, monkeypatch, caplog):
    monkeypatch.setattr(runs, "TURN_SECONDS", 0.1)
    opened = Store.open(store, may_be_new=True)
    with runs.announced(opened), pytest.raises(LsmlError, match="still writing"), runs.turn_at(opened):
        pass
    assert "Waiting up to" in caplog.text and not store.exists()


def test_the_turn_of_a_run_on_a_lost_host_lapses(store, monkeypatch, caplog):
    monkeypatch.setattr(runs, "_SILENT_SECONDS", 1)
    opened = Store.open(store, may_be_new=True)
    beat = {"host": "other", "space": "other:1", "pid": 7, "time": time.time()}
    opened.files.write("work/lost/turn.json", json.dumps(beat).encode())
    with runs.turn_at(opened):
        assert "process 7 on other" in caplog.text
