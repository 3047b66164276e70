"""What a run tells the user as it goes: its progress, its warnings, and how long each stage took."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial

from lsml_dask.compute.cluster import LocalWorkers
from lsml_dask.compute.workspace import Workspace

log = logging.getLogger(__name__)

StageProgress = Callable[[str, str, int, int], None]  # the stage, its step, tasks done, tasks in all


@dataclass
class Journal:
    workspace: Workspace
    progress: StageProgress | None = None
    seconds: dict[str, float] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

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

    def _startup_seconds(self) -> float:
        executor = self.workspace.executor
        return executor.startup_seconds if isinstance(executor, LocalWorkers) else 0.0
