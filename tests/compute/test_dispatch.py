"""Real schedulers and workers that are lost, paused or late."""

import errno
import os
import signal
import sys
from contextlib import ExitStack, contextmanager

import dask
import pytest
from distributed import Client, LocalCluster

from lsml_dask import InputError, LsmlError
from lsml_dask.compute import dispatch
from lsml_dask.compute.dispatch import Cluster
from tests.servers import running
from tests.support import (
    add_photos,
    free_port,
    index,
    is_gone,
    sealed_rows,
    start,
    wait_until,
    with_hostile_decoder,
)

ON_LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}


@contextmanager
def cluster_of(workers, **options):
    with (
        LocalCluster(n_workers=workers, threads_per_worker=1, **ON_LOOPBACK | options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def brisk(monkeypatch):
    monkeypatch.setattr(dispatch, "_LOOK_SECONDS", 0.1)
    monkeypatch.setattr(dispatch, "_FETCH_SECONDS", 2)
    monkeypatch.setattr(dispatch, "_IDLE_WARNING_SECONDS", 0.2)


def fail_at_first(job, folder, error):
    with open(folder / str(job), "a") as tries:
        if tries.write(".") and tries.tell() == 1 and job == 2:
            raise error
    return job


def test_a_task_is_tried_again_only_if_its_fault_may_pass(client, tmp_path_factory):
    for error in (ConnectionError("SlowDown"), OSError(errno.ESTALE, "Stale file handle")):
        assert list(Cluster(client).map(fail_at_first, range(4), tmp_path_factory.mktemp("t"), error)) == [0, 1, 2, 3]
    for error in (InputError("bad"), OSError(errno.ENOSPC, "No space"), FileNotFoundError("gone")):
        with pytest.raises(type(error)):
            list(Cluster(client).map(fail_at_first, range(4), tmp_path_factory.mktemp("t"), error))


def test_results_of_any_size_come_back_in_order(client):
    def result(job):
        return [None, b"", 0, "small", b"large" * 100_000][job % 7 % 5]

    assert list(Cluster(client).map(result, range(40))) == list(map(result, range(40)))


@pytest.mark.parametrize("fate", ["lost", "paused"])
def test_a_cluster_with_no_running_worker_ends_the_run_after_a_warning(fate, brisk, caplog):
    def pause(dask_worker):
        dask_worker.memory_manager.memory_pause_fraction = 1e-6

    pausing = dask.config.set({"distributed.worker.memory.pause": 0.8})  # the shared local cluster turns that off
    with pausing, cluster_of(1, processes=False, protocol="tcp", memory_limit="1TB") as client:
        results = Cluster(client, worker_timeout=1).map(abs, range(10_000))
        assert next(results) == 0
        client.cluster.scale(0) if fate == "lost" else client.run(pause)
        with pytest.raises(LsmlError, match=r"For 1 s the cluster has had no worker.*--worker-timeout"):
            list(results)
    assert "no running worker. Waiting up to" in caplog.text


def test_the_first_worker_is_awaited_as_long_as_the_flag_says(photos, store, brisk):
    with cluster_of(0) as client, pytest.raises(LsmlError, match=r"For 0\.5 s"):
        index(photos, store, client=client, worker_timeout=0.5)
    assert not store.exists()


def test_an_adaptive_cluster_starts_from_no_worker(photos, store):
    with cluster_of(0, processes=False, protocol="tcp") as client:
        client.cluster.adapt(minimum=0, maximum=1, interval="100ms", wait_count=50)
        assert index(photos, store, client=client, method="none", worker_timeout=60).items == 30


def test_more_tasks_are_sent_once_more_workers_have_joined(brisk):
    with cluster_of(1, processes=False, protocol="tcp") as client:
        results = Cluster(client).map(abs, range(1_000_000))
        next(results)
        before = len(client.futures)
        client.cluster.scale(6)
        assert wait_until(lambda: next(results) and len(client.futures) > 2 * before, 20)
        results.close()


@pytest.mark.parametrize("ending", [list, lambda results: results.throw(InputError("The first cause"))])
def test_a_client_that_has_closed_hides_no_error(ending, brisk):
    with cluster_of(1, processes=False, protocol="tcp") as client:
        results = Cluster(client).map(abs, range(10_000))
        next(results)
    with pytest.raises(LsmlError, match="is lost" if ending is list else "The first cause"):
        ending(results)


@pytest.mark.parametrize("victim", ["scheduler", "command"])
def test_a_lost_scheduler_or_ctrl_c_is_one_message(victim, tmp_path, store):
    source, address = add_photos(tmp_path / "photos", range(60)), f"tcp://127.0.0.1:{(port := free_port())}"
    slow, program = with_hostile_decoder(tmp_path) | {"DAWDLE": "0.2"}, [sys.executable, "-m", "dask"]
    flags = "--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0"
    hasty = slow | {"DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "10s"}
    with ExitStack() as stack:
        if victim == "scheduler":
            scheduler = stack.enter_context(
                running([*program, "scheduler", "--port", port, *flags], tmp_path / "1.log")
            )
            worker = [*program, "worker", address, "--no-nanny", "--nthreads", 1, *flags]
            stack.enter_context(running(worker, tmp_path / "2.log", env=slow))
        where = ("--scheduler", address) if victim == "scheduler" else ("--workers", 1)
        run = start("index", source, "--store", store, "--chunk-size", 2, *where, env=hasty, start_new_session=True)
        wait_until(lambda: sealed_rows(store), pause=0.1)
        family = run.children(recursive=True)
        scheduler.kill() if victim == "scheduler" else os.killpg(run.pid, signal.SIGINT)  # as a terminal does
        _, err = run.communicate(timeout=100)
    said = [line for line in err.splitlines() if not line.startswith(("survey", "ingest"))]
    expected = (1, f"error: The dask scheduler at {address} is lost") if victim == "scheduler" else (130, "Stopping.")
    assert len(said) == 1 and run.returncode == expected[0] and said[0].startswith(expected[1]), err
    wait_until(lambda: all(map(is_gone, family)), 20)
