"""Run tasks on dask workers: a cluster that is started when first needed, or one that is already running."""

import gc
import logging
import os
import signal
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property
from importlib import import_module
from typing import TYPE_CHECKING, Any, TypeVar

from lsml_dask.compute.cards import Card, card_names, nvidia_driver
from lsml_dask.compute.dispatch import Cluster
from lsml_dask.compute.kernels import compile_all
from lsml_dask.compute.worker_cards import cluster_cards
from lsml_dask.compute.workspace import Executor, Threads, usable_cores
from lsml_dask.errors import InputError, LsmlError
from lsml_dask.settings import Request
from lsml_dask.storage.locations import is_url, locate, open_files
from lsml_dask.version import __version__

if TYPE_CHECKING:
    from distributed import Client

log = logging.getLogger(__name__)

T = TypeVar("T")

_FEW_TASKS = 4
_CARD_LOOK_SECONDS = 10
_MIN_MEMORY = 400 << 20
_USUAL_MEMORY = 1 << 30  # of a worker with a model, and its decoder
LOCAL_CONFIG = {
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
    "distributed.admin.tick.interval": "2s",
    "distributed.admin.tick.cycle": "10s",
    "distributed.admin.system-monitor.interval": "10s",
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.client.scheduler-info-interval": "60s",
    "distributed.scheduler.active-memory-manager.start": False,
    "distributed.worker.memory.monitor-interval": "1s",
    "distributed.admin.large-graph-warning-threshold": "1GB",
}


class RunningCluster(Cluster):
    """A cluster that the user started, and the GPUs that its workers hold."""

    def __init__(self, client: "Client", worker_timeout: float | None = None) -> None:
        super().__init__(client, worker_timeout)
        self._card_timeout = worker_timeout or 0  # Unless the user expects slow workers, none will come with a card.

    def cards(self, tasks: int, is_required: bool) -> list[Card]:
        deadline = time.monotonic() + self._card_timeout
        cards = cluster_cards(self)
        if is_required and self._card_timeout and not cards:
            log.warning("No worker has a GPU. Waiting up to %.0f s for one.", self._card_timeout)
            while not cards and time.monotonic() < deadline:
                time.sleep(min(_CARD_LOOK_SECONDS, self._card_timeout))
                cards = cluster_cards(self)
        return cards


