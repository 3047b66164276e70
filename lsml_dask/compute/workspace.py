"""Where tasks run and where their tables live: threads and memory, or dask workers and scratch files."""

import math
import os
import weakref
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import islice
from typing import Any, Protocol, TypeVar

import numpy as np
from numpy.typing import DTypeLike
from threadpoolctl import ThreadpoolController

from lsml_dask.arrays import BLOCK_BYTES, Array, Table, WritableTable, spans
from lsml_dask.compute.scratch import Litter, Scratch
from lsml_dask.settings import GraphOptions
from lsml_dask.storage.overlap import result_of

T = TypeVar("T")
Progress = Callable[[str, int, int], None]  # the step, tasks done, tasks in all

_MIN_PART_ROWS, _MAX_PART_ROWS = 4096, 65536
_MIN_PARTS = 12
_TEXT_ROWS = 1 << 17
_LONG_RUN_TASKS = 500
_MAX_LIGHT_ROWS, _MAX_LIGHT_BYTES = 1 << 19, 32 << 20


class Executor(Protocol):
    @property
    def processes(self) -> int:
        """How many may be running tasks at once."""

    def map(self, function: Callable[..., T], jobs: Sequence[Any], *shared: Any) -> Iterator[T]:
        """`function(job, *shared)` for each job, in order."""


class Shelf(Protocol):
    def put(self, array: Array) -> Table:
        """Keep an array that a task has made, for other tasks to read."""


class _InMemory:
    def put(self, array: Array) -> Table:
        return array


def windowed(
    submit: Callable[[Sequence[Any]], list[Any]],
    results: Callable[[list[Any]], Iterator[T]],
    cancel: Callable[[list[Any]], object],
    jobs: Sequence[Any],
    size: Callable[[], int],
) -> Iterator[T]:
    """Results in order. Jobs are submitted `size()` at a time and one such batch ahead, so none pile up.

    A batch is let go of whole, which dask then tells its scheduler and workers in one message.
    """
    awaited: list[Any] = []
    ahead: list[Any] = []
    try:
        sent = 0
        while sent < len(jobs) or ahead:
            awaited, ahead = ahead, []
            if batch := jobs[sent : sent + size()]:
                ahead, sent = submit(batch), sent + len(batch)
            yield from results(awaited)
    except BaseException:
        cancel([*awaited, *ahead])
        raise


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController()  # finding them takes longer than a small task does


class Inline:
    """For work inside a task."""

    processes = 1

    def map(self, function: Callable[..., T], jobs: Sequence[Any], *shared: Any) -> Iterator[T]:
        return (function(job, *shared) for job in jobs)


@dataclass(frozen=True)
class Threads:
    count: int = field(default_factory=usable_cores)
    processes = 1

    def map(self, function: Callable[..., T], jobs: Sequence[Any], *shared: Any) -> Iterator[T]:
        # One BLAS thread a task, as on a dask worker: the cores are not oversubscribed, and sums round alike.
        with _libraries().limit(limits=1, user_api="blas"), ThreadPoolExecutor(self.count) as pool:
            yield from windowed(
                lambda batch: [pool.submit(function, job, *shared) for job in batch],
                partial(map, result_of),
                lambda futures: [future.cancel() for future in futures],
                jobs,
                lambda: 2 * self.count,
            )


