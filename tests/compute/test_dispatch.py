"""Real schedulers and workers that are lost, paused or late."""

import os
import signal
import sys
from contextlib import ExitStack, contextmanager

import cloudpickle
import dask
import pytest
from distributed import Client, LocalCluster, get_worker

from lsml_dask import InputError, LsmlError
from lsml_dask.compute import dispatch
from lsml_dask.compute.bundles import run_bundle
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


def test_results_of_any_size_come_back_in_order(client):
    def result(job):
        return [None, b"", 0, "small", b"large" * 300_000][job % 7 % 5]

    assert list(Cluster(client).map(result, range(40))) == list(map(result, range(40)))


def test_jobs_with_no_result_all_run(client, tmp_path):
    def touch(job):
        sum(range(20_000))  # so that they take about equally long
        (tmp_path / str(job)).touch(exist_ok=False)

    assert list(Cluster(client).map(touch, range(500))) == [None] * 500
    assert len(list(tmp_path.iterdir())) == 500


def test_the_scheduler_sees_a_few_tasks_however_many_jobs_there_are(client):
    def task_of(job):
        return get_worker().get_current_task()

    assert len(set(Cluster(client).map(task_of, range(10_000)))) < 100


def test_the_error_that_is_raised_is_that_of_the_first_job_to_have_one(client):
    def check(job):
        if job >= 700:
            raise InputError(f"row {job}")

    with pytest.raises(InputError, match="row 700"):
        list(Cluster(client).map(check, range(5000)))


def test_jobs_that_a_task_hands_back_run_once_and_keep_their_place(client, tmp_path):
    def result(job):
        (tmp_path / str(job)).touch(exist_ok=False)
        return job, bytes(600_000 if 200 <= job < 230 else 0)  # far more than the first jobs let one expect

    assert [job for job, _ in Cluster(client).map(result, range(400))] == list(range(400))


def test_a_cancelled_task_begins_no_further_job(client, tmp_path):
    def wait_for_cancellation(job):
        (tmp_path / str(job)).touch()
        task = get_worker().state.tasks[get_worker().get_current_task()]
        wait_until(lambda: task.state == "cancelled", 20)

    call = cloudpickle.dumps((wait_for_cancellation, ()))
    future = client.submit(run_bundle, call, cloudpickle.dumps([0, 1]), 100)
    wait_until((tmp_path / "0").exists)
    future.cancel()
    wait_until(lambda: not any(client.run(lambda dask_worker: len(dask_worker.active_threads)).values()))
    assert not (tmp_path / "1").exists()


@pytest.mark.parametrize("fate", ["lost", "paused"])
def test_a_cluster_with_no_running_worker_ends_the_run_after_a_warning(fate, brisk, caplog):
    def pause(dask_worker):
        dask_worker.memory_manager.memory_pause_fraction = 1e-6

    pausing = dask.config.set({"distributed.worker.memory.pause": 0.8})  # the shared local cluster turns that off
    with pausing, cluster_of(1, processes=False, protocol="tcp", memory_limit="1TB") as client:
        results = Cluster(client, worker_timeout=1).map(bytes, [200_000] * 10_000)
        assert next(results) == bytes(200_000)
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
        results = Cluster(client).map(lambda _: (get_worker().address, bytes(200_000)), range(1_000_000))
        workers = {next(results)[0]}
        client.cluster.scale(3)
        while len(workers) < 3:
            workers.add(next(results)[0])
        results.close()


@pytest.mark.parametrize("ending", [list, lambda results: results.throw(InputError("The first cause"))])
def test_a_client_that_has_closed_hides_no_error(ending, brisk):
    with cluster_of(1, processes=False, protocol="tcp") as client:
        results = Cluster(client).map(bytes, [200_000] * 10_000)
        next(results)
    with pytest.raises(LsmlError, match="is lost" if ending is list else "The first cause"):
        ending(results)


@pytest.mark.parametrize("victim", ["scheduler", "command"])
def test_a_lost_scheduler_or_ctrl_c_is_one_message(victim, tmp_path, store):
    source = add_photos(tmp_path / "photos", range(60))
    port = free_port()
    address = f"tcp://127.0.0.1:{port}"
    slow = with_hostile_decoder(tmp_path) | {"DAWDLE": "0.2"}
    program = [sys.executable, "-m", "dask"]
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
