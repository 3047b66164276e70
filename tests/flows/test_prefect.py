"""The flow, and the deployments as written, on a real server and worker."""

import subprocess
import sys

import httpx
import numpy as np
import pytest

from lsml_dask import open_index
from lsml_dask.settings import Request
from lsml_dask.storage.store import Store
from lsml_dask.storage.verify import verify
from tests.flows.server import Server
from tests.servers import running
from tests.support import (
    ROOT,
    add_photos,
    free_port,
    index,
    is_gone,
    matrix,
    sealed_rows,
    start,
    wait_until,
    with_hostile_decoder,
    write_pairs,
)

pytestmark = pytest.mark.external


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """Started by the one command that a newcomer would use, with a run every minute."""
    folder = tmp_path_factory.mktemp("prefect")
    port = free_port()
    (add_photos(folder / "photos", range(20)) / "bad.jpg").touch()
    environment = with_hostile_decoder(folder) | {
        "PREFECT_HOME": str(folder / "home"),
        "LSML_PREFECT_PORT": str(port),
        "LSML_NEIGHBORS": "related.csv",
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
    assert stages <= {row["stage"] for row in artifacts["lsml-stage-times"]}
    tasks = stages | {"neighbors"}
    wait_until(lambda: {task["name"].rpartition("-")[0] for task in server.of_run("task_runs", run)} == tasks, pause=1)
    related = server.folder / "related.csv"
    assert artifacts["lsml-neighbors"] == [
        {"path": str(related), "view": "default", "generation": 2, "holds": "460 rows"}
    ]
    assert len(related.read_text().splitlines()) == 1 + 460
    parameters = nightly["parameter_openapi_schema"]["properties"].keys()
    assert parameters == {"source", "store", "neighbors", "export", *Request.model_fields}


def test_a_run_writes_the_files_that_the_commands_would_and_a_refused_one_writes_none(
    server, photos, store, tmp_path, lsml
):
    site = tmp_path / "site"
    site.mkdir()
    outputs = {
        "neighbors": {"path": site / "related.csv", "k": 3, "where": "folder!=b", "column": ["folder"]},
        "export": [site / "items.csv", site / "transform.onnx"],
    }
    run = server.relearn(source=photos, store=store, workers=0, **outputs)
    assert server.ended(run)["type"] == "COMPLETED"
    lsml("neighbors", store, tmp_path / "related.csv", "-k", 3, "--where", "folder!=b", "--column", "folder")
    lsml("export", store, tmp_path / "items.csv")
    for name in ("related.csv", "items.csv"):
        assert (site / name).read_bytes() == (tmp_path / name).read_bytes()
    assert (site / "transform.onnx").exists()

    for path in site.iterdir():
        path.write_text("as it was")
    for path in photos.glob("[ab]/*"):
        path.unlink()
    ending = server.ended(server.relearn(source=photos, store=store, workers=0, **outputs))
    assert ending["type"] == "FAILED" and "--allow-removal" in ending["message"]
    assert {path.read_text() for path in site.iterdir()} == {"as it was"}


def test_relearning_gives_the_embeddings_of_an_offline_run_and_runs_take_turns(server, photos, store, tmp_path):
    pairs = write_pairs(tmp_path / "pairs.csv", 25)
    runs = [server.relearn(source=photos, store=store, pairs=[pairs], dim=10, workers=0) for _ in range(2)]
    assert [server.ended(run)["type"] for run in runs] == ["COMPLETED"] * 2
    assert sorted(server.artifacts(run)["lsml-counts"][0]["decoded"] for run in runs) == [0, 30]
    offline = index(photos, tmp_path / "offline", pairs=pairs, dim=10)
    tried = [row["method"] for row in server.artifacts(runs[0])["lsml-method"]]
    assert tried == [score["method"] for score in offline.scores] and len(tried) == 6
    np.testing.assert_array_equal(matrix(store), matrix(tmp_path / "offline"))


def test_parameters_are_typed(server):
    with pytest.raises(httpx.HTTPStatusError):
        server.relearn(dim="many")


def test_a_cancelled_run_leaves_the_store_whole_and_no_worker(server, photos, taught):
    add_photos(photos, range(30, 40))
    (photos / "z.png").write_bytes(b"\x89PNG\r\n\x1a\nHANG" + bytes(100))
    run = server.relearn(source=photos, store=taught, workers=1, chunk_size=5, decode_timeout=600, seed=1)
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
