"""The context of one run: its store, its settings, and where its tasks go."""

import logging
import os
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING

from lsml_dask.compute.cluster import LocalWorkers, open_executor
from lsml_dask.compute.scratch import Scratch
from lsml_dask.compute.workspace import Workspace
from lsml_dask.errors import DamagedStore, InputError, LsmlError
from lsml_dask.features.extractor import Extractor
from lsml_dask.features.registry import extractor_of
from lsml_dask.methods.chains import Learner
from lsml_dask.run.given import Tables, kept_in
from lsml_dask.run.remembered import inherited, resolve_settings
from lsml_dask.settings import DEFAULT_DIM, Request, Settings
from lsml_dask.sources.globs import is_glob, root_of
from lsml_dask.sources.kinds import check_exists
from lsml_dask.sources.memory import IN_MEMORY, Arrays
from lsml_dask.storage.commits import Commit
from lsml_dask.storage.generations import Generation
from lsml_dask.storage.locations import absolute
from lsml_dask.storage.runs import HEARTBEAT, announced
from lsml_dask.storage.store import Store

if TYPE_CHECKING:
    from distributed import Client

log = logging.getLogger(__name__)

StageProgress = Callable[[str, str, int, int], None]  # the stage, its step, tasks done, tasks in all

_PATIENCE_SECONDS = 3  # about what workers take to start


@dataclass
class Run:
    source: str
    store: Store
    request: Request
    head: Commit  # the commit that the run started from
    previous: Generation | None
    settings: Settings  # those remembered, and those given
    chain: list[Learner] | None  # None for auto
    workspace: Workspace
    progress: StageProgress | None = None
    arrays: Arrays | None = None  # the source, if it is in memory
    kept: Generation | None = None  # whose chain this run keeps, once it has decided not to refit
    seconds: dict[str, float] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @property
    def trusted(self) -> Generation | None:
        """The generation whose contents this run may reuse unchecked."""
        return None if self.request.repair else self.previous

    @property
    def last_extractor(self) -> Extractor | None:
        """For a new view, that of the first, whose segments it shares."""
        others = (view for name, view in self.head.all_views.items() if name != self.store.view)
        last = self.previous or next((self.store.at(view.path_of(view.generation)) for view in others), None)
        return extractor_of(last.manifest.recipe) if last else None

    @property
    def refit(self) -> str:
        return "never" if self.request.no_refit else self.settings.refit or "always"

    @property
    def needs_grid(self) -> bool:
        return any(learner.method.needs_grid for learner in self.chain or [])

    @property
    def dim(self) -> int:
        return self.settings.dim if self.settings.dim is not None else 0 if self.needs_grid else DEFAULT_DIM

    def note(self, message: str | None) -> None:
        """Warn the user now, and keep the message with the generation."""
        if message and message not in self.notes:
            log.warning("%s", message)
            self.notes.append(message)

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        """Time a stage, and show its progress. Waiting for workers to start is timed apart."""
        self.workspace.progress = self.progress and partial(self.progress, name)
        began = time.perf_counter() - self._startup_seconds()
        if self.progress:
            self.progress(name, "", 0, 1)
        yield
        self.seconds[name] = round(time.perf_counter() - self._startup_seconds() - began, 3)
        if self._startup_seconds():
            self.seconds["startup"] = round(self._startup_seconds(), 3)
        if self.progress:
            self.progress(name, "", 1, 1)

    def spare_workers(self, sparing: bool) -> None:
        """Whether a few tasks should run in this process, rather than have workers started for them."""
        if isinstance(executor := self.workspace.executor, LocalWorkers):
            executor.sparing, executor.patience = sparing, _PATIENCE_SECONDS if self.previous else 0

    def _startup_seconds(self) -> float:
        executor = self.workspace.executor
        return executor.startup_seconds if isinstance(executor, LocalWorkers) else 0.0


@contextmanager
def open_run(
    source: str | os.PathLike[str],
    location: str | os.PathLike[str],
    request: Request,
    client: "Client | None" = None,
    progress: StageProgress | None = None,
    arrays: Arrays | None = None,
    tables: Tables | None = None,
) -> Iterator[Run]:
    """Check all that can be checked without reading the source. On leaving, no worker or scratch file remains."""
    store = Store.open(location, request.view, may_be_new=True)
    source = IN_MEMORY if source == IN_MEMORY or absolute(source) == store.url else absolute(source)
    if source != IN_MEMORY:
        check_exists(source)
    head = store.head()
    previous = _previous(store, head, repair=bool(request.repair))
    if request.no_refit and not previous:
        raise InputError("--no-refit keeps the last model, and this view has none yet. Run once without it.")
    with ExitStack() as stack:
        scratch = Scratch(store.files, stack.enter_context(announced(store)))
        for name, kept in stack.enter_context(kept_in(store, tables or {}, previous)).items():
            request = request.model_copy(update={name: [*kept, *(getattr(request, name) or [])]})
        resolved = resolve_settings(request, _remembered(store, head, previous))
        needed = {} if source == IN_MEMORY else {f"the source {source}": root_of(source) if is_glob(source) else source}
        needed[f"the store {store.url}"] = f"{store.url}/{scratch.path}/{HEARTBEAT}"
        executor = open_executor(stack, request, client, needed, f"{__package__}.job")
        workspace = Workspace(executor, scratch, resolved.graph, resolved.settings.seed or 0, unused=deque())
        try:
            settings, chain = resolved.settings, resolved.chain
            yield Run(source, store, request, head, previous, settings, chain, workspace, progress, arrays)
        except (DamagedStore, FileNotFoundError):
            if (now := store.head()).condemned != head.condemned:  # that took the file, and the commit is lost anyway
                raise store.conflict(now, "index") from None
            raise
        with suppress(LsmlError, OSError):  # the run has succeeded, and its folder is removed in any case
            workspace.tidy()


def _previous(store: Store, head: Commit, *, repair: bool) -> Generation | None:
    """The current generation. A repair falls back on the latest whose settings can still be read."""
    view = head.of(store.view)
    if not repair:
        return store.at(view.path_of(view.generation)) if view.generation else None
    for kept in sorted(view.kept, key=lambda kept: (kept.generation != view.generation, -kept.generation)):
        with suppress(DamagedStore):
            if (generation := store.at(kept.path)).manifest:
                return generation
    return None


def _remembered(store: Store, head: Commit, previous: Generation | None) -> Settings:
    """A new view reads and describes the source as the first view does, so that they share their segments."""
    if previous:
        return Settings(**previous.manifest.settings)
    for name, view in head.all_views.items():
        if name != store.view:
            return inherited(store.at(view.path_of(view.generation)).manifest)
    return Settings()
