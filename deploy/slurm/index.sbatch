#!/usr/bin/env bash
# Run `lsml index` on workers that Slurm provides. This job holds the scheduler and the client. Submit it from the
# checkout, with the environment that has lsml-dask[slurm] active:
#
#   LSML_JOBS=4 sbatch deploy/slurm/index.sbatch SOURCE --store STORE [any flag of lsml index]
#
#SBATCH --job-name=lsml-index
#SBATCH --cpus-per-task=1
#SBATCH --mem=4G
#SBATCH --time=08:00:00
set -euo pipefail

export DASK_CONFIG=${DASK_CONFIG:-$SLURM_SUBMIT_DIR/deploy/slurm/jobqueue.yaml}
if [ ! -e "$DASK_CONFIG" ]; then
  echo "error: $DASK_CONFIG does not exist. Submit from the checkout, or set DASK_CONFIG." >&2
  exit 2
fi

exec python - "$@" <<'PYTHON'
import os
import signal
import subprocess
import sys

from dask_jobqueue import SLURMCluster

signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # so that scancel ends the worker jobs too
with SLURMCluster() as cluster:
    cluster.scale(jobs=int(os.environ.get("LSML_JOBS", 2)))
    # The workers may queue for as long as this job lasts. A flag that is given again wins.
    flags = ["--worker-timeout", "28800", *sys.argv[1:], "--scheduler", cluster.scheduler_address]
    command = [sys.executable, "-m", "lsml_dask", "index", *flags]
    sys.exit(subprocess.call(command))
PYTHON
