# What every worker needs. Name this file in DASK_CONFIG, or copy it into ~/.config/dask or /etc/dask.
distributed:
  # Tasks return little, so there is nothing to spill, and a worker that pauses for its use of memory never resumes.
  worker:
    memory: {target: false, spill: false, pause: false}
  # Keep freed memory for the next task. These cannot be DASK_… variables, since dask would lower-case their names.
  nanny:
    pre-spawn-environ:
      MALLOC_TRIM_THRESHOLD_: 201326592
      MALLOC_MMAP_THRESHOLD_: 33554432
      MALLOC_ARENA_MAX: 1
