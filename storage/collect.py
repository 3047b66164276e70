"""Garbage collection: commit what will be deleted, then delete it."""

import logging
import time
from dataclasses import dataclass, replace

from lsml_dask.settings import DEFAULT_GRACE_HOURS
from lsml_dask.storage.generations import Generation
from lsml_dask.storage.runs import live_runs
from lsml_dask.storage.store import GENERATIONS, SEGMENTS, WORK, Store

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Collected:
    kept: list[int]
    spared: list[int]  # beyond `keep`, but current so lately that a reader may still have them open
    dropped: list[int]
    folders_deleted: int
    bytes_freed: int


def collect(store: Store, keep: int, grace_hours: float = DEFAULT_GRACE_HOURS, own: str | None = None) -> Collected:
    """Keep the `keep` generations that were current last, all that they need, and whatever is young.

    `own` is the work folder of the run that is calling, if any.
    """
    head = store.published()
    cutoff = time.time() - grace_hours * 3600
    by_recency = sorted(head.kept, key=lambda k: -(k.retired or float("inf")))
    spared = [k for k in by_recency[keep:] if (k.retired or 0) > cutoff]
    kept = tuple(k for k in head.kept if k in by_recency[:keep] or k in spared)
    needed = {path for k in kept for path in Generation(store.files, k.path).references()}
    running = live_runs(store)

    sizes = {}
    for path in (*store.folders(GENERATIONS), *store.folders(SEGMENTS), *store.folders(WORK)):
        if path in needed or path in running:
            continue
        entries = list(store.files.walk(path))
        if path in head.condemned or (entries and all(entry.modified <= cutoff for entry in entries)):
            sizes[path] = sum(entry.size for entry in entries)

    # Work folders belong to no commit, and deleting only those should not cost a running writer its turn.
    condemned = tuple(path for path in sizes if not path.startswith(WORK))
    if kept != head.kept or not set(condemned) <= set(head.condemned):
        for owner in (owner for path, owner in running.items() if path != own):
            log.warning("A run (%s) is writing to this store. It will have to be run again after this gc.", owner)
        store.commit(replace(head, kept=kept, condemned=condemned), "gc")
    for path in sizes:
        store.files.delete(path)
    return Collected(
        kept=[k.generation for k in kept],
        spared=sorted(k.generation for k in spared),
        dropped=[k.generation for k in head.kept if k not in kept],
        folders_deleted=len(sizes),
        bytes_freed=sum(sizes.values()),
    )
