"""Prefect flows: thin wrappers over the stages of a run."""
