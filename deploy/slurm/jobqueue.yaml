# The worker jobs that index.sbatch submits. Any key can also be set as DASK_JOBQUEUE__SLURM__KEY.
jobqueue:
  slurm:
    cores: 8
    processes: 8  # a process for each core, since part of every task holds Python's lock
    memory: 16GiB  # 2 GiB a process
    walltime: "08:00:00"
    queue: null
    account: null
    interface: null  # the network that the nodes share, such as ib0
    # For a model on GPUs, ask for one here, as [--gpus=1], and give lsml --device cuda. A job's workers share it.
    job-extra-directives: []
    worker-extra-args: [--dashboard-address, "127.0.0.1:0"]
    scheduler-options:
      dashboard_address: "127.0.0.1:0"

# As in deploy/dask.yaml.
distributed:
  worker:
    memory: {target: false, spill: false, pause: false}
  nanny:
    pre-spawn-environ:
      MALLOC_TRIM_THRESHOLD_: 201326592
      MALLOC_MMAP_THRESHOLD_: 33554432
      MALLOC_ARENA_MAX: 1
