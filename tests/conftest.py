import gc
import json
import logging
import os
import signal
import sys
import uuid
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from lsml_dask import cli
from lsml_dask.compute.cluster import local_client
from tests import servers
from tests.support import ROOT, add_photos, index, write_pairs

os.environ.update(DO_NOT_TRACK="1", ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1")
os.environ.update(PREFECT_SERVER_ANALYTICS_ENABLED="false")
settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=30, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
signal.signal(signal.SIGINT, signal.default_int_handler)  # in a background job it is ignored, and children inherit that


@pytest.fixture(scope="session")
def data():
    folder = Path(os.environ.get("LSML_DATA", ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("needs the public data sets: set LSML_DATA to their folder (see docs/figures.md)")
    return folder


@pytest.fixture(scope="session")
def client():
    with local_client(2) as client:
        yield client


@pytest.fixture
def photos(tmp_path):
    return add_photos(tmp_path / "photos", range(30))


@pytest.fixture
def store(tmp_path):
    return tmp_path / "store"


@pytest.fixture
def taught(photos, store, tmp_path):
    """A store of `photos`, taught with pairs."""
    index(photos, store, pairs=write_pairs(tmp_path / "pairs.csv"), method="lsml", dim=10)
    return store


@dataclass
class Ran:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)

    @property
    def refusal(self):
        """The one message of a refusal."""
        assert (self.status, self.out) == (2, ""), self.err
        (message,) = (line for line in self.err.splitlines() if line.lower().startswith("error:"))
        return message


@pytest.fixture
def lsml(capsys, monkeypatch):
    """The command, run in this process and on threads, which spares each call some seconds of start-up."""

    def run(*arguments):
        threads = ["--workers", "0"] * (arguments[0] in ("index", "neighbors", "transform"))
        monkeypatch.setattr(sys, "argv", ["lsml", *map(str, [arguments[0], *threads, *arguments[1:]])])
        logger = logging.getLogger("lsml_dask")
        handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
        capsys.readouterr()
        with pytest.raises(SystemExit) as ended:
            cli.main()
        logger.handlers = []
        logger.propagate = True
        for number, handler in handlers.items():
            signal.signal(number, handler)
        gc.unfreeze()
        return Ran(ended.value.code or 0, *capsys.readouterr())

    return run


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    with servers.seaweed(tmp_path_factory.mktemp("s3"), "tests") as endpoint:
        yield endpoint


@pytest.fixture
def bucket(s3_server, monkeypatch):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name, value in (servers.S3_KEYS | {"AWS_ENDPOINT_URL": s3_server}).items():
        monkeypatch.setenv(name, value)
    return f"s3://tests/{uuid.uuid4().hex}"


@pytest.fixture(params=["disk", pytest.param("s3", marks=pytest.mark.external)])
def place(request, tmp_path):
    """A folder on a disk, and then on a real S3 server."""
    return str(tmp_path) if request.param == "disk" else request.getfixturevalue("bucket")


@pytest.fixture
def root():
    if os.geteuid():
        pytest.fail("This test makes namespaces or mounts, and needs root.")
