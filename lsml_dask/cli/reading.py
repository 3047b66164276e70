"""Opening a generation for a command whose tasks only read it."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import TYPE_CHECKING

from lsml_dask.cli.terminal import progress_bars
from lsml_dask.settings import Request

if TYPE_CHECKING:
    from lsml_dask.compute.workspace import Workspace
    from lsml_dask.storage.generations import Generation


@contextmanager
def reading(
    name: str, store: str, view: str | None, number: int | None, request: Request, module: str
) -> Iterator[tuple["Workspace", "Generation"]]:
    """Open a generation, and a workspace for the tasks of `module`. They only read, so the store may be read-only."""
    from lsml_dask.compute.cluster import open_executor
    from lsml_dask.compute.workspace import Workspace
    from lsml_dask.storage.folders import MANIFEST
    from lsml_dask.storage.store import Store

    generation = Store.open(store, view).generation(number)
    needed = {f"the store {generation.files.url}": f"{generation.files.url}/{generation.path}/{MANIFEST}"}
    with progress_bars() as progress, ExitStack() as stack:
        executor = open_executor(stack, request, None, needed, module)
        yield Workspace(executor, progress=partial(progress, name)), generation
