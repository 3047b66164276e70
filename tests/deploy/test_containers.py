"""The container files are validated, not run."""

import re
import subprocess
from importlib.metadata import distribution

import jsonschema
import pytest

from tests.servers import program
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
