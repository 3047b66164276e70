"""Run tasks on dask workers: a cluster that is started when first needed, or one that is already running."""

import gc
import logging
import signal
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from importlib import import_module
from typing import TYPE_CHECKING, Any, TypeVar

from lsml_dask.compute.dispatch import Cluster
from lsml_dask.compute.workspace import Executor, Threads, usable_cores
from lsml_dask.errors import InputError, LsmlError
from lsml_dask.settings import Request
from lsml_dask.storage.locations import is_url, locate, open_files
from lsml_dask.version import __version__

if TYPE_CHECKING:
    from distributed import Client

T = TypeVar("T")

_FEW_TASKS = 4
_MIN_MEMORY = 400 << 20
_LOCAL_CONFIG = {
    # Tasks return little, so there is nothing to spill, and a worker paused for its own use of memory never resumes.
    "distributed.worker.memory.target": False,
    "distributed.worker.memory.spill": False,
    "distributed.worker.memory.pause": False,
    # dask has glibc return freed memory at once, and every NumPy temporary then pays for its page faults anew.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": 192 << 20,
    "distributed.nanny.pre-spawn-environ.MALLOC_MMAP_THRESHOLD_": 32 << 20,
    "distributed.nanny.pre-spawn-environ.MALLOC_ARENA_MAX": 1,
    # Watching themselves costs the processes a share of the cores that the tasks could use.
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "500ms",
    "distributed.admin.system-monitor.interval": "10s",
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.client.scheduler-info-interval": "60s",
    "distributed.scheduler.active-memory-manager.start": False,
    "distributed.worker.memory.monitor-interval": "500ms",
    "distributed.admin.large-graph-warning-threshold": "1GB",
}


class LocalWorkers:
    """Worker processes on this machine. They start with the first task, so a run with nothing to do starts none."""

    def __init__(self, stack: ExitStack, request: Request, preload: str) -> None:
        self._stack, self._count, self._preload = stack, request.workers or usable_cores(), preload
        self._memory_limit, self._timeout = _parse_memory(request.memory_limit), request.worker_timeout
        self._cluster: Cluster | None = None
        self.startup_seconds = 0.0
        self.sparing = False  # if so, a few tasks run on threads, which is quicker than starting workers for them
        self.patience = 0.0  # while sparing, so do any tasks for this many seconds

    @property
    def processes(self) -> int:
        return self._count

    def map(self, function: Callable[..., T], jobs: Sequence[Any], *shared: Any) -> Iterator[T]:
        while jobs and self._cluster is None and self.sparing and (self.patience > 0 or len(jobs) <= _FEW_TASKS):
            began, few, jobs = time.perf_counter(), jobs[:_FEW_TASKS], jobs[_FEW_TASKS:]
            yield from Threads(self._count).map(function, few, *shared)
            self.patience -= time.perf_counter() - began
        if jobs:
            yield from self._started().map(function, jobs, *shared)

    def _started(self) -> Cluster:
        if self._cluster is None:
            began = time.perf_counter()
            client = self._stack.enter_context(local_client(self._count, self._memory_limit))
            client.run(_warm_up, self._preload)
            self._cluster = Cluster(client, self._timeout)
            self.startup_seconds = time.perf_counter() - began
        return self._cluster


def _parse_memory(text: str | None) -> int:
    from dask.utils import parse_bytes

    try:
        size = parse_bytes(text) if text else 0
    except ValueError:
        size = -1
    if text and size < _MIN_MEMORY:
        raise InputError(f"--memory-limit {text}: give a size of at least 400MiB, such as 2GiB.")
    return size


@contextmanager
def local_client(workers: int, memory_limit: int = 0) -> Iterator["Client"]:
    import dask
    from distributed import Client, LocalCluster

    with (
        dask.config.set(_LOCAL_CONFIG),
        _main_hidden(),
        LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            memory_limit=memory_limit,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            worker_dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs=logging.CRITICAL,
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def _warm_up(module: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl+C reaches every process, and the client stops its workers
    import_module(module)
    gc.freeze()  # or every full collection walks all that was just imported


@contextmanager
def _main_hidden() -> Iterator[None]:
    """Keep spawned workers from running the caller's script again, so that it needs no `__main__` guard."""
    main = vars(sys.modules["__main__"])
    saved: dict[str, Any] = {name: main[name] for name in ("__file__", "__spec__") if name in main}
    main.pop("__file__", None)
    main["__spec__"] = None
    try:
        yield
    finally:
        main.update(saved)


def open_executor(
    stack: ExitStack, request: Request, client: "Client | None", needed: dict[str, str], preload: str
) -> Executor:
    """Where the request says to run. Workers of a running cluster must see each of the `needed` locations.

    Local workers import the module `preload` as they start.
    """
    if client is None and not request.scheduler:
        if request.workers == 0:
            return Threads()
        return LocalWorkers(stack, request, preload)
    if request.workers is not None or request.memory_limit:
        raise InputError("--workers and --memory-limit size a local cluster. Leave them out when using a running one.")
    cluster = Cluster(client or stack.enter_context(_connect(str(request.scheduler))), request.worker_timeout)
    _check_workers(cluster, needed)
    return cluster


def _connect(address: str) -> "Client":
    from distributed import Client, Security

    if address.startswith("tls://") and Security().get_connection_args("client")["ssl_context"] is None:
        raise InputError(f"--scheduler {address} needs certificates. Set distributed.comm.tls in dask's configuration.")
    try:
        return Client(address, set_as_default=False)
    except (ValueError, TypeError) as error:
        raise InputError(f"--scheduler {address}: {error}") from None
    except (OSError, RuntimeError) as error:
        raise LsmlError(f"Cannot reach the dask scheduler at {address}: {error}") from None


def _check_workers(cluster: Cluster, needed: dict[str, str]) -> None:
    def installed_version() -> str | None:  # nested, so that it is sent whole and runs where the package is missing
        try:
            return str(__import__("lsml_dask").__version__)
        except (ImportError, AttributeError):
            return None

    def check(versions: dict[str, str | None]) -> None:
        if wrong := {who: version for who, version in versions.items() if version != __version__}:
            found = "; ".join(f"{who} has {version or 'none'}" for who, version in list(wrong.items())[:3])
            raise InputError(f"The scheduler and every worker need lsml-dask {__version__} installed, but {found}.")

    with cluster.reaching():
        check({"the scheduler": cluster.client.run_on_scheduler(installed_version)})
        probe = cluster.await_worker()
        check(cluster.client.run(installed_version))
        faults = cluster.client.run(_unseen, needed)
        probe.release()
    for worker, fault in faults.items():
        if fault:
            raise InputError(
                f"The worker {worker} cannot see {fault}. Every worker needs the source and the store at the same "
                "path, on a shared file system, or at a URL for which it has credentials."
            )


def _unseen(needed: dict[str, str]) -> str | None:
    for what, location in needed.items():
        try:
            if not (is_url(location) and open_files(location).children("")):
                files, name = locate(location)
                files.stat(name)
        except (OSError, InputError) as error:
            return f"{what} ({error})"
    return None
