"""The flow, and the deployments as written, on a real server and worker."""

import json
import os
import subprocess
import sys

import httpx
import numpy as np
import pytest

from lsml_dask import open_index
from lsml_dask.settings import Request
from lsml_dask.storage.store import Store
from lsml_dask.storage.verify import verify
from tests.servers import running
from tests.support import (
    ROOT,
    add_photos,
    free_port,
    index,
    is_gone,
    is_listening,
    matrix,
    sealed_rows,
    start,
    wait_until,
    with_hostile_decoder,
    write_pairs,
)

pytestmark = pytest.mark.external


class Patient(httpx.HTTPTransport):
    """A server whose database is busy answers 503, and Prefect's own clients then ask again."""

    def handle_request(self, request):
        send = super().handle_request

        def answer():
            response = send(request)
            response.read()
            return response.status_code != 503 and response

        return wait_until(answer, 10, 0.5)


class Server:
    def __init__(self, folder, port, environment):
        self.folder, self.environment = folder, environment | {"PREFECT_API_URL": f"http://127.0.0.1:{port}/api"}
        self.http = httpx.Client(
            base_url=self.environment["PREFECT_API_URL"], timeout=60, trust_env=False, transport=Patient()
        )

    def post(self, path, **body):
        return self.http.post(path, json=body).raise_for_status().json()

    def deployment(self, name):
        return self.http.get(f"/deployments/name/lsml-index/{name}").raise_for_status().json()

    def relearn(self, **parameters):
        parameters = json.loads(json.dumps(parameters, default=str))
        return self.post(f"/deployments/{self.deployment('relearn')['id']}/create_flow_run", parameters=parameters)[
            "id"
        ]

    def ended(self, run):
        def state():
            found = self.http.get(f"/flow_runs/{run}").json()["state"]
            return found["type"] in ("COMPLETED", "FAILED", "CRASHED", "CANCELLED") and found

        return wait_until(state, 180, 0.5)

    def of_run(self, kind, run):
        return self.post(f"/{kind}/filter", flow_runs={"id": {"any_": [run]}})

    def artifacts(self, run):
        return {artifact["key"]: json.loads(artifact["data"]) for artifact in self.of_run("artifacts", run)}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """Started by the one command that a newcomer would use, with a run every minute."""
    folder, port = tmp_path_factory.mktemp("prefect"), free_port()
    (add_photos(folder / "photos", range(20)) / "bad.jpg").touch()
    environment = with_hostile_decoder(folder) | {
        "PREFECT_HOME": str(folder / "home"),
        "LSML_PREFECT_PORT": str(port),
        "PREFECT_WORKER_QUERY_SECONDS": "1",
        "PREFECT_SERVER_SERVICES_SCHEDULER_LOOP_SECONDS": "5",
    }
    command = [ROOT / "deploy/prefect-local.sh", "photos", "store", "* * * * *"]
    with running(command, folder / "log", cwd=folder, env=environment) as script:
        wait_until(lambda: "Ready." in (folder / "log").read_text() or script.poll() is not None, 180, 0.5)
        assert script.poll() is None, (folder / "log").read_text()
        found = Server(folder, port, environment)
        found.script = script
        yield found
        family = script.children(recursive=True)
        script.terminate()
        wait_until(lambda: all(map(is_gone, family)), 60, 0.5)


def test_the_schedule_fires_and_the_next_run_picks_up_only_new_images(server, tmp_path):
    nightly = server.deployment("nightly")

    def completed(generation):
        filters = {
            "deployments": {"id": {"any_": [nightly["id"]]}},
            "flow_runs": {"state": {"type": {"any_": ["COMPLETED"]}}},
        }
        runs = [(run["id"], server.artifacts(run["id"])) for run in server.post("/flow_runs/filter", **filters)]
        counts = {"generation": generation, "committed": True}.items()
        return next((run for run in runs if counts <= run[1]["lsml-counts"][0].items()), None)

    wait_until(lambda: completed(1), 200, 1)
    add_photos(server.folder / "photos", range(20, 23))
    run, artifacts = wait_until(lambda: completed(2), 200, 1)
    server.http.patch(f"/deployments/{nightly['id']}", json={"paused": True}).raise_for_status()
    assert [artifacts["lsml-counts"][0][name] for name in ("items", "added", "decoded")] == [23, 3, 3]
    assert artifacts["lsml-skipped"] == [{"id": "bad.jpg", "reason": "empty file"}]
    stages = {"survey", "ingest", "features", "graph", "learn", "publish", "gc"}
    assert stages < {row["stage"] for row in artifacts["lsml-stage-times"]}
    wait_until(lambda: {task["name"].rpartition("-")[0] for task in server.of_run("task_runs", run)} == stages, pause=1)
    assert nightly["parameter_openapi_schema"]["properties"].keys() == {"source", "store", *Request.model_fields}


