"""Send tasks to dask workers, and wait for them only while there is a scheduler and a worker to wait for."""

import logging
import threading
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from types import NoneType
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import cloudpickle

from lsml_dask.compute.bundles import Bundle, Bundler, run_bundle, unpacked
from lsml_dask.errors import LsmlError
from lsml_dask.settings import DEFAULT_WORKER_TIMEOUT

if TYPE_CHECKING:
    from distributed import Client, Future

log = logging.getLogger(__name__)

T = TypeVar("T")

ANSWER_SECONDS = 300  # a scheduler that is silent for so long is lost
_LOOK_SECONDS = 2
_FETCH_SECONDS = 60
_IDLE_WARNING_SECONDS = 5
_SLOW_WARNING_SECONDS = 300


class Cluster:
    """Runs jobs through a dask client."""

    def __init__(self, client: "Client", worker_timeout: float | None = None) -> None:
        self.client = client
        self._timeout = worker_timeout or DEFAULT_WORKER_TIMEOUT
        self._address = client.scheduler.address if client.scheduler else "its address"
        self._threads = 0
        self._last_look = -float("inf")

    @property
    def processes(self) -> int:
        return max(self._working_threads(), 1)  # a worker has one thread, as a rule

    def map(self, function: Callable[..., T], jobs: Sequence[Any], *shared: Any) -> Iterator[T]:
        step = _Step(self, function, jobs, shared)
        try:
            while step.turn < len(jobs):
                watch = self._watch(step.name)
                while (results := step.advance()) is None:
                    next(watch)
                yield from map(cloudpickle.loads, results)
        except BaseException:
            step.cancel()
            raise

    def await_worker(self) -> "Future":
        """Wait for a worker. An adaptive cluster starts one only for a task, and keeps it while the result is held."""
        with self.reaching():
            probe = self.client.submit(NoneType, key=f"probe-{uuid.uuid4().hex}")
        watch = self._watch("probe")
        while not self._working_threads():
            with self.reaching(), suppress(TimeoutError):
                probe.result(_LOOK_SECONDS)
            next(watch)
        return probe

    @contextmanager
    def reaching(self) -> Iterator[None]:
        """Report a lost scheduler in one way. dask has many, down to a bare Exception."""
        try:
            yield
        except (Exception, CancelledError) as error:
            if self.client.status == "running" and not isinstance(error, OSError | CancelledError):
                raise
            raise LsmlError(
                f"The dask scheduler at {self._address} is lost, or has cancelled the tasks. Run again: nothing is "
                "decoded twice."
            ) from None

    def _working_threads(self) -> int:
        def count(dask_scheduler: Any) -> int:  # nested, so that it is sent whole
            return sum(worker.nthreads for worker in dask_scheduler.running)  # which leaves out the paused

        if time.monotonic() - self._last_look >= 3 * _LOOK_SECONDS or not self._threads:
            with self.reaching():
                self._threads = self.client.run_on_scheduler(count, callback_timeout=ANSWER_SECONDS)
            self._last_look = time.monotonic()
        return self._threads

    def _watch(self, name: str) -> Iterator[None]:
        """Look at the cluster with each `next`, and say so or give up if the wait has been long."""
        began = last_manned = time.monotonic()
        idle_warning = _IDLE_WARNING_SECONDS
        slow_warning = _SLOW_WARNING_SECONDS
        while True:
            threads = self._working_threads()
            now = time.monotonic()
            idle = now - last_manned
            if threads:
                last_manned = now
                idle_warning = _IDLE_WARNING_SECONDS
                if now - began >= slow_warning:
                    log.warning("A %s task has taken %.0f s so far. Its worker's log may say why.", name, now - began)
                    slow_warning *= 2
            elif idle >= self._timeout:
                raise LsmlError(
                    f"For {self._timeout:g} s the cluster has had no worker, or only ones paused for their use of "
                    "memory. If workers are slow to come, raise --worker-timeout."
                )
            elif idle >= idle_warning:
                log.warning("The cluster has no running worker. Waiting up to %.0f s.", self._timeout - idle)
                idle_warning += _SLOW_WARNING_SECONDS
            yield


