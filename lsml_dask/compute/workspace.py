"""Where tasks run and where their tables live: threads and memory, or dask workers and scratch files."""

import math
import weakref
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cache
from itertools import islice
from typing import Any, Protocol, TypeVar

import numpy as np
from numpy.typing import DTypeLike
from threadpoolctl import ThreadpoolController

from lsml_dask.arrays import BLOCK_BYTES, Array, Table, WritableTable, spans
from lsml_dask.compute.scratch import Litter, Scratch
from lsml_dask.numbering import Numbering
from lsml_dask.settings import GraphOptions
from lsml_dask.storage.overlap import result_of

T = TypeVar("T")
Progress = Callable[[str, int, int], None]  # the step, tasks done, tasks in all

_MIN_PART_ROWS = 4096
_MAX_PART_ROWS = 65536
_MIN_PARTS = 12
_TEXT_ROWS = 1 << 17
_LONG_RUN_TASKS = 500
_MAX_LIGHT_ROWS = 1 << 19
_MAX_LIGHT_BYTES = 32 << 20
_MAX_TRAVELLING_RUNS = 1024  # of a numbering that is small enough to go with each task


class Executor(Protocol):
    @property
    def processes(self) -> int:
        """How many processes may be running jobs at once."""

    def map(self, function: Callable[..., T], jobs: Sequence[Any], *shared: Any) -> Iterator[T]:
        """Yield `function(job, *shared)` for each job, in order."""


class Shelf(Protocol):
    def put(self, array: Array) -> Table:
        """Keep an array that a task has made, for other tasks to read."""


class _InMemory:
    def put(self, array: Array) -> Table:
        return array


def usable_cores() -> int:
    """Count the cores that this process may use, by its affinity and by its container's limit on CPU time."""
    from dask.system import cpu_count

    return cpu_count()


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController()  # finding them takes longer than a small task does


class Inline:
    """Runs jobs one after another, for work inside a task."""

    processes = 1

    def map(self, function: Callable[..., T], jobs: Sequence[Any], *shared: Any) -> Iterator[T]:
        return (function(job, *shared) for job in jobs)


@dataclass(frozen=True)
class Threads:
    """Runs jobs on threads of this process."""

    count: int = 0  # by default, one for each core
    processes = 1

    def map(self, function: Callable[..., T], jobs: Sequence[Any], *shared: Any) -> Iterator[T]:
        count = self.count or (usable_cores() if len(jobs) > 1 else 1)  # counting them takes importing dask
        # One BLAS thread a task, as on a dask worker: the cores are not oversubscribed, and sums round alike.
        with _libraries().limit(limits=1, user_api="blas"), ThreadPoolExecutor(count) as pool:
            submitted = (pool.submit(function, job, *shared) for job in jobs)
            coming = deque(islice(submitted, 4 * count))  # and no more, so that results do not pile up
            try:
                while coming:
                    yield result_of(coming.popleft())
                    coming.extend(islice(submitted, 1))
            finally:
                pool.shutdown(cancel_futures=True)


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
        """Yield `function(job, *shared)` for each job in order, and report the step's progress."""
        if not jobs:
            return
        report = self.progress or (lambda *_: None)
        report(step, 0, len(jobs))
        if self.scratch and self.unused and len(jobs) >= _MIN_PARTS:
            litter = self.scratch.litter([self.unused.popleft() for _ in range(len(self.unused))], len(jobs))
            jobs = list(zip(jobs, litter, strict=True))
            function = _Tidying(function)
        for done, result in enumerate(self.executor.map(function, jobs, *shared), 1):
            self.tasks += 1
            report(step, done, len(jobs))
            yield result

    def tidy(self) -> None:
        """After a long run, let the workers share the deleting of all its tables."""
        if self.scratch and self.tasks >= _LONG_RUN_TASKS:
            litter = self.scratch.litter(self.scratch.folders())
            deque(self.executor.map(Litter.discard, litter), 0)

    def run(self, step: str, function: Callable[..., T], jobs: Sequence[Any], *shared: Any) -> list[T]:
        return list(self.map(step, function, jobs, *shared))

    def call(self, step: str, function: Callable[..., T], *arguments: Any) -> T:
        return self.run(step, function, arguments[:1], *arguments[1:])[0]

    def part_rows(self, shape: tuple[int, ...], most: int = _MAX_PART_ROWS) -> int:
        """Return the rows in a part. They depend on the shape alone, so that workers change no result."""
        most = min(most, BLOCK_BYTES // (4 * shape[1]), max(_MIN_PART_ROWS, shape[0] // _MIN_PARTS))
        return self.graph.part_rows or power_of_two(most)

    def parts(self, table: Table) -> list[slice]:
        return spans(table.shape[0], self.part_rows(table.shape))

    def heavy_parts(self, table: Table) -> list[slice]:
        """Cut a table finely, for searching or solving: with many workers, a step lasts as long as one part."""
        return spans(table.shape[0], self.part_rows(table.shape, _MAX_PART_ROWS // 2))

    def light_parts(self, table: Table) -> list[slice]:
        """Cut a table coarsely, for copying or sorting, where many small files would cost more than the work."""
        row_bytes = max(table.dtype.itemsize * math.prod(table.shape[1:]), 1)
        most = min(_MAX_LIGHT_ROWS, _MAX_LIGHT_BYTES // row_bytes)
        return spans(table.shape[0], self.graph.part_rows or power_of_two(most))

    def text_parts(self, table: Table) -> list[slice]:
        """Cut a table for tasks that make a Python string of each row."""
        return spans(table.shape[0], self.graph.part_rows or _TEXT_ROWS)

    def table(self, shape: tuple[int, ...], dtype: DTypeLike, parts: Sequence[slice] | None = None) -> WritableTable:
        """Return an empty table, to be written in whole parts. Its files go when this object does."""
        if self.scratch is None:
            return np.empty(shape, dtype)
        folder = self.scratch.folder()
        table = folder.table(shape, np.dtype(dtype), spans(shape[0], self.part_rows(shape)) if parts is None else parts)
        self._tie(folder, table)
        return table

    def shelf(self) -> Shelf:
        """Return a place for arrays that tasks make. They go when this object does."""
        if self.scratch is None:
            return _InMemory()
        folder = self.scratch.folder()
        self._tie(folder, folder)
        return folder

    def _tie(self, folder: Scratch, owner: object) -> None:
        weakref.finalize(owner, folder.files.delete if self.unused is None else self.unused.append, folder.path)

    def share(self, table: Table) -> Table:
        """Put a table that this process holds where tasks can read it, so that it does not travel with each."""
        if self.scratch is None or (isinstance(table, Numbering) and len(table.firsts) <= _MAX_TRAVELLING_RUNS):
            return table
        parts = spans(table.shape[0], min(_MAX_LIGHT_ROWS, max(1, BLOCK_BYTES // max(table[:1].nbytes, 1))))
        shared = self.table(table.shape, table.dtype, parts)
        for part in parts:
            shared[part] = table[part]
        return shared


def power_of_two(most: int) -> int:
    return 1 << (max(most, 1).bit_length() - 1)


class _Tidying:
    """A step's function, for jobs that each come with some litter to delete first."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self.__name__ = function.__name__

    def __call__(self, job_and_litter: tuple[Any, Litter], *shared: Any) -> Any:
        job, litter = job_and_litter
        litter.discard()
        return self._function(job, *shared)
