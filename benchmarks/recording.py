"""Record what each job of a run took, and what the client did between them.

A run is a sequence of steps. The jobs of a step are independent, and the next step starts when all have finished.
"""

import json
import sys
import time
from contextlib import contextmanager
from dataclasses import asdict
from functools import partial
from pathlib import Path

import cloudpickle

from benchmarks.simulation import Step
from lsml_dask.cli import main
from lsml_dask.compute import cluster
from lsml_dask.compute.dispatch import Cluster


def program(log):
    """Return a command that is `lsml`, and also writes its steps to `log`."""
    return [sys.executable, "-c", f"from {__name__} import record; record()", str(log)]


def read(log):
    return [Step(**step) for step in json.loads(Path(log).read_text())]


class Timed:
    """A step's function, which also returns how long it took."""

    def __init__(self, function):
        self.function = function
        self.__name__ = function.__name__

    def __call__(self, *arguments):
        began = time.perf_counter()
        result = cloudpickle.dumps(self.function(*arguments))
        return time.perf_counter() - began, result


class Recorder:
    """Counts as the client's all the time that is not spent waiting for a job's result."""

    def __init__(self):
        self.steps = []
        self.mark = time.perf_counter()

    def lap(self):
        began = self.mark
        self.mark = time.perf_counter()
        return self.mark - began

    def recorded(self, run_jobs, function, jobs, shared):
        before = self.lap()
        job_bytes = len(cloudpickle.dumps(jobs)) // len(jobs)
        step = Step(function.__name__.strip("_"), before, self.lap(), len(cloudpickle.dumps(shared)), job_bytes)
        self.steps.append(step)
        for seconds, result in run_jobs(Timed(function), jobs, *shared):
            step.seconds.append(seconds)
            step.result_bytes.append(len(result))
            self.lap()
            yield cloudpickle.loads(result)
            step.handling += self.lap()


def record():
    """Run the command, and write its steps. What precedes the first, and stopping the workers, are left out."""
    log = Path(sys.argv.pop(1))
    recorder = Recorder()
    plain_map = Cluster.map
    plain_client = cluster.local_client

    @contextmanager
    def local_client(*arguments):
        with plain_client(*arguments) as client:
            yield client
            recorder.steps.append(Step("the end", recorder.lap()))

    def recorded_map(executor, function, jobs, *shared):
        if not recorder.steps:
            recorder.lap()
        return recorder.recorded(partial(plain_map, executor), function, jobs, shared)

    Cluster.map = recorded_map
    cluster.local_client = local_client
    try:
        main()
    finally:
        log.write_text(json.dumps(list(map(asdict, recorder.steps))))