@dataclass
class Workspace:
    executor: Executor = field(default_factory=Threads)
    scratch: Scratch | None = None
    graph: GraphOptions = field(default_factory=GraphOptions)
    seed: int = 0
    progress: Progress | None = None
    tasks: int = 0  # run so far
    # If given, a dropped table's files wait here for a large step to take along. What is left is the owner's to remove.
    unused: deque[str] | None = None

    def map(self, step: str, function: Callable[..., T], jobs: Sequence[Any], *shared: Any) -> Iterator[T]:
        if not jobs:
            return
        report = self.progress or (lambda *_: None)
        report(step, 0, len(jobs))
        litter = []
        if self.scratch and self.unused and len(jobs) >= _MIN_PARTS:
            litter = self.scratch.litter([self.unused.popleft() for _ in range(len(self.unused))])
        results = self.executor.map(_Tidying(function), [*litter, *jobs], *shared)
        for done, result in enumerate(islice(results, len(litter), None), 1):
            self.tasks += 1
            report(step, done, len(jobs))
            yield result

    def tidy(self) -> None:
        """After a long run, let the workers share the deleting of all its tables."""
        if self.scratch and self.tasks >= _LONG_RUN_TASKS:
            deque(self.executor.map(Litter.discard, self.scratch.litter(self.scratch.folders())), 0)

    def run(self, step: str, function: Callable[..., T], jobs: Sequence[Any], *shared: Any) -> list[T]:
        return list(self.map(step, function, jobs, *shared))

    def call(self, step: str, function: Callable[..., T], *arguments: Any) -> T:
        return self.run(step, function, arguments[:1], *arguments[1:])[0]

    def part_rows(self, shape: tuple[int, ...], most: int = _MAX_PART_ROWS) -> int:
        """The rows in a task. It depends on the shape alone, so that workers and chunk sizes change no result."""
        most = min(most, BLOCK_BYTES // (4 * shape[1]), max(_MIN_PART_ROWS, shape[0] // _MIN_PARTS))
        return self.graph.part_rows or power_of_two(most)

    def parts(self, table: Table) -> list[slice]:
        return spans(table.shape[0], self.part_rows(table.shape))

    def heavy_parts(self, table: Table) -> list[slice]:
        """For tasks that search or solve for each row. With many workers, a step lasts as long as one of them."""
        return spans(table.shape[0], self.part_rows(table.shape, _MAX_PART_ROWS // 2))

    def light_parts(self, table: Table) -> list[slice]:
        """For tasks that only copy or sort, where a small part would cost more to schedule than to run."""
        row_bytes = max(table.dtype.itemsize * math.prod(table.shape[1:]), 1)
        most = min(_MAX_LIGHT_ROWS, _MAX_LIGHT_BYTES // row_bytes)
        return spans(table.shape[0], self.graph.part_rows or power_of_two(most))

    def text_parts(self, table: Table) -> list[slice]:
        """For tasks that make a Python string of each row."""
        return spans(table.shape[0], self.graph.part_rows or _TEXT_ROWS)

    def table(self, shape: tuple[int, ...], dtype: DTypeLike, parts: Sequence[slice] | None = None) -> WritableTable:
        """An empty table, to be written in whole parts. Its files go when this object does."""
        if self.scratch is None:
            return np.empty(shape, dtype)
        folder = self.scratch.folder()
        table = folder.table(shape, np.dtype(dtype), spans(shape[0], self.part_rows(shape)) if parts is None else parts)
        self._tie(folder, table)
        return table

    def shelf(self) -> Shelf:
        """What is put on it goes when this object does."""
        if self.scratch is None:
            return _InMemory()
        folder = self.scratch.folder()
        self._tie(folder, folder)
        return folder

    def _tie(self, folder: Scratch, owner: object) -> None:
        weakref.finalize(owner, folder.files.delete if self.unused is None else self.unused.append, folder.path)

    def share(self, table: Table) -> Table:
        """Put a table that this process holds where tasks can read it, so that it does not travel with each."""
        if self.scratch is None:
            return table
        parts = spans(table.shape[0], min(_MAX_LIGHT_ROWS, max(1, BLOCK_BYTES // max(table[:1].nbytes, 1))))
        shared = self.table(table.shape, table.dtype, parts)
        for part in parts:
            shared[part] = table[part]
        return shared


def power_of_two(most: int) -> int:
    return 1 << (max(most, 1).bit_length() - 1)


class _Tidying:
    """A step's function, which also deletes any litter that is among its jobs."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function, self.__name__ = function, function.__name__

    def __call__(self, job: Any, *shared: Any) -> Any:
        return job.discard() if isinstance(job, Litter) else self._function(job, *shared)
