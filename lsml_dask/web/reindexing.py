"""Run `lsml index` on one view in the background, and keep its progress and its end for the page."""

import logging
import threading
import uuid
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

from lsml_dask.errors import LsmlError
from lsml_dask.settings import Request
from lsml_dask.storage.store import Store

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Reindexing:
    run: str = ""  # tells this run's end from the last one's, however soon it comes
    state: Literal["idle", "running", "done", "failed"] = "idle"
    stage: str = ""
    step: str = ""
    done: int = 0
    total: int = 0
    message: str = ""
    generation: int | None = None  # that it made


class Reindexer:
    def __init__(self, store: Store, cluster: Request, on_commit: Callable[[], object]) -> None:
        self._store, self._cluster, self._on_commit = store, cluster, on_commit
        self.last = Reindexing()

    @property
    def is_running(self) -> bool:
        return self.last.state == "running"

    def start(self, method: str | None) -> None:
        self.last = Reindexing(uuid.uuid4().hex, "running")
        threading.Thread(target=self._run, args=[method], daemon=True).start()

    def _progress(self, stage: str, step: str, done: int, total: int) -> None:
        self.last = replace(self.last, stage=stage, step=step, done=done, total=total)

    def _run(self, method: str | None) -> None:
        try:
            from lsml_dask.run.job import build_index

            options = self._cluster.model_copy(update={"method": method, "view": self._store.view}).model_dump()
            source = self._store.generation().manifest.source
            outcome = build_index(source, self._store.url, progress=self._progress, **options)
            self._on_commit()
        except Exception as error:  # the page must hear of any failure, or it would wait for ever
            if not isinstance(error, LsmlError | OSError):
                log.exception("Re-indexing failed: %r", error)
            cause = (str(error) or type(error).__name__).encode(errors="backslashreplace").decode()
            self.last = replace(self.last, state="failed", message=cause)
        else:
            made = outcome.generation if outcome.committed else None
            message = f"Generation {made} is ready. {outcome.verdict}" if made else "Nothing is new."
            self.last = Reindexing(self.last.run, "done", message=message, generation=made)
