"""The container files are validated, not run."""

import os
import re
import subprocess
import sys
from importlib.metadata import distribution

import dask
import jsonschema
import pytest
from dask.utils import parse_timedelta
from distributed import Client, LocalCluster

from lsml_dask.compute.worker_cards import RESOURCE
from tests.servers import program, running
from tests.support import ROOT

pytestmark = pytest.mark.external


def load(path):
    import yaml

    return yaml.safe_load(path.read_text())


def test_the_dockerfile_is_valid_and_copies_what_exists():
    subprocess.run([program("dockerfile-utils"), "lint", ROOT / "deploy/Dockerfile"], check=True)
    copied = [
        name
        for line in re.findall(r"^COPY (.*) \S+$", (ROOT / "deploy/Dockerfile").read_text(), re.M)
        for name in line.split()
    ]
    assert copied and all(
        (ROOT / name).exists() and f"!{name}\n" in (ROOT / ".dockerignore").read_text() for name in copied
    )


def test_the_compose_file_is_valid_holds_no_secret_and_publishes_on_loopback():
    subprocess.run(
        [program("check-jsonschema"), "--builtin-schema", "vendor.compose-spec", ROOT / "deploy/compose.yaml"],
        check=True,
    )
    services = load(ROOT / "deploy/compose.yaml")["services"].values()
    ports = [port for service in services for port in service.get("ports", [])]
    secrets = [
        value for service in services for name, value in service.get("environment", {}).items() if "SECRET" in name
    ]
    assert ports and all(port.startswith("127.0.0.1:") for port in ports)
    assert secrets and all(secret.startswith("${") for secret in secrets)


def closed(schema):
    """Kubernetes drops an unknown field without a word. Here a misspelt one should fail."""
    if not isinstance(schema, dict):
        return schema
    strict = {"additionalProperties": False} if "properties" in schema else {}
    return strict | {key: closed(value) for key, value in schema.items()}


def test_the_job_fits_the_schema_of_the_dask_operator():
    definition = "dask_kubernetes/operator/deployment/helm/dask-kubernetes-operator/crds/daskjob.yaml"
    (version,) = load(distribution("dask-kubernetes").locate_file(definition))["spec"]["versions"]
    job = load(ROOT / "deploy/kubernetes.yaml")
    jsonschema.validate(job["spec"], closed(version["schema"]["openAPIV3Schema"]["properties"]["spec"]))
    assert job["apiVersion"] == f"kubernetes.dask.org/{version['name']}"
    assert job["spec"]["cluster"]["spec"]["scheduler"]["service"]["type"] == "ClusterIP"


def test_one_service_builds_the_image_and_none_pulls_it():
    services = load(ROOT / "deploy/compose.yaml")["services"].values()
    ours = [service for service in services if service["image"] == "lsml-dask"]
    assert sum("build" in service for service in ours) == 1
    assert {service["pull_policy"] for service in ours} == {"never"}


def test_each_gpu_worker_has_a_card_and_tells_dask_so():
    definition = "dask_kubernetes/operator/deployment/helm/dask-kubernetes-operator/crds/daskworkergroup.yaml"
    (version,) = load(distribution("dask-kubernetes").locate_file(definition))["spec"]["versions"]
    group = load(ROOT / "deploy/kubernetes-gpu.yaml")["spec"]
    jsonschema.validate(group, closed(version["schema"]["openAPIV3Schema"]["properties"]["spec"]))
    assert group["cluster"] == load(ROOT / "deploy/kubernetes.yaml")["metadata"]["name"]
    (container,) = group["worker"]["spec"]["containers"]
    assert f"{RESOURCE}=1" in container["args"] and container["resources"]["limits"]["nvidia.com/gpu"] == "1"
    service = load(ROOT / "deploy/compose.yaml")["services"]["gpu-worker"]
    assert (
        f"--resources {RESOURCE}=1" in service["command"] and service["deploy"]["resources"]["reservations"]["devices"]
    )


def test_prefect_copies_its_interface_to_where_the_user_can_write():
    from prefect.settings import Settings

    name, folder = re.search(
        r"(PREFECT_\w+_DIRECTORY)=(/home/lsml/\S+)", (ROOT / "deploy/Dockerfile").read_text()
    ).groups()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(name, folder)
        assert Settings().server.ui.static_directory == folder


def test_the_job_waits_minutes_for_its_scheduler():
    (job,) = load(ROOT / "deploy/kubernetes.yaml")["spec"]["job"]["spec"]["containers"]
    config = dask.config.collect_env({entry["name"]: entry["value"] for entry in job["env"]})
    assert parse_timedelta(dask.config.get("distributed.comm.timeouts.connect", config=config)) >= 300


def test_a_worker_of_each_recipe_never_pauses_and_keeps_freed_memory(tmp_path):
    def look(dask_worker):
        return dask_worker.memory_manager.memory_pause_fraction, os.environ["MALLOC_TRIM_THRESHOLD_"]

    recipe = ROOT / "deploy/dask.yaml"
    assert load(ROOT / "deploy/slurm/jobqueue.yaml")["distributed"] == load(recipe)["distributed"]
    assert "COPY deploy/dask.yaml /etc/dask/" in (ROOT / "deploy/Dockerfile").read_text()
    with LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster:
        flags = "--nthreads", 1, "--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0"
        command = [sys.executable, "-m", "dask", "worker", cluster.scheduler_address, *flags]
        environment = os.environ | {"DASK_CONFIG": str(recipe)}
        with running(command, tmp_path / "log", env=environment), Client(cluster, set_as_default=False) as client:
            client.wait_for_workers(1, 60)
            assert list(client.run(look).values()) == [(False, str(192 << 20))]
