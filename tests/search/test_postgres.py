"""The recipe for pgvector, run as its users would, against a real server."""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest

from lsml_dask import open_index
from tests.support import ROOT, blobs, free_port, index, wait_until

pytestmark = pytest.mark.external


def programs():
    """Find the folder of a PostgreSQL that has pgvector. The system's own may come first on the PATH, and lack it."""
    for folder in os.get_exec_path():
        if config := shutil.which("pg_config", path=folder):
            shared, found = subprocess.check_output([config, "--sharedir", "--bindir"], text=True).splitlines()
            if Path(shared, "extension/vector.control").exists():
                return Path(found)
    pytest.fail("No PostgreSQL with pgvector is on the PATH. .ci/run shows how to install it.")


@pytest.fixture
def dsn():
    initdb, postgres, pg_isready = map(programs().joinpath, ("initdb", "postgres", "pg_isready"))
    account = {} if os.geteuid() else {"user": "nobody"}  # PostgreSQL refuses to run as root
    port = str(free_port())
    with tempfile.TemporaryDirectory() as folder:
        if account:
            shutil.chown(folder, account["user"])
        subprocess.run([initdb, "-D", "data", "-U", "tests", "-E", "UTF8", "-N"], cwd=folder, check=True, **account)
        listening = ["-h", "127.0.0.1", "-p", port]
        with subprocess.Popen([postgres, "-D", "data", "-k", "", *listening], cwd=folder, **account) as server:
            try:
                probe = [pg_isready, "-q", "-d", "postgres", "-U", "tests", *listening]
                wait_until(lambda: subprocess.run(probe).returncode == 0)
                yield f"postgresql://tests@127.0.0.1:{port}/postgres"
            finally:
                server.send_signal(signal.SIGINT)


def test_postgres_gives_our_results_after_a_load_a_night_a_refit_and_an_erasure(dsn, tmp_path, store, lsml):
    points, classes = blobs(640, 12, 4)
    points = points.astype(np.float32)
    queries = points[600:]
    source = tmp_path / "x.npz"
    transform = tmp_path / "transform.onnx"
    np.save(tmp_path / "queries.npy", queries)

    def recipe(*arguments):
        return subprocess.run([sys.executable, ROOT / "examples/postgres.py", dsn, *arguments], capture_output=True)

    def publish(rows, *flags, **options):
        np.savez(source, X=points[rows], ids=[f"item '{row}'" for row in rows])
        index(source, store, **options)
        assert lsml("export", store, tmp_path / "items.parquet", *flags).status == 0
        loaded = recipe("load", tmp_path / "items.parquet")
        assert loaded.returncode == 0, loaded.stderr

    def assert_results_are_ours():
        lines = recipe("search", transform, tmp_path / "queries.npy").stdout.splitlines()
        ours = open_index(store)
        for line, placed in zip(lines, ours.transform(queries), strict=True):
            distances = np.linalg.norm(ours.embeddings[:] - placed, axis=1)
            ids, found = zip(*json.loads(line), strict=True)
            assert list(ids) == [ours.ids[row] for row in np.argsort(distances)[:10]]
            assert found == pytest.approx(np.sort(distances)[:10], abs=1e-4)
        assert [name for name, _ in json.loads(lines[0])] == [result.id for result in ours.query(queries[0], k=10)]

    labels = {f"item '{row}'": classes[row] for row in range(100, 140)}
    publish(range(500), labels=labels, method="contrastive,lsml")
    lsml("export", store, transform)
    assert_results_are_ours()

    publish(range(40, 600), "--since", 1, no_refit=True)
    assert_results_are_ours()
    assert b"needs lsml.generation 1" in recipe("load", tmp_path / "items.parquet").stderr

    publish(range(40, 600), "--since", 2, method="lsml")
    assert b"The transform needs lsml.fit" in recipe("search", transform, tmp_path / "queries.npy").stderr
    lsml("export", store, transform)
    assert_results_are_ours()

    lsml("forget", store, open_index(store).query(queries[0])[0].id)
    lsml("export", store, tmp_path / "items.parquet", "--since", 3)
    assert b"would leave 560 items, not 559" in recipe("load", tmp_path / "items.parquet").stderr
    publish(range(40, 600), no_refit=True)
    lsml("export", store, transform)
    assert_results_are_ours()
