"""Re-index one view or roll back its learning, in the background, and keep the run's progress and end for the page."""

import logging
import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

from lsml_dask.errors import LsmlError
from lsml_dask.settings import Request
from lsml_dask.storage.store import Store

log = logging.getLogger(__name__)

Ending = tuple[int | None, str]  # the generation that a run made, if any, and what to tell the user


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
    warnings: tuple[str, ...] = ()
    stamp: str = ""  # of the generation that it left current


class AlreadyRunning(LsmlError):
    """A run was asked for while another had not ended."""


def _as_text(message: str) -> str:
    """Escape the bytes of a file's name that are no Unicode, since JSON cannot carry them."""
    return message.encode(errors="backslashreplace").decode()


class _Listener(logging.Handler):
    """Collects the warnings that are logged on the thread that made it, and so none of a request's."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self._thread = threading.get_ident()
        self.warnings: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        if record.thread == self._thread:
            self.warnings.append(_as_text(record.getMessage()))


@contextmanager
def _collected_warnings() -> Iterator[list[str]]:
    listener = _Listener()
    logger = logging.getLogger("lsml_dask")
    logger.addHandler(listener)
    try:
        yield listener.warnings
    finally:
        logger.removeHandler(listener)


class Reindexer:
    """`one_run` is held while a run lasts. `current_stamp` makes the server read the store before an end is told."""

    def __init__(
        self, store: Store, cluster: Request, one_run: threading.Lock, current_stamp: Callable[[], str]
    ) -> None:
        self._store = store
        self._cluster = cluster
        self._one_run = one_run
        self._current_stamp = current_stamp
        self.last = Reindexing()

    def reindex(self, method: str | None) -> None:
        """Start `lsml index` on the remembered source. It learns even if the store's own runs never refit."""
        self._start(partial(self._index, method))

    def roll_back_learning(self, number: int) -> None:
        """Start to put the fit of an earlier generation on today's items."""
        self._start(partial(self._roll_back, number))

    def roll_back(self, number: int) -> None:
        """Make an earlier generation current again, with its items, and return when that is done."""
        from lsml_dask.run.rollback import rollback

        if self.last.state == "running":
            raise AlreadyRunning("A re-index is running. Roll back when it has ended.")
        rollback(self._store, number, request=self._cluster)

    def forget_last(self) -> None:
        """Drop what the last run said, since its warnings can name items."""
        if self.last.state != "running":
            self.last = Reindexing()

    def _start(self, work: Callable[[], Ending]) -> None:
        stamp = self._current_stamp()
        if not self._one_run.acquire(blocking=False):
            raise AlreadyRunning("A re-index is already running.")
        self.last = Reindexing(uuid.uuid4().hex, "running", stamp=stamp)
        threading.Thread(target=self._run, args=[work], daemon=True).start()

    def _progress(self, stage: str, step: str, done: int, total: int) -> None:
        self.last = replace(self.last, stage=stage, step=step, done=done, total=total)

    def _run(self, work: Callable[[], Ending]) -> None:
        try:
            with _collected_warnings() as warnings:
                made, message = work()
            end = Reindexing(self.last.run, "done", message=message, generation=made, stamp=self._current_stamp())
        except Exception as error:  # the page must hear of any failure, or it would wait for ever
            if not isinstance(error, LsmlError | OSError):
                log.exception("Re-indexing failed: %r", error)
            end = replace(self.last, state="failed", message=_as_text(str(error) or type(error).__name__))
        self.last = replace(end, warnings=tuple(dict.fromkeys(warnings)))
        self._one_run.release()

    def _index(self, method: str | None) -> Ending:
        from lsml_dask.run.job import relearn

        outcome = relearn(self._store, self._cluster.model_copy(update={"method": method}), self._progress)
        if not outcome.committed:
            return None, "Nothing is new."
        return outcome.generation, f"Generation {outcome.generation} is ready. {outcome.verdict}"

    def _roll_back(self, number: int) -> Ending:
        from lsml_dask.run.rollback import rollback

        done = rollback(self._store, number, learning_only=True, request=self._cluster, progress=self._progress)
        made = done.generation
        return made, (
            f"Generation {made} has today's items, and what generation {number} had learned. "
            "Your marks and labels are kept. Take back the wrong ones, or the next re-index learns them again."
        )
