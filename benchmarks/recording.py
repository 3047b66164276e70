"""Record the tasks of a run, and replay them on any number of imagined workers.

A run is a sequence of steps. The tasks of a step are independent, and the next step starts when all have finished. So
the task graph is no more than the times of each step's tasks, and the client's work between and during the steps.
"""

import heapq
import json
import sys
import time
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np

from lsml_dask.cli import main
from lsml_dask.compute.cluster import LocalWorkers


@dataclass(frozen=True)
class Step:
    name: str
    before: float  # the client's own seconds since the last step
    client: float  # its processor seconds during this one, the scheduler's included
    tasks: list[float]
    busy: list[float]  # the tasks' processor seconds, which leave out their waits

    def scaled(self, factor):
        """With `factor` times the items. To be safe, what is serial is taken to grow with them too."""
        tasks = self.tasks * factor if len(self.tasks) > 1 else [self.tasks[0] * factor]
        return replace(self, before=self.before * factor, client=self.client * factor, tasks=tasks)


def longest_chain(times):
    """From the task times of each step, as a share of their sum."""
    return sum(map(max, times)) / sum(map(sum, times))


def replay(steps, workers):
    """The seconds of the run. The client hands out one task at a time, each to the worker that is free first."""
    now = 0.0
    for step in steps:
        now += step.before
        free = [now] * workers
        for task in step.tasks:
            now += step.client / len(step.tasks)
            heapq.heapreplace(free, max(free[0], now) + task)
        now = max(free)
    return now


def program(log):
    """A command that is `lsml`, and also writes its steps to `log`."""
    return [sys.executable, "-c", f"import {__name__} as own; own.record()", str(log)]


def read(log):
    return [Step(**step) for step in json.loads(Path(log).read_text())]


class _Timed:
    def __init__(self, function, path):
        self.function, self.path, self.__name__ = function, path, function.__name__

    def __call__(self, *arguments):
        began, busy = time.perf_counter(), time.process_time()
        result = self.function(*arguments)
        with open(self.path, "a") as file:  # a result would have to be fetched, at a cost that the run does not have
            print(time.perf_counter() - began, time.process_time() - busy, file=file)
        return result


def record():
    """Waiting for the workers to start is left out."""
    log, plain, start, steps = Path(sys.argv.pop(1)), LocalWorkers.map, LocalWorkers._started, []
    ended, starting = None, 0.0

    def started(self):
        nonlocal starting
        began = time.process_time()
        cluster = start(self)
        starting += time.process_time() - began
        return cluster

    def recorded(self, function, jobs, *shared):
        nonlocal ended
        name, times = function.__name__.strip("_"), log.with_suffix(f".{len(steps)}")
        before, began = time.perf_counter() - (ended or time.perf_counter()), time.process_time() - starting
        yield from plain(self, _Timed(function, str(times)), jobs, *shared)
        client = time.process_time() - starting - began
        steps.append(Step(name, before, client, *np.loadtxt(times, ndmin=2).T.tolist()))
        times.unlink()
        ended = time.perf_counter()

    LocalWorkers.map, LocalWorkers._started = recorded, started
    try:
        main()
    finally:
        steps.append(Step("the end", time.perf_counter() - ended, 0.0, [0.0], [0.0]))
        log.write_text(json.dumps([asdict(step) for step in steps]))
