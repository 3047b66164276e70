"""What a run starts from: its store, its settings, and where its tasks go."""

import os
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from lsml_dask.compute.cluster import LocalWorkers, open_executor
from lsml_dask.compute.scratch import Scratch
from lsml_dask.compute.workspace import Workspace
from lsml_dask.errors import DamagedStore, InputError, LsmlError
from lsml_dask.run.given import Given
from lsml_dask.run.journal import Journal, StageProgress
from lsml_dask.run.remembered import Resolved, remembered_settings, resolve_settings
from lsml_dask.settings import Request
from lsml_dask.sources.globs import is_glob, root_of
from lsml_dask.sources.kinds import check_exists
from lsml_dask.sources.memory import IN_MEMORY
from lsml_dask.storage.commits import Commit
from lsml_dask.storage.generations import Generation
from lsml_dask.storage.locations import absolute
from lsml_dask.storage.probe import probe
from lsml_dask.storage.runs import HEARTBEAT, announced
from lsml_dask.storage.store import Store

if TYPE_CHECKING:
    from distributed import Client

_PATIENCE_SECONDS = 3  # about what workers take to start
_FEW_ITEMS = 5000
_SMALL_REFIT_SECONDS = 10


@dataclass(frozen=True)
class Run:
    given: Given  # the source, as an absolute location or in memory, and any tables that Python gave
    store: Store
    request: Request
    head: Commit  # the commit that the run started from
    previous: Generation | None
    resolved: Resolved  # the settings that were remembered, with those that were given on top
    workspace: Workspace
    journal: Journal

    @property
    def trusted(self) -> Generation | None:
        """The previous generation, unless the run is a repair and may reuse nothing unchecked."""
        return None if self.request.repair else self.previous


@contextmanager
def open_run(
    given: Given,
    location: str | os.PathLike[str],
    request: Request,
    client: "Client | None" = None,
    progress: StageProgress | None = None,
) -> Iterator[Run]:
    """Check all that can be checked without reading the source. On leaving, no worker or scratch file remains."""
    store = Store.open(location, request.view, may_be_new=True)
    is_in_memory = given.source == IN_MEMORY or absolute(given.source) == store.url
    source = IN_MEMORY if is_in_memory else absolute(given.source)
    needed = {}
    if not is_in_memory:
        check_exists(source)
        needed[f"the source {source}"] = root_of(source) if is_glob(source) else source
    head = store.head()
    previous = _latest_readable(store, head) if request.repair else _current(store, head)
    if request.no_refit and not previous:
        raise InputError("--no-refit keeps the last model, and this view has none yet. Run once without it.")
    resolved = resolve_settings(request, remembered_settings(store, head, previous), given.tables.keys(), head)
    with open_workspace(store, head, request, resolved, client, needed) as workspace:
        given = Given(source, given.options, given.arrays, given.tables)
        yield Run(given, store, request, head, previous, resolved, workspace, Journal(workspace, progress))


@contextmanager
def open_workspace(
    store: Store, head: Commit, request: Request, resolved: Resolved, client: "Client | None", needed: dict[str, str]
) -> Iterator[Workspace]:
    """Announce a writer, and give it workers and scratch files. The workers must see the `needed` locations."""
    with ExitStack() as stack:
        scratch = Scratch(store.files, stack.enter_context(announced(store)))
        # `forget` could not see this writer until now. If it came between, this one would store the items again.
        if (now := store.head()).forgotten != head.forgotten:
            raise store.conflict(now, "index")
        if not head.number:
            probe(store.files, scratch.path)
        needed = needed | {f"the store {store.url}": f"{store.url}/{scratch.path}/{HEARTBEAT}"}
        executor = open_executor(stack, request, client, needed, f"{__package__}.job")
        workspace = Workspace(executor, scratch, resolved.graph, resolved.settings.seed or 0, unused=deque())
        if isinstance(executor, LocalWorkers) and store.view in head.all_views:
            executor.patience = _PATIENCE_SECONDS
        spare_workers(workspace, True)
        with store.racing(head, "index"):
            yield workspace
        with suppress(LsmlError, OSError):  # the run has succeeded, and its folder is removed in any case
            workspace.tidy()


def spare_workers(workspace: Workspace, sparing: bool) -> None:
    """Say whether a few tasks should run in this process, rather than have workers started for them."""
    if isinstance(workspace.executor, LocalWorkers):
        workspace.executor.sparing = sparing


def staff_refit(run: Run, items: int) -> None:
    """Have workers started for a refit, unless it is so small that it would be over by then and none were asked for."""
    is_small = items <= _FEW_ITEMS and not run.request.workers and not run.request.memory_limit
    spare_workers(run.workspace, is_small)
    if is_small and isinstance(run.workspace.executor, LocalWorkers):
        run.workspace.executor.patience = _SMALL_REFIT_SECONDS


def _current(store: Store, head: Commit) -> Generation | None:
    view = head.of(store.view)
    return store.at(view.path_of(view.generation)) if view.generation else None


def _latest_readable(store: Store, head: Commit) -> Generation | None:
    """Return the current generation or, if its manifest is damaged, the latest whose settings can still be read."""
    view = head.of(store.view)
    for kept in sorted(view.kept, key=lambda kept: (kept.generation != view.generation, -kept.generation)):
        with suppress(DamagedStore):
            if (generation := store.at(kept.path)).manifest:
                return generation
    return None
