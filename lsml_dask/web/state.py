"""What the server keeps between requests: for each view, the open generation, the judgements and the last re-index."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from hashlib import blake2b
from typing import Self

from lsml_dask.search.browsing import Browser
from lsml_dask.search.pictures import Pictures
from lsml_dask.search.searcher import Searcher
from lsml_dask.settings import Request
from lsml_dask.storage import clicks
from lsml_dask.storage.generations import Generation
from lsml_dask.storage.manifests import GenerationManifest
from lsml_dask.storage.store import Store
from lsml_dask.web.ledger import Ledger
from lsml_dask.web.reindexing import Reindexer

TILE_SIDE = 256

_FRESH_SECONDS = 1.0  # how long the store may go unasked about new commits and other servers' clicks
_TILES_KEPT = 2048


def _digest(*names: str) -> str:
    return blake2b("\0".join(names).encode(errors="surrogatepass"), digest_size=8).hexdigest()


@dataclass(frozen=True)
class Snapshot:
    """One generation. A request takes a snapshot once, and so never mixes two."""

    searcher: Searcher
    browser: Browser
    pictures: Pictures
    tile: Callable[[int], bytes]  # the original of a row, at the size of a tile
    stamp: str  # which no other generation of any store has
    ledger: Ledger

    @classmethod
    def of(cls, generation: Generation, ledger: Ledger) -> Self:
        searcher, pictures = Searcher(generation), Pictures(generation)
        tile = lru_cache(_TILES_KEPT)(lambda row: pictures.original(row, TILE_SIDE))
        return cls(searcher, Browser(searcher), pictures, tile, _digest(generation.files.url, generation.path), ledger)

    @property
    def manifest(self) -> GenerationManifest:
        return self.searcher.generation.manifest

    @property
    def generation(self) -> int:
        return self.manifest.generation

    def later(self, item: str) -> dict[str, bool | None]:
        """The judgements of an item that the generation was not built with."""
        return self.ledger.later(item, self.manifest.feedback.batches)


class ServedView:
    def __init__(self, store: Store, cluster: Request) -> None:
        self.store, self._lock, self._asked = store, threading.Lock(), 0.0
        self._head = store.published()
        self._snapshot = Snapshot.of(store.generation(), Ledger(store))
        self.reindexer = Reindexer(store, cluster, lambda: self.snapshot(now=True))

    @property
    def names(self) -> list[str]:
        """Of all the store's views."""
        return list(self._head.all_views)

    @property
    def previous(self) -> int | None:
        """The generation that was current before this one, if the store still keeps any."""
        retired = [(kept.retired, kept.generation) for kept in self.store.state(self._head).kept if kept.retired]
        return max(retired)[1] if retired else None

    def snapshot(self, *, now: bool = False) -> Snapshot:
        with self._lock:
            if now or time.monotonic() - self._asked > _FRESH_SECONDS:
                self._follow_store()
                self._asked = time.monotonic()
            return self._snapshot

    def _follow_store(self) -> None:
        head, ledger = self.store.published(), self._snapshot.ledger
        view, known, batches = self.store.state(head), ledger.batches, clicks.count_batches(self.store)
        if view.clicks != self.store.state(self._head).clicks or batches < known:  # the view was made anew
            ledger = Ledger(self.store)
        ledger.read_up_to(batches)
        if (path := view.path_of(view.generation)) != self._snapshot.searcher.generation.path:
            self._snapshot = Snapshot.of(self.store.at(path), ledger)
        self._head, self._snapshot = head, replace(self._snapshot, ledger=ledger)


class ServedStore:
    """Its views are opened as they are asked for."""

    def __init__(self, store: Store, cluster: Request) -> None:
        self._store, self._cluster, self._lock = store, cluster, threading.RLock()
        self._views = {store.view: ServedView(store, cluster)}
        self.identity = _digest(store.url)

    def view(self, name: str | None) -> ServedView:
        """By default the one that the server was started on."""
        with self._lock:
            if (name := name or self._store.view) not in self._views:
                self._views[name] = ServedView(replace(self._store, view=name), self._cluster)
            return self._views[name]

    def start_reindex(self, view: ServedView, method: str | None) -> bool:
        """One runs at a time, since each takes the whole machine."""
        with self._lock:
            if any(other.reindexer.is_running for other in self._views.values()):
                return False
            view.reindexer.start(method)
            return True
