"""`--prefect` with no server, and with one that dies."""

import json
import os
import sys

import numpy as np
import pytest

from tests.flows.server import Server
from tests.servers import running
from tests.support import free_port, is_listening, matrix, sealed_rows, start, wait_until, with_hostile_decoder

pytestmark = pytest.mark.external


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """Shared, since Prefect takes long to set up a new database."""
    return str(tmp_path_factory.mktemp("home"))


def test_the_prefect_flag_needs_no_server(photos, taught, tmp_path, home):
    options = "--pairs", tmp_path / "pairs.csv", "--method", "lsml", "--dim", 10, "--prefect", "--json"
    environment = os.environ | {"PREFECT_HOME": home}
    out, err = start("index", photos, "--store", tmp_path / "flow", *options, env=environment).communicate()
    assert json.loads(out)["decoded"] == 30 and "Traceback" not in err, err
    np.testing.assert_array_equal(matrix(tmp_path / "flow"), matrix(taught))


def test_a_server_that_dies_during_a_run_blocks_no_later_run(photos, store, tmp_path, home):
    """Its database outlives it, as that of a server that is restarted does."""
    port = free_port()
    slow = with_hostile_decoder(tmp_path) | {"PREFECT_HOME": home}
    environment = slow | {"PREFECT_API_URL": f"http://127.0.0.1:{port}/api", "PREFECT_CLIENT_MAX_RETRIES": "1"}
    environment |= {"PREFECT_SERVER_ANALYTICS_ENABLED": "false", "DO_NOT_TRACK": "1"}
    command = [sys.executable, "-m", "prefect", "server", "start", "--no-ui", "--host", "127.0.0.1", "--port", port]
    arguments = "index", photos, "--store", store, "--workers", 0, "--chunk-size", 2, "--prefect", "--json"

    with running(command, tmp_path / "1.log", env=environment):
        wait_until(lambda: is_listening(port), pause=0.2)
        run = start(*arguments, env=environment | {"DAWDLE": "0.1"})
        wait_until(lambda: sealed_rows(store), pause=0.1)
    _, err = run.communicate(timeout=120)
    assert run.returncode == 1 and "error: Prefect's server" in err and "Traceback" not in err, err

    with running(command, tmp_path / "2.log", env=environment):
        wait_until(lambda: is_listening(port), pause=0.2)
        (photos / "bad.jpg").touch()
        out, err = start(*arguments, env=environment).communicate(timeout=120)
        assert json.loads(out)["items"] == 30 and "Waiting" not in err
        assert any("1 skipped" in line["message"] for line in Server(tmp_path, port, environment).post("/logs/filter"))
