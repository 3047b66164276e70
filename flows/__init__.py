"""Prefect flows: thin wrappers over the stages of a run."""

from lsml_dask.flows.privacy import untracked

with untracked():
    import prefect  # noqa: F401
