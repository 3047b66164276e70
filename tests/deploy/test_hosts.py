"""A scheduler and two workers on three hosts, made of network namespaces, that share only an S3 server."""

import json
import os
import subprocess
import sys
import uuid
from contextlib import ExitStack

import numpy as np
import pytest

from tests import servers
from tests.support import LSML, add_photos, index, kill_tree, matrix, wait_until, with_hostile_decoder, write_pairs

pytestmark = pytest.mark.external

HUB = "10.77.0.1"  # exists only inside the namespaces, which have no route out


def ip(*words):
    subprocess.run([servers.program("ip"), *words], check=True)


@pytest.fixture
def hosts(root):
    """The command prefix for each host. The first holds the bridge."""
    names = [f"lsml-{uuid.uuid4().hex[:8]}" for _ in range(3)]
    with ExitStack() as stack:
        for name in names:
            ip("netns", "add", name)
            stack.callback(ip, "netns", "delete", name)
            ip("-n", name, "link", "set", "lo", "up")
        ip("-n", names[0], "link", "add", "hub", "up", "type", "bridge")
        ip("-n", names[0], "addr", "add", f"{HUB}/24", "dev", "hub")
        for number, name in enumerate(names[1:], 2):
            ip("-n", names[0], "link", "add", f"to{number}", "type", "veth", "peer", "name", "eth0", "netns", name)
            ip("-n", names[0], "link", "set", f"to{number}", "master", "hub", "up")
            ip("-n", name, "addr", "add", f"10.77.0.{number}/24", "dev", "eth0")
            ip("-n", name, "link", "set", "eth0", "up")
        yield [["ip", "netns", "exec", name] for name in names]


def test_losing_a_host_mid_run_changes_nothing(hosts, tmp_path, tmp_path_factory):
    hub, *others = hosts
    endpoint = f"http://{HUB}:8333"
    scheduler = f"tcp://{HUB}:8786"
    environment = {
        k: v for k, v in with_hostile_decoder(tmp_path_factory.mktemp("site")).items() if not k.startswith("AWS_")
    }
    environment |= servers.S3_KEYS | {"AWS_ENDPOINT_URL": endpoint, "DAWDLE": "0.1", "TMPDIR": str(tmp_path)}
    dask = [sys.executable, "-m", "dask"]
    # Each worker finds an empty disk of its own where the others keep their files.
    private = ["sh", "-c", 'mount -t tmpfs tmpfs "$TMPDIR" && cd "$TMPDIR" && exec "$@"', "sh"]

    def on_hub(*command):
        return subprocess.run(
            [*hub, *map(str, command)], env=environment, check=True, capture_output=True, text=True
        ).stdout

    def python(code):
        return on_hub(sys.executable, "-c", code)

    (tmp_path / "s3").mkdir()
    with ExitStack() as stack:

        def launch(name, command):
            return stack.enter_context(servers.running(command, tmp_path / f"{name}.log", env=environment))

        launch("s3", [*hub, *servers.seaweed_command(tmp_path / "s3", HUB, 8333)])
        launch("scheduler", [*hub, *dask, "scheduler", "--host", HUB, "--dashboard-address", "127.0.0.1:0"])
        worker = [*dask, "worker", scheduler, "--interface", "eth0", "--nthreads", 1]
        workers = [launch(f"worker{n}", [*host, *private, *worker]) for n, host in enumerate(others)]
        servers.create_bucket(endpoint, "archive", hub)
        python("from tests.support import add_photos; add_photos('s3://archive/photos', range(150))")
        python(f"import distributed; distributed.Client('{scheduler}').wait_for_workers(2, 90)")

        flags = "--pairs", write_pairs(tmp_path / "pairs.csv"), "--method", "lsml", "--chunk-size", 5, "--json"
        run = launch(
            "run",
            [
                *hub,
                *LSML,
                "index",
                "s3://archive/photos",
                "--store",
                "s3://archive/store",
                "--scheduler",
                scheduler,
                *flags,
            ],
        )
        wait_until(
            lambda: any(
                "lsml_dask.sources.images.isolated" in p.cmdline() for p in workers[0].children(recursive=True)
            ),
            pause=0.2,
        )
        assert not os.listdir(f"/proc/{workers[0].pid}/root{tmp_path}").count("pairs.csv") and run.poll() is None
        kill_tree(workers[0])
        assert run.wait(300) == 0, (tmp_path / "run.log").read_text()
        assert json.loads(on_hub(*LSML, "verify", "s3://archive/store", "--json"))["ok"]
        on_hub(*LSML, "export", "s3://archive/store", tmp_path / "out.npz")
        assert python(f"import distributed; print(len(distributed.Client('{scheduler}').nthreads()))") == "1\n"

    index(
        add_photos(tmp_path / "photos", range(150)), tmp_path / "offline", pairs=tmp_path / "pairs.csv", method="lsml"
    )
    np.testing.assert_array_equal(np.load(tmp_path / "out.npz")["embeddings"], matrix(tmp_path / "offline"))
