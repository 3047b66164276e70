"""Send tasks to dask workers, and wait for them only while there is a scheduler and a worker to wait for."""

import logging
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from functools import partial
from itertools import takewhile
from types import NoneType
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import cloudpickle

from lsml_dask.compute.workspace import windowed
from lsml_dask.errors import LsmlError, may_pass
from lsml_dask.settings import DEFAULT_WORKER_TIMEOUT

if TYPE_CHECKING:
    from distributed import Client, Future

log = logging.getLogger(__name__)

T = TypeVar("T")

RETRY_DELAYS = 1, 10, 45
ANSWER_SECONDS = 300  # a scheduler that is silent for so long is lost
_LOOK_SECONDS = 2
_FETCH_SECONDS = 60
_SMALL_BYTES = 128 << 10
_IDLE_WARNING_SECONDS = 5
_SLOW_WARNING_SECONDS = 300


class Cluster:
    def __init__(self, client: "Client", worker_timeout: float | None = None) -> None:
        self.client, self._timeout = client, worker_timeout or DEFAULT_WORKER_TIMEOUT
        self._address = client.scheduler.address if client.scheduler else "its address"
        self._threads, self._looked = 0, -float("inf")

    @property
    def processes(self) -> int:
        return max(self._working_threads(), 1)  # a worker has one thread, as a rule

    def map(self, function: Callable[..., T], jobs: Sequence[Any], *shared: Any) -> Iterator[T]:
        # Sent as bytes, which dask would otherwise search and hash, and its scheduler unpickle and pickle again.
        name, call = function.__name__.strip("_"), cloudpickle.dumps((function, shared))

        def submit(batch: Sequence[Any]) -> list["Future"]:
            keys = [f"{name}-{uuid.uuid4().hex}" for _ in batch]
            with self.reaching():
                return self.client.map(_retried, [call] * len(batch), [*map(cloudpickle.dumps, batch)], key=keys)

        results = partial(self._results, name)
        return windowed(submit, results, self._cancel, jobs, lambda: 4 + 2 * self._working_threads())

    def await_worker(self) -> "Future":
        """An adaptive cluster starts a worker only for a task, and keeps it while the returned result is held."""
        with self.reaching():
            probe = self.client.submit(NoneType, key=f"probe-{uuid.uuid4().hex}")
        if not self._working_threads():
            list(self._results("probe", [probe]))
        return probe

    @contextmanager
    def reaching(self) -> Iterator[None]:
        """dask reports a lost scheduler in many ways, down to a bare Exception."""
        try:
            yield
        except (Exception, CancelledError) as error:
            if self.client.status == "running" and not isinstance(error, OSError | CancelledError):
                raise
            raise LsmlError(
                f"The dask scheduler at {self._address} is lost, or has cancelled the tasks. Run again: nothing is "
                "decoded twice."
            ) from None

    def _cancel(self, futures: list["Future"]) -> None:
        """A lost scheduler has no tasks left, and must not hide the error that ended the step."""
        with suppress(LsmlError), self.reaching():
            self.client.cancel(futures)

    def _working_threads(self) -> int:
        def count(dask_scheduler: Any) -> int:  # nested, so that it is sent whole
            return sum(worker.nthreads for worker in dask_scheduler.running)  # which leaves out the paused

        if time.monotonic() - self._looked >= _LOOK_SECONDS or not self._threads:
            with self.reaching():
                self._threads = self.client.run_on_scheduler(count, callback_timeout=ANSWER_SECONDS)
            self._looked = time.monotonic()
        return self._threads

    def _results(self, name: str, futures: list["Future"]) -> Iterator[Any]:
        """Each wait and each fetch costs the client about as much as a task does, so the tasks share them."""
        watch = self._watch(name)
        while futures:
            values = []
            with self.reaching(), suppress(TimeoutError):
                if running := [future for future in futures if not future.done()]:
                    running[-1].exception(_LOOK_SECONDS)
            with self.reaching(), suppress(TimeoutError):
                values = self._fetched(list(takewhile(lambda future: future.status == "finished", futures)))
            if values:
                yield from map(_unpacked, values)
                futures, watch = futures[len(values) :], self._watch(name)
            else:
                self._check(name, futures[0])
                next(watch)

    def _fetched(self, finished: list["Future"]) -> list[Any]:
        """The small results at the head of these, or one large one. Most tasks write a table and return nothing."""
        chosen = list(takewhile(lambda future: future.type in (NoneType, bytes), finished)) or finished[:1]
        wanted = {future.key: future for future in chosen if future.type is not NoneType}
        found = self.client.sync(self.client.gather, wanted, callback_timeout=_FETCH_SECONDS) if wanted else {}
        return [found.get(future.key) for future in chosen]

    def _check(self, name: str, future: "Future") -> None:
        from distributed import KilledWorker

        error = None
        with self.reaching(), suppress(TimeoutError):
            error = future.exception(_LOOK_SECONDS) if future.done() else None
        if isinstance(error, KilledWorker):
            raise LsmlError(
                f"Every worker that tried a {name} task died, most likely for lack of memory. Raise --memory-limit."
            )
        if error is not None:
            raise error.with_traceback(future.traceback())

    def _watch(self, name: str) -> Iterator[None]:
        """Each step looks at the cluster, and says so or gives up if the wait has been long."""
        began = manned = time.monotonic()
        idle_warning, slow_warning = _IDLE_WARNING_SECONDS, _SLOW_WARNING_SECONDS
        while True:
            threads, now = self._working_threads(), time.monotonic()
            if threads:
                manned, idle_warning = now, _IDLE_WARNING_SECONDS
                if now - began >= slow_warning:
                    log.warning("A %s task has taken %.0f s so far. Its worker's log may say why.", name, now - began)
                    slow_warning *= 2
            elif now - manned >= self._timeout:
                raise LsmlError(
                    f"For {self._timeout:g} s the cluster has had no worker, or only ones paused for their use of "
                    "memory. If workers are slow to come, raise --worker-timeout."
                )
            elif now - manned >= idle_warning:
                log.warning("The cluster has no running worker. Waiting up to %.0f s.", manned + self._timeout - now)
                idle_warning += _SLOW_WARNING_SECONDS
            yield


class _Large(NamedTuple):
    result: Any


def _packed(result: Any) -> bytes | _Large | None:
    """dask tells the client the type of each result, and so the type tells its size."""
    if result is None:
        return None
    return data if len(data := cloudpickle.dumps(result)) <= _SMALL_BYTES else _Large(result)


def _unpacked(packed: bytes | _Large | None) -> Any:
    return cloudpickle.loads(packed) if isinstance(packed, bytes) else packed and packed.result


def _retried(call: bytes, job: bytes) -> Any:
    """On the worker, where it costs the client nothing. Running a task twice is harmless."""

    def attempt() -> Any:
        function, shared = cloudpickle.loads(call)
        return _packed(function(cloudpickle.loads(job), *shared))

    for delay in RETRY_DELAYS:
        try:
            return attempt()
        except OSError as error:
            if not may_pass(error):
                raise
            log.warning("A task failed, and is tried again in %g s: %s", delay, error)
        time.sleep(delay)
    return attempt()
