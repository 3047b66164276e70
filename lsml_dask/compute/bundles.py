"""Bundle a step's jobs into tasks that suit the cluster, so that the scheduler sees a few for each worker.

The jobs are cut by the data's shape alone, and each gives its own result. So no bundling changes a result.
"""

import heapq
import math
import time
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

import cloudpickle

_NO_RESULT = cloudpickle.dumps(None)
_SCHEDULING_SECONDS = 0.003  # what one task costs the client and the scheduler
_LONGEST_SECONDS = 8  # of a task, so that progress shows and a lost worker costs little
_MOST_OF_A_SHARE = 0.8
_LEAST_ALLOWANCE_SECONDS = 0.25
_MOST_UNTIMED_JOBS = 8
_SMALL_BYTES = 1 << 20
_MEMORY = 0.75  # how much of its weight a measurement keeps when the next comes


class Bundle(NamedTuple):
    """Consecutive jobs for one task."""

    first: int
    stop: int
    expected: float  # its seconds, or 0 if no job has been timed


class Done(NamedTuple):
    """What a task did: the pickled results of its bundle's first jobs, which are nearly always all of them."""

    results: list[bytes]
    seconds: float


class Bundler:
    """Deals out the jobs of one step, in bundles that are sized by how long its earlier jobs took."""

    def __init__(self, jobs: int) -> None:
        self._waiting = [(0, jobs)]  # a heap of the runs of jobs that no task has
        self._count = jobs
        self._left = jobs
        # Sums over the finished tasks, in which the latest count most.
        self._jobs = 0.0
        self._seconds = 0.0
        self._bytes = 0.0

    def deal(self, threads: int, running: int, outstanding: int, turn: int) -> Iterator[Bundle]:
        """Yield the bundles to submit now.

        Of the `outstanding` tasks, whose results are still to be handed on, `running` have not finished. The job whose
        `turn` it is goes out in any case, since all the results wait for it.
        """
        # Far from the end, tasks may queue: no worker then waits for the client, and an adaptive cluster sees a need.
        is_far = self._left * self._job_seconds > 3 * threads * _LONGEST_SECONDS
        room = min((2 * threads + 2 if is_far else threads) - running, 4 * threads + 8 - outstanding)
        while self._waiting and (room > 0 or self._waiting[0][0] == turn):
            yield self._next(threads)
            room -= 1

    def record(self, bundle: Bundle, done: Done) -> None:
        """Learn from a finished task, and take back the jobs that it left."""
        self._jobs = _MEMORY * self._jobs + len(done.results)
        self._seconds = _MEMORY * self._seconds + done.seconds
        self._bytes = _MEMORY * self._bytes + sum(map(len, done.results))
        self._take_back(bundle.first + len(done.results), bundle.stop)

    @property
    def _job_seconds(self) -> float:
        return self._seconds / self._jobs if self._jobs else 0.0

    def _next(self, threads: int) -> Bundle:
        size = self._size(threads)
        first, stop = heapq.heappop(self._waiting)
        self._left -= stop - first
        self._take_back(first + size, stop)
        stop = min(first + size, stop)
        return Bundle(first, stop, (stop - first) * self._job_seconds)

    def _size(self, threads: int) -> int:
        """Return the number of jobs for the next bundle.

        A bundle takes most of a worker's share of what is left, so bundles shrink and the workers end together. But
        scheduling is serial: work of W seconds in tasks of t takes t + cW/t, which is least at t = √(cW). No task is
        shorter than half as long again, since the later ones are shorter still.
        """
        if not self._job_seconds:
            return self._untimed_size(threads)
        work = self._left * self._job_seconds
        share = min(_MOST_OF_A_SHARE * work / threads, _LONGEST_SECONDS)
        seconds = max(share, 1.5 * math.sqrt(_SCHEDULING_SECONDS * min(work, threads * _LONGEST_SECONDS)))
        most_for_bytes = _SMALL_BYTES / 2 * self._jobs / self._bytes
        return max(1, round(min(seconds / self._job_seconds, most_for_bytes)))

    def _untimed_size(self, threads: int) -> int:
        """Deal out a short step whole. If its jobs turn out to be slow, each task hands back all but its first."""
        share = math.ceil(self._count / threads)
        return share if share <= _MOST_UNTIMED_JOBS else 1

    def _take_back(self, first: int, stop: int) -> None:
        if first < stop:
            heapq.heappush(self._waiting, (first, stop))
            self._left += stop - first


def allowance(expected: float) -> float:
    """Return the seconds after which a task begins no further job, and hands the rest back to be dealt anew.

    That is when it has had a worker's whole share, beyond which the others would wait for it.
    """
    return max(expected / _MOST_OF_A_SHARE, _LEAST_ALLOWANCE_SECONDS)


def run_bundle(call: bytes, jobs: bytes, expected: float) -> Done | bytes | None:
    """On a worker, run a bundle's jobs until its time or its room for results is used up.

    dask tells the client the type of each outcome, and so the type tells how to fetch it. A small one is pickled to
    bytes. None needs no fetching: every job returned None, in about the expected time.
    """
    function, shared = cloudpickle.loads(call)
    waiting = deque(cloudpickle.loads(jobs))
    began = time.perf_counter()
    results = []
    size = 0
    while waiting:
        results.append(cloudpickle.dumps(function(waiting.popleft(), *shared)))
        size += len(results[-1])
        has_room = size + len(results[-1]) <= _SMALL_BYTES  # for another such result
        if not has_room or time.perf_counter() - began > allowance(expected) or _is_cancelled():
            break
    done = Done(results, time.perf_counter() - began)
    if not waiting and set(results) == {_NO_RESULT} and expected / 1.5 < done.seconds < 1.5 * expected:
        return None
    return cloudpickle.dumps(done) if size <= _SMALL_BYTES else done


def unpacked(bundle: Bundle, outcome: Done | bytes | None) -> Done:
    """In the client, return what a task did, from the outcome of `run_bundle`."""
    if outcome is None:
        return Done([_NO_RESULT] * (bundle.stop - bundle.first), bundle.expected)
    return cloudpickle.loads(outcome) if isinstance(outcome, bytes) else outcome


def _is_cancelled() -> bool:
    """Tell whether the client has given up on the task that this thread runs. dask cannot interrupt one."""
    from distributed import get_worker

    worker = get_worker()
    task = worker.state.tasks.get(worker.get_current_task())
    return task is None or task.state == "cancelled"
