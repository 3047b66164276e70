"""The wheel holds the whole tree under one name, and runs away from the checkout."""

import os
import shutil
import subprocess
import sys
import zipfile

import pytest

from tests.support import ROOT


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    for name in ("lsml_dask", "storage", "flows"):
        shutil.copytree(ROOT / name, folder / name, symlinks=True, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, folder)
    subprocess.run(
        [sys.executable, "-m", "build", "--wheel", "--no-isolation"], cwd=folder, check=True, capture_output=True
    )
    return zipfile.ZipFile(next(folder.glob("dist/*.whl")))


def test_the_wheel_equals_the_tree(wheel):
    walk = os.walk(ROOT / "lsml_dask", followlinks=True)
    tree = {
        os.path.relpath(os.path.join(parent, name), ROOT)
        for parent, _, names in walk
        for name in names
        if "__pycache__" not in parent
    }
    assert {name for name in wheel.namelist() if ".dist-info/" not in name} == tree


def test_the_wheel_runs_the_main_job(wheel, photos, tmp_path):
    wheel.extractall(tmp_path / "site")
    program = (
        "import lsml_dask, lsml_dask.storage.store as s; lsml_dask.build_index('photos', 'store', workers=1);"
        "print(s.__file__, len(lsml_dask.open_index('store')))"
    )
    ran = subprocess.run(
        [sys.executable, "-c", program],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(tmp_path / "site")},
        capture_output=True,
        text=True,
    )
    assert ran.stdout == f"{tmp_path}/site/lsml_dask/storage/store.py 30\n", ran.stderr
