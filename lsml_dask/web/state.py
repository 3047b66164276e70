"""What the server holds between requests: each view's open generation, its marks and labels, and its last run."""

import threading
import time
from dataclasses import replace

from lsml_dask.settings import Request
from lsml_dask.storage import clicks
from lsml_dask.storage.commits import Commit
from lsml_dask.storage.store import Store
from lsml_dask.web.ledger import Ledger
from lsml_dask.web.reindexing import Reindexer
from lsml_dask.web.snapshot import Snapshot, digest

_FRESH_SECONDS = 1.0  # how long the store may go unasked about new commits and other servers' clicks


class ServedView:
    def __init__(self, store: Store, cluster: Request, one_run: threading.Lock) -> None:
        self.store = store
        self.reindexer = Reindexer(store, cluster, one_run, lambda: self.snapshot(now=True).stamp)
        self._lock = threading.Lock()
        self._ledger = Ledger(store)
        self._asked = 0.0
        self._head = store.published()
        self._open(self._head, reread=False)

    @property
    def names(self) -> list[str]:
        """The names of all the store's views."""
        return list(self._head.all_views)

    @property
    def previous(self) -> int | None:
        """The generation that was current before this one, if the store still keeps any."""
        retired = [(kept.retired, kept.generation) for kept in self.store.state(self._head).kept if kept.retired]
        return max(retired)[1] if retired else None

    def keeps(self, *generations: int) -> bool:
        return set(generations) <= {kept.generation for kept in self.store.state(self._head).kept}

    def snapshot(self, *, now: bool = False) -> Snapshot:
        """Give the current generation, as of at most a second ago, or as of `now`."""
        with self._lock:
            if now or time.monotonic() - self._asked > _FRESH_SECONDS:
                self._follow_store()
                self._asked = time.monotonic()
            return self._snapshot

    def _follow_store(self) -> None:
        head = self.store.published()
        view = self.store.state(head)
        batches = clicks.count_batches(self.store)
        is_made_anew = view.clicks != self.store.state(self._head).clicks or batches < self._ledger.batches
        # Forgetting rewrites batches, and the results of a run can name what it erased.
        may_have_forgotten = head.number != self._head.number and bool(head.forgotten or self._head.forgotten)
        if head.forgotten != self._head.forgotten:
            self.reindexer.forget_last()
        if is_made_anew or may_have_forgotten or view.path_of(view.generation) != self._snapshot.path:
            self._open(head, reread=is_made_anew or may_have_forgotten)
        self._head = head
        self._ledger.read_up_to(batches)

    def _open(self, head: Commit, *, reread: bool) -> None:
        view = self.store.state(head)
        snapshot = Snapshot(self.store, view.path_of(view.generation), self._ledger)
        self._ledger.start_over(snapshot.renamed, reread=reread)
        self._snapshot: Snapshot = snapshot


class ServedStore:
    """Opens the views of a store as they are asked for."""

    def __init__(self, store: Store, cluster: Request) -> None:
        self.identity = digest(store.url)
        self.one_run = threading.Lock()  # held during a run in any view, since each takes the whole machine
        self._store = store
        self._cluster = cluster
        self._lock = threading.Lock()
        self._views = {store.view: ServedView(store, cluster, self.one_run)}

    def view(self, name: str | None) -> ServedView:
        """Give a view by name, or else the one that the server was started on."""
        name = name or self._store.view
        with self._lock:
            if name not in self._views:
                self._views[name] = ServedView(replace(self._store, view=name), self._cluster, self.one_run)
            return self._views[name]
