"""A workspace for tasks that only read a generation, so that the store may be read-only."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from lsml_dask.compute.cluster import open_executor
from lsml_dask.compute.workspace import Workspace
from lsml_dask.settings import Request
from lsml_dask.storage.folders import MANIFEST
from lsml_dask.storage.generations import Generation


@contextmanager
def reading_workspace(
    generation: Generation, request: Request, module: str, progress: Callable[[str, int, int], None] | None = None
) -> Iterator[Workspace]:
    """Start the workers that the request asks for, or join its cluster, for the tasks of `module`."""
    needed = {f"the store {generation.files.url}": f"{generation.files.url}/{generation.path}/{MANIFEST}"}
    with ExitStack() as stack:
        yield Workspace(open_executor(stack, request, None, needed, module), progress=progress)
