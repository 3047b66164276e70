"""What disks and object stores do differently, and what a store needs of them."""

import errno
import os
import subprocess
import sys

import pytest

from lsml_dask import InputError
from lsml_dask.storage import connections
from lsml_dask.storage.locations import open_files
from lsml_dask.storage.probe import probe
from tests.servers import S3_KEYS
from tests.web_host import WebHost, trickling

NOBODY = 65534


@pytest.fixture
def endpoint(monkeypatch):
    with WebHost() as host:
        for name, value in (S3_KEYS | {"AWS_ENDPOINT_URL": host.url, "NO_PROXY": "127.0.0.1"}).items():
            monkeypatch.setenv(name, value)
        yield host


def test_a_sound_place_passes_the_probe_and_keeps_nothing_of_it(place):
    probe(files := open_files(place), "work")
    assert not list(files.walk(""))


def test_a_server_that_ignores_if_none_match_fails_the_probe(endpoint):
    with pytest.raises(InputError, match="ignores If-None-Match"):
        probe(open_files("s3://bucket/store"), "work")


def test_a_disk_without_hard_links_fails_the_probe(tmp_path, monkeypatch):
    def as_on_fat(*_):
        raise OSError(errno.EPERM, "Operation not permitted")

    monkeypatch.setattr(os, "link", as_on_fat)
    with pytest.raises(InputError, match="no hard links"):
        probe(open_files(tmp_path), "work")


def test_only_a_stall_times_an_object_out(endpoint, monkeypatch):
    monkeypatch.setattr(connections, "STALL_SECONDS", 1)
    endpoint.answers["/bucket/a"] = [lambda handler: handler.rfile.read(1), trickling(bytes(1000), seconds=1.5)]
    monkeypatch.setattr(connections, "_FIRST_PATIENCE_SECONDS", 60)
    assert open_files("s3://bucket").read("a") == bytes(1000)
    assert len(endpoint.times["/bucket/a"]) == 2


def test_a_missing_key_is_as_good_as_removed(tmp_path):
    """obstore's store for `file:` URLs fails on a missing key, as those for Google and Azure do."""
    files = open_files(f"file://{tmp_path}")
    for key in "ac":
        files.write(key, b"")
    files.remove(["b", "a", "d", "c"])
    assert not files.children("")


@pytest.mark.external
def test_another_account_copies_what_it_may_not_link_and_learns_what_it_may_not_delete(tmp_path, root):
    (tmp_path / "old").mkdir(mode=0o755)
    (tmp_path / "old/chunk").write_bytes(b"numbers")
    tmp_path.chmod(0o777)
    program = (
        "import os; from lsml_dask.storage.disk import Disk; "
        f"os.setgid({NOBODY}); os.setuid({NOBODY}); "
        "Disk('.').copy('old/chunk', 'new/chunk'); Disk('.').delete('missing'); Disk('.').delete('old')"
    )
    ran = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True)
    assert (tmp_path / "new/chunk").read_bytes() == b"numbers"
    assert "PermissionError: old could not be deleted" in ran.stderr
