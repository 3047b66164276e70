"""The batch script as written, on a real one-node Slurm that has a network namespace to itself."""

import os
import subprocess

import numpy as np
import pytest

from tests.servers import program, running
from tests.support import ROOT, matrix, wait_until

pytestmark = pytest.mark.external

CONFIG = """
ClusterName=test
SlurmctldHost=localhost
SlurmUser=root
AuthType=auth/none
CredType=cred/none
MpiDefault=none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SlurmdParameters=config_overrides
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/controller.pid
SlurmdPidFile={folder}/node.pid
NodeName=localhost CPUs=4 RealMemory=16000
PartitionName=all Nodes=localhost Default=YES State=UP
"""
START = "hostname localhost; ip link set lo up; ip addr add 127.0.0.2/8 dev lo; slurmctld -D & slurmd -D & wait"


def test_the_batch_script_gives_the_offline_result_and_leaves_no_job(root, photos, taught, tmp_path):
    for name in ("slurmctld", "slurmd", "sbatch", "ip"):
        program(name)
    (tmp_path / "slurm.conf").write_text(CONFIG.format(folder=tmp_path))
    (tmp_path / "deploy").symlink_to(ROOT / "deploy")
    small = {"CORES": "1", "PROCESSES": "1", "MEMORY": "2GiB", "INTERFACE": "lo"}
    environment = os.environ | {f"DASK_JOBQUEUE__SLURM__{key}": value for key, value in small.items()}
    environment["SLURM_CONF"] = str(tmp_path / "slurm.conf")
    with running(["unshare", "-u", "-n", "sh", "-c", START], tmp_path / "log", env=environment) as cluster:

        def slurm(*command):
            inside = ["nsenter", "-t", str(cluster.pid), "-u", "-n", *map(str, command)]
            return subprocess.run(inside, env=environment, cwd=tmp_path, capture_output=True, text=True, timeout=300)

        wait_until(lambda: len(cluster.children()) == 2)
        wait_until(lambda: "idle" in slurm("sinfo").stdout, pause=0.5)
        flags = "--store", "on-slurm", "--pairs", "pairs.csv", "--method", "lsml", "--dim", 10
        job = slurm("sbatch", "--wait", "deploy/slurm/index.sbatch", photos, *flags)
        assert job.returncode == 0, [job.stderr, *(log.read_text() for log in tmp_path.glob("slurm-*.out"))]
        wait_until(lambda: not slurm("squeue", "--noheader").stdout, pause=0.5)
    assert len(list(tmp_path.glob("slurm-*.out"))) == 3
    np.testing.assert_array_equal(matrix(tmp_path / "on-slurm"), matrix(taught))
