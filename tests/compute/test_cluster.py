"""A running cluster is checked before any work starts, and a local one fits its container."""

import os
import sys
from contextlib import ExitStack, contextmanager

import pytest
from distributed import Client, LocalCluster

from lsml_dask import InputError
from lsml_dask.compute.cluster import local_client, open_executor
from lsml_dask.compute.workspace import usable_cores
from lsml_dask.settings import Request
from tests.servers import running
from tests.support import index


@contextmanager
def one_worker(folder, setup):
    """A scheduler here, and a worker process that first runs `setup`."""
    with LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster:
        program = f"{setup}\nfrom distributed.cli.dask_worker import main\nmain()"
        flags = "--no-nanny", "--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0"
        command = [sys.executable, "-c", program, cluster.scheduler_address, *flags]
        with running(command, folder / "log", cwd=folder), Client(cluster, set_as_default=False) as client:
            yield client


@pytest.mark.parametrize(
    ("setup", "words"),
    [
        ("import sys; sys.modules['lsml_dask'] = None", "has none"),
        ("import lsml_dask; lsml_dask.__version__ = '0.0'", "has 0.0"),
    ],
)
def test_a_worker_without_this_release_is_named(photos, store, tmp_path, setup, words):
    with one_worker(tmp_path, setup) as client, pytest.raises(InputError, match=f"tcp://127.0.0.1:.* {words}"):
        index(photos, store, client=client)
    assert not store.exists()


@pytest.mark.skipif(not os.path.exists("/proc/self/cwd"), reason="needs a path that differs between processes")
@pytest.mark.parametrize("unseen", ["source", "store"])
def test_a_worker_that_cannot_see_a_location_is_named(photos, store, tmp_path, client, monkeypatch, unseen):
    monkeypatch.chdir(tmp_path)
    locations = {"source": photos, "store": store}
    locations[unseen] = f"/proc/self/cwd/{locations[unseen].name}"
    with pytest.raises(InputError, match=f"cannot see the {unseen}"):
        index(**locations, client=client)
    assert not store.exists()


@pytest.mark.parametrize(("cpus", "memory", "workers"), [(2, 64 << 30, 2), (64, 3 << 30, 3), (64, 1 << 20, 1)])
def test_local_workers_fit_the_limits_that_dask_reads_from_the_container(monkeypatch, cpus, memory, workers):
    monkeypatch.setattr("dask.system.cpu_count", lambda: cpus)
    monkeypatch.setattr("distributed.system.memory_limit", lambda: memory)
    with ExitStack() as stack:
        assert open_executor(stack, Request(), None, {}, "os").processes == workers
        assert open_executor(stack, Request(workers=5), None, {}, "os").processes == 5
        assert usable_cores() == cpus


def test_local_workers_leave_the_callers_environment_as_it_was(monkeypatch):
    for name in ["MKL_NUM_THREADS", "PYTHONHASHSEED", *(name for name in os.environ if "DASK" in name)]:
        monkeypatch.delenv(name, raising=False)  # an earlier test's own cluster may have set them
    monkeypatch.setenv("OMP_NUM_THREADS", "7")
    before = dict(os.environ)
    with local_client(1) as client:
        assert list(client.run(os.getenv, "MKL_NUM_THREADS").values()) == ["1"]
    assert dict(os.environ) == before
