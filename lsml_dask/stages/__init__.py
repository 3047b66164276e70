"""A run of `lsml index`: a file for each stage, and `job.py`, which orders them."""
