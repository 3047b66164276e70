"""Opening a generation for a command whose tasks only read it."""

from collections.abc import Iterator
from contextlib import contextmanager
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
    from lsml_dask.compute.reading import reading_workspace
    from lsml_dask.storage.store import Store

    generation = Store.open(store, view).generation(number)
    with (
        progress_bars() as progress,
        reading_workspace(generation, request, module, partial(progress, name)) as workspace,
    ):
        yield workspace, generation
