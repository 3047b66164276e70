"""What the server keeps between requests: the open generation, the clicks so far, and the running re-index."""

import logging
import threading
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from lsml_dask.errors import LsmlError
from lsml_dask.search.pictures import Pictures
from lsml_dask.search.searcher import Searcher
from lsml_dask.settings import Request
from lsml_dask.storage import clicks
from lsml_dask.storage.store import Store

log = logging.getLogger(__name__)

_FRESH_SECONDS = 1.0  # how long the store may go unasked about new commits and other servers' clicks


@dataclass(frozen=True)
class Snapshot:
    """One generation. A request takes a snapshot once, and so never mixes two."""

    searcher: Searcher
    pictures: Pictures
    later: dict[str, dict[str, bool | None]]  # by item: the clicks that the generation was not built with

    def note(self, judgements: Iterable[clicks.Judgement]) -> None:
        for click in judgements:  # each item's clicks are replaced whole, since another thread may be reading them
            for item, partner in ((click.a, click.b), (click.b, click.a)):
                self.later[item] = self.later.get(item, {}) | {partner: click.similar}

    @property
    def generation(self) -> int:
        return self.searcher.generation.manifest.generation


@dataclass(frozen=True)
class Reindexing:
    state: Literal["idle", "running", "done", "failed"] = "idle"
    stage: str = ""
    step: str = ""
    done: int = 0
    total: int = 0
    message: str = ""


class State:
    def __init__(self, store: Store, cluster: Request) -> None:
        self._store, self._cluster, self._lock = store, cluster, threading.RLock()
        self._asked, self.batches = 0.0, 0
        self._snapshot = self._open(store.generation().path)
        self.judged: clicks.Judged = {}
        self.reindexing = Reindexing()

    def _open(self, path: str) -> Snapshot:
        generation = self._store.at(path)
        snapshot = Snapshot(Searcher(generation), Pictures(generation), {})
        snapshot.note(clicks.read_batches(self._store, generation.manifest.feedback.batches + 1, self.batches))
        return snapshot

    def snapshot(self, *, now: bool = False) -> Snapshot:
        with self._lock:
            if now or time.monotonic() - self._asked > _FRESH_SECONDS:
                state = self._store.state()
                if (path := state.path_of(state.generation)) != self._snapshot.searcher.generation.path:
                    self._snapshot = self._open(path)
                self._read_clicks(clicks.count_batches(self._store))
                self._asked = time.monotonic()
            return self._snapshot

    def _read_clicks(self, last: int) -> None:
        if last > self.batches:
            built = min(max(self.batches, self._snapshot.searcher.generation.manifest.feedback.batches), last)
            learned = list(clicks.read_batches(self._store, self.batches + 1, built))
            later = list(clicks.read_batches(self._store, built + 1, last))
            self.judged, self.batches = clicks.standing(learned + later, self.judged), last
            self._snapshot.note(later)

    def save(self, judgements: Sequence[clicks.Judgement]) -> None:
        with self._lock:
            self._read_clicks(clicks.save_batch(self._store, judgements))

    def start_reindex(self, method: str | None) -> bool:
        with self._lock:
            if self.reindexing.state == "running":
                return False
            self.reindexing = Reindexing("running")
        threading.Thread(target=self._reindex, args=[method], daemon=True).start()
        return True

    def _reindex(self, method: str | None) -> None:
        from lsml_dask.stages.job import build_index

        def progress(stage: str, step: str, done: int, total: int) -> None:
            self.reindexing = Reindexing("running", stage, step, done, total)

        try:
            source = self.snapshot(now=True).searcher.generation.manifest.source
            options = self._cluster.model_copy(update={"method": method, "view": self._store.view}).model_dump()
            outcome = build_index(source, self._store.url, progress=progress, **options)
            self.snapshot(now=True)
            message = (
                f"Generation {outcome.generation} is ready. {outcome.verdict}"
                if outcome.committed
                else "Nothing is new."
            )
            self.reindexing = Reindexing("done", message=message)
        except Exception as error:  # the page must hear of any failure, or it would wait for ever
            if not isinstance(error, LsmlError | OSError):
                log.exception("Re-indexing failed: %r", error)
            self.reindexing = replace(self.reindexing, state="failed", message=str(error))