def test_relearning_gives_the_embeddings_of_an_offline_run_and_runs_take_turns(server, photos, store, tmp_path):
    pairs = write_pairs(tmp_path / "pairs.csv", 25)
    runs = [server.relearn(source=photos, store=store, pairs=[pairs], dim=10, workers=0) for _ in range(2)]
    assert [server.ended(run)["type"] for run in runs] == ["COMPLETED"] * 2
    assert sorted(server.artifacts(run)["lsml-counts"][0]["decoded"] for run in runs) == [0, 30]
    assert len(server.artifacts(runs[0])["lsml-method"]) == 8
    index(photos, tmp_path / "offline", pairs=pairs, dim=10)
    np.testing.assert_array_equal(matrix(store), matrix(tmp_path / "offline"))


def test_parameters_are_typed(server):
    with pytest.raises(httpx.HTTPStatusError):
        server.relearn(dim="many")


def test_a_cancelled_run_leaves_the_store_whole_and_no_worker(server, photos, taught):
    add_photos(photos, range(30, 40))
    (photos / "z.png").write_bytes(b"\x89PNG\r\n\x1a\nHANG" + bytes(100))
    run = server.relearn(source=photos, store=taught, workers=1, chunk_size=5, decode_timeout=600)
    wait_until(lambda: sealed_rows(taught) == 40, 180, 0.5)
    workers = [
        p
        for p in server.script.children(recursive=True)
        if any(w in " ".join(p.cmdline()) for w in ("spawn_main", "isolated"))
    ]
    server.post(f"/flow_runs/{run}/set_state", state={"type": "CANCELLING"})
    assert server.ended(run)["type"] == "CANCELLED"
    wait_until(lambda: all(map(is_gone, workers)), 60, 0.5)
    assert len(workers) >= 2 and len(open_index(taught)) == 30 and verify(Store.open(taught)).ok


def test_a_passing_fault_is_retried_and_bad_input_is_not(server):
    program = """
from prefect import flow
from lsml_dask import InputError
from lsml_dask.flows.index import as_task

@flow
def tries(kind):
    calls = []
    def work():
        calls.append(1)
        if len(calls) == 1:
            raise {"io": OSError, "input": InputError}[kind]("no")
    try:
        as_task(kind, work)
    except InputError:
        pass
    return len(calls)

print(tries("io"), tries("input"))
"""
    assert (
        subprocess.run([sys.executable, "-c", program], env=server.environment, capture_output=True, text=True).stdout
        == "2 1\n"
    )


def test_the_prefect_flag_refuses_bad_input_as_the_plain_command_does(server, photos, store, tmp_path):
    (tmp_path / "pairs.csv").write_text("x.png,y.png\n")
    run = start(
        "index", photos, "--store", store, "--pairs", tmp_path / "pairs.csv", "--prefect", env=server.environment
    )
    _, err = run.communicate()
    assert run.returncode == 2 and "error: No id in" in err and "Traceback" not in err


def test_the_prefect_flag_needs_no_server(photos, taught, tmp_path):
    options = "--pairs", tmp_path / "pairs.csv", "--method", "lsml", "--dim", 10, "--prefect", "--json"
    environment = os.environ | {"PREFECT_HOME": str(tmp_path / "home")}
    out, err = start("index", photos, "--store", tmp_path / "flow", *options, env=environment).communicate()
    assert json.loads(out)["decoded"] == 30 and "Traceback" not in err, err
    np.testing.assert_array_equal(matrix(tmp_path / "flow"), matrix(taught))


def test_a_server_that_dies_during_a_run_blocks_no_later_run(photos, store, tmp_path):
    """Its database outlives it, as that of a server that is restarted does."""
    port, slow = free_port(), with_hostile_decoder(tmp_path) | {"PREFECT_HOME": str(tmp_path / "home")}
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
