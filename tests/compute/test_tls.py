"""A cluster that demands TLS."""

import os
import subprocess
import sys

import numpy as np
import pytest

from tests.servers import program, running
from tests.support import free_port, is_listening, matrix, start, wait_until

pytestmark = pytest.mark.external


def test_tls_follows_the_configuration_of_dask(photos, taught, tmp_path):
    key = tmp_path / "key.pem"
    certificate = tmp_path / "certificate.pem"
    port = free_port()
    request = "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=test", "-keyout", key, "-out", certificate
    subprocess.run([program("openssl"), *request], check=True, capture_output=True)
    settings = {"TLS__CA_FILE": certificate, "REQUIRE_ENCRYPTION": True}
    for role in ("CLIENT", "SCHEDULER", "WORKER"):
        settings |= {f"TLS__{role}__KEY": key, f"TLS__{role}__CERT": certificate}
    secure = os.environ | {f"DASK_DISTRIBUTED__COMM__{name}": str(value) for name, value in settings.items()}
    dask = [sys.executable, "-m", "dask"]
    address = f"tls://127.0.0.1:{port}"
    loopback = "--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0"
    command = (
        "index",
        photos,
        "--store",
        tmp_path / "tls",
        "--pairs",
        tmp_path / "pairs.csv",
        "--method",
        "lsml",
        "--dim",
        10,
    )
    with (
        running([*dask, "scheduler", "--protocol", "tls", "--port", port, *loopback], tmp_path / "s.log", env=secure),
        running([*dask, "worker", address, "--protocol", "tls", *loopback], tmp_path / "w.log", env=secure),
    ):
        wait_until(lambda: is_listening(port), pause=0.3)
        plain = start(*command, "--scheduler", address)
        assert "needs certificates" in plain.communicate()[1] and plain.returncode == 2
        run = start(*command, "--scheduler", address, env=secure)
        assert run.wait() == 0, run.stderr.read()
    np.testing.assert_array_equal(matrix(tmp_path / "tls"), matrix(taught))
