"""What it costs when storage is slow to answer. It needs SeaweedFS's `weed` on the PATH."""

import os
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

from benchmarks.harness import RATIOS, best_seconds, main
from benchmarks.scale import SMALL, Collection
from lsml_dask.compute.workspace import Threads, Workspace
from lsml_dask.sources.tree import list_folder
from tests import servers
from tests.proxy import Proxy

FILES = 100_000
STAT_SECONDS = 0.001
REQUEST_SECONDS = 0.02


def slow_stat(path, stat=os.stat, **options):
    time.sleep(STAT_SECONDS)
    return stat(path, **options)


def one_by_one(folder):
    return [os.stat(os.path.join(parent, name)) for parent, _, names in os.walk(folder) for name in names]


def listing(arguments):
    """List a folder on one thread, so that the gain is no more than one worker's."""
    yield RATIOS
    with tempfile.TemporaryDirectory() as folder:
        for number in range(FILES):
            (path := Path(folder, str(number // 500), f"{number}.jpg")).parent.mkdir(exist_ok=True)
            path.touch()

        def ours():
            assert len(list_folder(Workspace(Threads(1)), folder, [], os.devnull)) == FILES

        with patch("os.stat", slow_stat):
            seconds = best_seconds(ours)
            peer = best_seconds(lambda: one_by_one(folder), 1)
    work = f"Listing {FILES:,} files, with 1 ms added to each `stat`"
    yield work, "`os.walk` and `os.stat`", f"{seconds:.1f} s", f"{peer:.1f} s", f"{peer / seconds:.0f}×"


def bucket(arguments):
    """Index through one proxy, with its delay and without. The better of two runs each counts."""
    yield RATIOS
    with tempfile.TemporaryDirectory() as folder, servers.seaweed(Path(folder), "stores") as endpoint:
        collection = Collection(folder, SMALL)
        runs = {REQUEST_SECONDS: [], 0: []}
        for number, delay in enumerate(2 * list(runs)):
            with (proxy := Proxy(endpoint, delay=delay)) as url:
                keys = os.environ | servers.S3_KEYS | {"AWS_ENDPOINT_URL": url}
                run = collection.index("--workers", 2, store=f"s3://stores/{number}", env=keys)
                runs[delay].append(run.working_seconds)
    slow, plain = map(min, runs.values())
    work = f"{SMALL:,} vectors on S3, with 20 ms added to each of {proxy.requests.total():,} requests"
    yield (
        work,
        "the same server without",
        f"{slow:.0f} s",
        f"{plain:.0f} s",
        f"{slow / plain:.2f} of its time",
    )


if __name__ == "__main__":
    main(__doc__, [listing, bucket])
