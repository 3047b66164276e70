"""The wheel holds the whole tree under one name, and runs away from the checkout."""

import os
import shutil
import subprocess
import sys
import tomllib
import zipfile

import pytest

from lsml_dask import open_index
from tests.support import ROOT, add_photos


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


@pytest.mark.external
def test_the_lower_bounds_install_and_run_the_flow_on_workers_and_s3(wheel, bucket, tmp_path):
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    assert all(">=" in requirement for requirement in declared)
    uv = [sys.executable, "-m", "uv", "--quiet"]
    python = tmp_path / "venv/bin/python"
    subprocess.run([*uv, "venv", "--python", sys.executable, tmp_path / "venv"], check=True)
    lowest = [requirement.replace(">=", "==") for requirement in declared]
    install = [*uv, "pip", "install", "--python", python, wheel.filename, *lowest]
    subprocess.run(install, env=os.environ | {"UV_SYSTEM_CERTS": "1"}, check=True)

    environment = os.environ | {"PYTHONPATH": "", "PYTHONDONTWRITEBYTECODE": "", "PREFECT_HOME": str(tmp_path / "home")}
    flags = "--store", f"{bucket}/store", "--labels-from-folders", "--method", "lsml", "--workers", "1", "--prefect"
    command = [python, "-m", "lsml_dask", "index", add_photos(f"{bucket}/photos", range(30)), *flags]
    ran = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert ran.returncode == 0 and len(open_index(f"{bucket}/store")) == 30, ran.stderr
