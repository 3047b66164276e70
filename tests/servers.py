"""Real servers for the tests marked `external`. A missing program fails the test; it never skips it."""

import json
import random
import shutil
import subprocess
from contextlib import contextmanager, suppress

import psutil
import pytest

from tests.support import is_listening, kill_tree, wait_until

S3_KEYS = {"AWS_ACCESS_KEY_ID": "dummy", "AWS_SECRET_ACCESS_KEY": "dummysecret", "AWS_REGION": "us-east-1"}


def program(name):
    return shutil.which(name) or pytest.fail(f"{name} is not on the PATH. .ci/run shows how to install it.")


@contextmanager
def running(command, log, **options):
    with open(log, "w") as output:
        process = psutil.Popen([str(word) for word in command], stdout=output, stderr=subprocess.STDOUT, **options)
        try:
            yield process
        finally:
            kill_tree(process)


def seaweed_command(folder, address, port):
    """An S3 server on `port`. It also takes the next three ports, and each of the four plus 10,000.

    Now and then it spins on a core while it is idle, and `nice` keeps that from slowing the tests.
    """
    keys = {"accessKey": S3_KEYS["AWS_ACCESS_KEY_ID"], "secretKey": S3_KEYS["AWS_SECRET_ACCESS_KEY"]}
    identity = {"name": "test", "credentials": [keys], "actions": ["Admin", "Read", "Write", "List"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    return [
        *("nice", program("weed"), "server", f"-dir={folder}", f"-ip={address}", f"-ip.bind={address}"),
        *("-master.telemetry=false", "-master.volumeSizeLimitMB=64", "-volume.max=100"),
        *(f"-master.port={port + 1}", f"-volume.port={port + 2}", f"-filer.port={port + 3}"),
        *("-s3", f"-s3.port={port}", "-s3.port.iceberg=0", f"-s3.config={folder / 's3.json'}"),
    ]


@contextmanager
def seaweed(folder, bucket):
    """The endpoint of an S3 server on loopback that has this bucket."""
    candidates = random.SystemRandom().sample(range(18300, 19000, 10), 70)  # another process may be looking too
    port = next(p for p in candidates if not any(is_listening(p + i + j) for i in range(4) for j in (0, 10000)))
    with running(seaweed_command(folder, "127.0.0.1", port), folder / "log"):
        create_bucket(f"http://127.0.0.1:{port}", bucket)
        yield f"http://127.0.0.1:{port}"


def create_bucket(endpoint, name, prefix=()):
    user = f"{S3_KEYS['AWS_ACCESS_KEY_ID']}:{S3_KEYS['AWS_SECRET_ACCESS_KEY']}"
    put = [
        *prefix,
        program("curl"),
        "-sf",
        "--noproxy",
        "*",
        "--aws-sigv4",
        "aws:amz:us-east-1:s3",
        "-u",
        user,
        "-X",
        "PUT",
    ]

    def works(*arguments):
        with suppress(subprocess.TimeoutExpired):
            return subprocess.run([*put, *arguments], capture_output=True, timeout=20).returncode == 0

    wait_until(lambda: works(f"{endpoint}/{name}"), pause=0.5)
