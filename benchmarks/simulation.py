"""Play a recorded run on a real dask scheduler, with light workers whose jobs sleep for their recorded times.

The dispatcher, the scheduler, the workers and their messages are real. Storage and the network are not in it.
"""

import asyncio
import gc
import logging
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from itertools import cycle, islice
from pathlib import Path
from typing import NamedTuple

import dask
from distributed import Worker

from lsml_dask.compute.cluster import LOCAL_CONFIG, local_client
from lsml_dask.compute.dispatch import Cluster
from lsml_dask.compute.workspace import usable_cores

FEW_JOBS = 8


@dataclass
class Step:
    name: str
    before: float  # the client's seconds since the last step
    handling: float = 0.0  # its seconds in this one, for packing the jobs and for using their results
    shared_bytes: int = 0
    job_bytes: int = 0
    seconds: list[float] = field(default_factory=list)  # of each job
    result_bytes: list[int] = field(default_factory=list)


class Recording(NamedTuple):
    items: int
    steps: list[Step]


def extrapolated(smaller, larger, items):
    """Return the steps of a run on so many items, from the recordings of two smaller runs.

    A step of many jobs gets more of them, in proportion. The time of a step of few, and the client's own, go on growing
    by as much for each item as they did from one recording to the other.
    """

    def growth(seconds_of):
        before, after = (sum(map(seconds_of, recording.steps)) for recording in (smaller, larger))
        added = max(after - before, 0) * (items - larger.items) / (larger.items - smaller.items)
        return 1 + added / after

    def grown(step):
        step = replace(step, before=step.before * serial, handling=step.handling * serial)
        if not step.seconds:
            return step
        if len(step.seconds) < FEW_JOBS:
            factor = growth(lambda other: sum(other.seconds) if other.name == step.name else 0)
            return replace(step, seconds=[seconds * factor for seconds in step.seconds])
        count = round(len(step.seconds) * items / larger.items)
        seconds, sizes = (list(islice(cycle(values), count)) for values in (step.seconds, step.result_bytes))
        return replace(step, seconds=seconds, result_bytes=sizes)

    serial = growth(lambda step: step.before + step.handling)
    return list(map(grown, larger.steps))


def alone(steps):
    """Return the seconds that one worker and its client would take, if scheduling were free."""
    return sum(step.before + step.handling + sum(step.seconds) for step in steps)


def simulate(client, steps):
    """Return the seconds that each step takes on this client's workers, with the client's time before it."""
    cluster = Cluster(client)
    times = []
    for step in steps:
        jobs = [(*job, bytes(step.job_bytes)) for job in zip(step.seconds, step.result_bytes, strict=True)]
        began = time.perf_counter()
        owed = 0.0
        for _ in cluster.map(sleep, jobs, bytes(step.shared_bytes)):
            owed += step.handling / len(jobs)
            if owed > 0.001:  # a shorter sleep would overrun
                owed -= timed_sleep(owed)
        times.append(step.before + time.perf_counter() - began + owed)
    return times


def timed_sleep(seconds):
    began = time.perf_counter()
    time.sleep(seconds)
    return time.perf_counter() - began


def sleep(job, shared):
    seconds, result_bytes, _ = job
    time.sleep(seconds)
    return bytes(result_bytes)


@contextmanager
def light_cluster(workers):
    """Yield the client of a scheduler in this process, whose workers share a process for each of the other cores."""
    hosts = min(workers, max(usable_cores() - 1, 1))
    with local_client(0) as client, ExitStack() as stack:
        for host in range(hosts):
            count = len(range(host, workers, hosts))
            program = f"from {__name__} import host; host({client.scheduler.address!r}, {count})"
            process = stack.enter_context(
                subprocess.Popen([sys.executable, "-c", program], cwd=Path(__file__).parents[1])
            )
            stack.callback(process.kill)
        client.wait_for_workers(workers, timeout=300)
        yield client


def host(address, count):
    async def serve():
        options = {"nthreads": 1, "memory_limit": 0, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
        workers = await asyncio.gather(*(Worker(address, **options) for _ in range(count)))
        gc.disable()  # one collection would halt all these workers at once, where real ones have a process each
        await asyncio.gather(*(worker.finished() for worker in workers))

    with dask.config.set(LOCAL_CONFIG):
        logging.disable(logging.WARNING)
        asyncio.run(serve())
