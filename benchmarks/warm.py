"""Importing this loads all that a run needs, so that processes forked afterwards spend their time on the run itself."""

from importlib import import_module

from lsml_dask.compute.kernels import compile_all

for name in ("benchmarks.harness", "tests.servers", "tests.support", "dask", "faiss", "zarr", "scipy.sparse.csgraph"):
    import_module(name)
for name in ("erase.forget", "run.rollback", "search.index"):
    import_module(f"lsml_dask.{name}")
compile_all()
