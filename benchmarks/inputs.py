"""What reading from a bucket or from web addresses costs, each beside the plain way in the same run."""

import os
import tempfile
import time
from contextlib import contextmanager
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from unittest import mock

import httpx

from benchmarks import datasets
from benchmarks.harness import RATIOS, best_seconds, main, one_core, write_rows
from benchmarks.ingest import in_turns, ingest_seconds, mosaics, save_distinct
from tests.proxy import Proxy
from tests.servers import S3_KEYS, seaweed
from tests.web_host import WebHost

LATENCY = 0.05


@contextmanager
def in_another_process(serve):
    """Run a server where it shares no interpreter with what is timed."""
    server = get_context("fork").Process(target=serve, daemon=True)
    server.start()
    try:
        yield
    finally:
        server.kill()


@contextmanager
def distant_s3(folder):
    """Point the environment at an S3 server whose every answer comes late. Its bucket is `photos`."""
    ours, theirs = get_context("fork").Pipe()

    def delay():
        with Proxy(endpoint, delay=LATENCY) as url:
            theirs.send(url)
            theirs.recv()

    with seaweed(folder, "photos") as endpoint, in_another_process(delay):  # noqa: SIM117
        with mock.patch.dict(os.environ, S3_KEYS | {"AWS_ENDPOINT_URL": ours.recv()}):
            yield


def distant_bucket(arguments):
    yield RATIOS
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as server, distant_s3(Path(server)):
        sources = "s3://photos/camera", folder
        for source in sources:
            save_distinct(mosaics(arguments, 4), source, 8, quality=85)
        for features in ("photo", "ccv"):
            timings = (partial(ingest_seconds, source, time.perf_counter, features=features) for source in sources)
            with one_core():
                yield in_turns(f"`{features}`, from S3 at 50 ms a request", "from a disk", 32, *timings, turns=3)


def addresses(arguments):
    yield RATIOS
    host = WebHost(LATENCY)
    paths = datasets.corel_files(arguments.data)[0]
    host.answers = {f"/{number}.jpg": [path.read_bytes()] for number, path in enumerate(paths)}
    urls = [host.url + target for target in host.answers]

    def one_by_one():
        with httpx.Client(trust_env=False) as client:
            return 20 * best_seconds(lambda: [client.get(url).raise_for_status() for url in urls[::20]], 1)

    with tempfile.TemporaryDirectory() as folder, in_another_process(host.serve_forever):
        source = write_rows(Path(folder, "web.csv"), "url", ([url] for url in urls))
        ours = partial(ingest_seconds, source, time.perf_counter)
        yield in_turns("Addresses, at 50 ms a request", "httpx one by one", len(urls), ours, one_by_one, turns=3)


if __name__ == "__main__":
    main(__doc__, [distant_bucket, addresses])