class LocalWorkers:
    """Worker processes on this machine. They start with the first task, so a run with nothing to do starts none."""

    def __init__(self, stack: ExitStack, request: Request, preload: str) -> None:
        self._stack = stack
        self._preload = preload
        self._memory_limit = _parse_memory(request.memory_limit)
        self._timeout = request.worker_timeout
        self._requested = request.workers
        self._cluster: Cluster | None = None
        self.startup_seconds = 0.0
        self.sparing = False  # if so, a few tasks run on threads, which is quicker than starting workers for them
        self.patience = 0.0  # while sparing, so do any tasks for this many seconds

    @cached_property
    def processes(self) -> int:
        """The number of workers: by default one for each core, as far as a container's limits allow."""
        if self._requested:
            return self._requested
        from distributed.system import memory_limit

        return max(1, min(usable_cores(), memory_limit() // (self._memory_limit or _USUAL_MEMORY)))

    def map(self, function: Callable[..., T], jobs: Sequence[Any], *shared: Any) -> Iterator[T]:
        while jobs and (self._spares(len(jobs)) or (self._spares(0) and self.patience > 0)):
            began = time.perf_counter()
            yield from Threads(self._requested or 0).map(function, jobs[:_FEW_TASKS], *shared)
            jobs = jobs[_FEW_TASKS:]
            self.patience -= time.perf_counter() - began
        if jobs:
            yield from self._started().map(function, jobs, *shared)

    def cards(self, tasks: int, is_required: bool) -> list[Card]:
        if nvidia_driver() is None:
            return []
        return list(map(Card, card_names())) if self._spares(tasks) else cluster_cards(self._started())

    def _spares(self, tasks: int) -> bool:
        """Tell whether so many tasks would run on threads of this process."""
        return self._cluster is None and self.sparing and tasks <= _FEW_TASKS

    def _started(self) -> Cluster:
        if self._cluster is None:
            began = time.perf_counter()
            compile_all()
            client = self._stack.enter_context(local_client(self.processes, self._memory_limit))
            client.run(_warm_up, self._preload)
            self._cluster = Cluster(client, self._timeout)
            self.startup_seconds = time.perf_counter() - began
        return self._cluster


def _parse_memory(text: str | None) -> int:
    """Return the bytes that `--memory-limit` gives each worker, or 0 for no limit."""
    if not text:
        return 0
    from dask.utils import parse_bytes

    try:
        size = parse_bytes(text)
    except ValueError:
        size = 0
    if size < _MIN_MEMORY:
        raise InputError(f"--memory-limit {text}: give a size of at least 400MiB, such as 2GiB.")
    return size


@contextmanager
def local_client(workers: int, memory_limit: int = 0) -> Iterator["Client"]:
    """Start worker processes on this machine, listening on loopback, and yield their client."""
    import dask
    from distributed import Client, LocalCluster

    with (
        dask.config.set(LOCAL_CONFIG),
        _main_hidden(),
        _environment_restored(),
        LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            memory_limit=memory_limit,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            worker_dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs=logging.CRITICAL,
            scheduler_sync_interval=3600,
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        client.run_on_scheduler(_stop_idle_checks)
        client.run(_slow_heartbeat)
        yield client


def _stop_idle_checks(dask_scheduler: Any) -> None:
    """Stop a scheduler from asking eight times a second whether it is idle. It ends with its run in any case."""
    for name in ("idle-timeout", "no-workers-timeout"):
        if check := dask_scheduler.periodic_callbacks.get(name):
            check.stop()


def _slow_heartbeat(dask_worker: Any) -> None:
    """Have a worker report every ten seconds, and not twice a second. Its death closes its connection in any case."""
    callbacks = dask_worker.periodic_callbacks
    callbacks["heartbeat"].stop()
    callbacks["slow-heartbeat"] = type(callbacks["heartbeat"])(dask_worker.heartbeat, 10_000)
    callbacks["slow-heartbeat"].start()


def _warm_up(module: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl+C reaches every process, and the client stops its workers
    import_module(module)
    compile_all()
    gc.freeze()  # or every full collection walks all that was just imported


@contextmanager
def _environment_restored() -> Iterator[None]:
    """Put back the variables that dask sets in this process for its workers to inherit, such as OMP_NUM_THREADS."""
    import dask

    named = {"PYTHONHASHSEED", *dask.config.get("distributed.nanny.pre-spawn-environ")}
    before = dict(os.environ)
    try:
        yield
    finally:
        for name in [name for name in os.environ if name in named or "DASK" in name]:
            if name in before:
                os.environ[name] = before[name]
            else:
                del os.environ[name]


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
    """Return the executor that the request asks for.

    Workers of a running cluster must see each of the `needed` locations. Local workers import the module
    `preload` as they start.
    """
    if client is None and not request.scheduler:
        if request.workers == 0:
            return Threads()
        return LocalWorkers(stack, request, preload)
    if request.workers is not None or request.memory_limit:
        raise InputError("--workers and --memory-limit size a local cluster. Leave them out when using a running one.")
    client = client or stack.enter_context(_connect(str(request.scheduler)))
    cluster = RunningCluster(client, request.worker_timeout)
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
    """Refuse a cluster that has another release installed, or whose workers cannot see a needed location."""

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
    """On a worker, name the first of these locations that it cannot see, and why."""
    for what, location in needed.items():
        try:
            if not (is_url(location) and open_files(location).children("")):
                files, name = locate(location)
                files.stat(name)
        except (OSError, InputError) as error:
            return f"{what} ({error})"
    return None
