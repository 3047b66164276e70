"""What the benchmarks share: arguments, writing the docs' tables, timing, and the command under a memory watch."""

import argparse
import json
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
import time
import warnings
from collections import Counter
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx
import numpy as np
import psutil
from threadpoolctl import threadpool_limits

from docs.sections import line_of, page_of, with_table
from lsml_dask.compute.workspace import Workspace
from lsml_dask.evaluate.scores import retrieval
from lsml_dask.feedback.feedback import Feedback
from lsml_dask.methods.auto.choice import choose
from lsml_dask.methods.chains import chain_name, fit_chain, parse_chain
from lsml_dask.neighbors.space import Space
from lsml_dask.settings import GraphOptions
from lsml_dask.sources.images import isolated

LSML = [sys.executable, "-m", "lsml_dask"]
MEMORY_CAP = "--memory-limit", "1.5GiB"
CAPPED = "--workers", 2, *MEMORY_CAP
RATIOS = "Work", "Peer", "Ours", "Peer's", "Ratio"
NO_PAIRS = np.empty((0, 2), int)


def main(description, tables, add_arguments=lambda parser: None, timed=True):
    """Each of `tables` yields a header and then rows, which replace the docs' section of the same name."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the folder of data sets")
    parser.add_argument("--only", nargs="+", choices=[table.__name__ for table in tables], help="just these tables")
    parser.add_argument("--dry-run", action="store_true", help="print the tables, and leave the docs as they are")
    add_arguments(parser)
    arguments = parser.parse_args()
    for table in tables:
        if not arguments.only or table.__name__ in arguments.only:
            publish(table.__name__, table(arguments), machine() if timed else "", arguments.dry_run)


def publish(name, table, caption, dry_run):
    rows = []
    for row in table:
        print(line_of(row), flush=True)
        rows.append(row)
    if rows and not dry_run:
        page = page_of(name)
        page.write_text(with_table(page.read_text(), name, rows, caption))


def machine():
    cpu = dict(re.findall(r"^(model name|cpu family|model)\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.M))
    processor = f"{cpu['model name']} (family {cpu['cpu family']}, model {cpu['model']})" if cpu else platform.machine()
    return f"Timed on {os.cpu_count()} cores of {processor}, with {psutil.virtual_memory().total / 2**30:.0f} GiB."


@contextmanager
def one_core():
    """Confine this process and its children to one core, so that a decoder cannot borrow a second."""

    def confine(cores):
        os.sched_setaffinity(0, cores)
        isolated._idle.clear()  # these have the cores that they were started with

    confine({min(cores := os.sched_getaffinity(0))})
    try:
        with threadpool_limits(1):
            yield
    finally:
        confine(cores)


def best_seconds(work, repeats=3):
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return min(times)


def cpu_timed(work, *arguments, **keywords):
    """Return the result, and the processor seconds that it took. What the estimators warn of is expected here."""
    began = time.process_time()
    with warnings.catch_warnings(action="ignore"):
        return work(*arguments, **keywords), time.process_time() - began


def best_in_turn(*works, repeats=5):
    """Return the best time of each. They take turns, so that a slow spell of the machine falls on all."""
    return np.min([[best_seconds(work, 1) for work in works] for _ in range(repeats)], axis=0)


def taught_with(labels=None, similar=NO_PAIRS, dissimilar=NO_PAIRS):
    labels = np.empty(0, int) if labels is None else labels
    return Feedback.of(np.flatnonzero(labels >= 0), labels[labels >= 0], similar, dissimilar)


def pair(values):
    return " / ".join(f"{value:.3f}" for value in values)


def tally(methods):
    return "; ".join(f"{name} ×{count}" for name, count in Counter(methods).most_common())


def learn(vectors, taught, method, graph=None, grid=None):
    """Return the embedding that `lsml index --method METHOD` would publish, and the method that was used."""
    space = Space(Workspace(graph=graph or GraphOptions()), vectors.astype(np.float32), grid)
    chain = parse_chain(method, {})
    chain = choose(space, taught, {}).chain if chain is None else chain
    return fit_chain(space, taught, chain).spaces[-1].table[:], chain_name(chain)


def scores(embedding, labels, taught, among=None, most=2000):
    """Return purity@20 and mAP over the items that were not taught, or a fixed sample of them."""
    queries = np.setdiff1d(np.arange(len(labels)) if among is None else np.flatnonzero(among), taught.taught)
    result = retrieval(embedding, labels, 20, np.random.default_rng(0).permutation(queries)[:most])
    return np.array([result.purity[-1], result.mean_average_precision])


def write_rows(path, header, rows):
    Path(path).write_text("\n".join([header, *(",".join(map(str, row)) for row in rows)]) + "\n")
    return str(path)


@dataclass(frozen=True)
class Watched:
    seconds: float
    peak_bytes: int  # of the largest single process, the client included
    client_bytes: int
    cpu_seconds: float  # of all the processes
    client_seconds: float
    bytes_read: int  # by all the processes, from files and pipes
    disk_bytes: int  # the most that the temporary folder's disk filled up
    output: str

    @property
    def json(self):
        return json.loads(self.output)

    @property
    def peak(self):
        return f"{self.peak_bytes / 2**30:.2f} GiB"

    @property
    def working_seconds(self):
        """Add up the stages of `lsml index --json`, start-up aside."""
        return sum(seconds for stage, seconds in self.json["seconds"].items() if stage != "startup")


def _usage(client):
    """Return what the processes have used so far. A parent's counters take in those of its dead children."""
    members = [client, *client.children(recursive=True)]
    peaks = list(map(_peak_bytes, members))
    times = [member.cpu_times() for member in members]
    read = sum(member.io_counters().read_chars for member in members)
    return max(peaks), peaks[0], sum(sum(used[:4]) for used in times), sum(times[0][:2]), read


def _peak_bytes(process):
    return 1024 * int(Path(f"/proc/{process.pid}/status").read_text().split("VmHWM:")[1].split()[0])


def _free_bytes():
    return shutil.disk_usage(tempfile.gettempdir()).free


def watched(*arguments, program=LSML, **options):
    """Run `lsml`. Peaks are the kernel's high-water marks, so none falls between two looks."""
    began = time.perf_counter()
    usage = (0, 0, 0.0, 0.0, 0, 0)
    free = _free_bytes()
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        process = psutil.Popen([*program, *map(str, arguments)], stdout=output, stderr=errors, **options)
        while process.poll() is None:
            with suppress(psutil.Error, OSError, IndexError):
                usage = tuple(map(max, usage, (*_usage(process), free - _free_bytes())))
            with suppress(subprocess.TimeoutExpired, psutil.TimeoutExpired):
                process.wait(0.2)
        output.seek(0)
        errors.seek(0)
        if process.returncode:
            sys.exit(errors.read())
        return Watched(time.perf_counter() - began, *usage, output.read())


@contextmanager
def page(store):
    """Run `lsml serve`, and yield a client of its API."""
    with subprocess.Popen(
        [*LSML, "serve", store, "--port", "0", "--workers", "0"], stderr=subprocess.PIPE, text=True
    ) as server:
        try:
            url = re.search(r"http://[\d.:]+", server.stderr.readline())[0]
            yield httpx.Client(base_url=f"{url}/api", timeout=60, trust_env=False)
        finally:
            server.terminate()