class _Task(NamedTuple):
    bundle: Bundle
    future: "Future"


class _Step:
    """The jobs of one `map` on their way. Small results are fetched at once, and large ones when their turn comes."""

    def __init__(self, cluster: Cluster, function: Callable[..., Any], jobs: Sequence[Any], shared: Any) -> None:
        self.name = function.__name__.strip("_")
        self.turn = 0  # the first job whose result has not been handed on
        self._cluster = cluster
        self._jobs = jobs
        # Sent as bytes, which dask would otherwise search and hash, and its scheduler unpickle and pickle again.
        self._call = cloudpickle.dumps((function, shared))
        self._bundler = Bundler(len(jobs))
        self._tasks: dict[int, _Task] = {}  # by their first jobs, as the results are
        self._results: dict[int, list[bytes]] = {}
        self._has_news = threading.Event()

    def advance(self) -> list[bytes] | None:
        """Keep the workers busy, and return the next results in order. If there are none, wait a while for news."""
        self._has_news.clear()
        self._fetch()
        self._submit()
        if results := self._results.pop(self.turn, None):
            self.turn += len(results)
            return results
        self._raise_if_failed(self._tasks[self.turn].future)
        self._has_news.wait(_LOOK_SECONDS)
        return None

    def cancel(self) -> None:
        """Cancel the tasks. A lost scheduler has none left, and must not hide the error that ended the step."""
        with suppress(LsmlError), self._cluster.reaching():
            self._cluster.client.cancel([task.future for task in self._tasks.values()])

    def _submit(self) -> None:
        running = sum(not task.future.done() for task in self._tasks.values())
        outstanding = len(self._tasks) + len(self._results)
        if not (bundles := list(self._bundler.deal(self._cluster.processes, running, outstanding, self.turn))):
            return
        with self._cluster.reaching():
            futures = self._cluster.client.map(
                run_bundle,
                [self._call] * len(bundles),
                [cloudpickle.dumps(self._jobs[bundle.first : bundle.stop]) for bundle in bundles],
                [bundle.expected for bundle in bundles],
                key=[f"{self.name}-{uuid.uuid4().hex}" for _ in bundles],
            )
            has_news = self._has_news
            for bundle, future in zip(bundles, futures, strict=True):
                self._tasks[bundle.first] = _Task(bundle, future)
                future.add_done_callback(lambda _: has_news.set())

    def _fetch(self) -> None:
        finished = {first: future for first, (_, future) in self._tasks.items() if future.status == "finished"}
        outcomes = {first: None for first, future in finished.items() if future.type is NoneType}
        wanted = {
            first: future
            for first, future in finished.items()
            if first not in outcomes and (future.type is bytes or first == self.turn)
        }
        if wanted:
            client = self._cluster.client
            with self._cluster.reaching(), suppress(TimeoutError):  # a result is lost with its worker, and made again
                outcomes |= client.sync(client.gather, wanted, callback_timeout=_FETCH_SECONDS)
        for first, outcome in outcomes.items():
            bundle = self._tasks.pop(first).bundle
            done = unpacked(bundle, outcome)
            self._bundler.record(bundle, done)
            self._results[first] = done.results

    def _raise_if_failed(self, future: "Future") -> None:
        from distributed import KilledWorker

        error = None
        with self._cluster.reaching(), suppress(TimeoutError):
            error = future.exception(_LOOK_SECONDS) if future.done() and future.status != "finished" else None
        if isinstance(error, KilledWorker):
            raise LsmlError(
                f"Every worker that tried a {self.name} task died, most likely for lack of memory. "
                "Raise --memory-limit."
            )
        if error is not None:
            raise error.with_traceback(future.traceback())
