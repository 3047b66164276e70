"""Garbage collection: commit what will be deleted, then delete it."""

import errno
import logging
import math
import time
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

from lsml_dask.errors import Collected, CommitConflict, LsmlError
from lsml_dask.settings import DEFAULT_GRACE_HOURS
from lsml_dask.storage.commits import DELTAS, EXCLUSIONS, GENERATIONS, SEGMENTS, TABLES, VIEWS, WORK, Commit, View
from lsml_dask.storage.files import Entry
from lsml_dask.storage.runs import live_runs
from lsml_dask.storage.store import Store

log = logging.getLogger(__name__)

_TRIES = 5


@dataclass(frozen=True)
class Swept:
    """What a collection did. The generations are those of one view."""

    kept: list[int]
    spared: list[int]  # beyond `keep`, but current so lately that a reader may still have them open
    dropped: list[int]
    folders_deleted: int
    bytes_freed: int


def collect(
    store: Store,
    keep: int,
    grace_hours: float = DEFAULT_GRACE_HOURS,
    *,
    all_views: bool = False,
    caller: str | None = None,
) -> Swept:
    """Keep the `keep` generations that were current last, all that they need, and whatever is young.

    `caller` is the work folder of the run that is calling, if any.
    """
    for _ in range(_TRIES - 1):
        with suppress(CommitConflict, Collected):  # what is garbage may have changed, so look again
            return _collect(store, keep, grace_hours, all_views, caller)
    return _collect(store, keep, grace_hours, all_views, caller)


def needed_by(store: Store, views: Iterable[View]) -> set[str]:
    """Return every folder that these views need."""
    return {path for view in views for kept in view.kept for path in (view.clicks, *store.at(kept.path).references())}


def _collect(store: Store, keep: int, grace_hours: float, all_views: bool, caller: str | None) -> Swept:
    head = store.published()
    cutoff = time.time() - grace_hours * 3600
    shown = head.of(store.view) if all_views else store.state(head)
    views = {
        name: _thinned(view, keep, cutoff) if all_views or name == store.view else view
        for name, view in head.all_views.items()
    }
    needed = {*needed_by(store, views.values()), head.exclusions}
    # Folders are listed before runs, so that whoever is writing one of them has been seen.
    folders = store.folders(GENERATIONS, DELTAS, SEGMENTS, TABLES, EXCLUSIONS, VIEWS, WORK)
    unneeded = [path for path in folders if path not in needed]
    running = live_runs(store)
    garbage = {}
    for path in (path for path in unneeded if path not in running):
        entries = list(store.files.walk(path))
        if path in head.condemned or (entries and all(entry.modified <= cutoff for entry in entries)):
            garbage[path] = entries
    if others := [owner for path, owner in running.items() if path != caller]:
        # It may be writing any folder that no commit names yet, and may adopt any segment.
        finished = {*head.condemned, *(kept.path for view in head.all_views.values() for kept in view.kept)}
        if waiting := [path for path in garbage if path not in finished and not path.startswith(WORK)]:
            log.warning(
                "A run (%s) is writing to this store, so %d folders wait for the next gc.", others[0], len(waiting)
            )
            garbage = {path: entries for path, entries in garbage.items() if path not in waiting}

    # What belongs to no commit, or is condemned already, goes first: on a full disk, that may make room to commit.
    fresh = [path for path in garbage if path not in head.condemned and not path.startswith(WORK)]
    for path in garbage.keys() - fresh:
        store.files.delete(path)
    if fresh or views != head.all_views:
        _condemn(store, head, views, fresh)
    for path in fresh:
        store.files.delete(path)
    kept = [entry.generation for entry in views.get(store.view, shown).kept]
    return Swept(
        kept=kept,
        spared=sorted(set(kept) - {entry.generation for entry in _thinned(shown, keep, math.inf).kept}),
        dropped=[entry.generation for entry in shown.kept if entry.generation not in kept],
        folders_deleted=len(garbage),
        bytes_freed=_freed([entry for entries in garbage.values() for entry in entries]),
    )


def _thinned(view: View, keep: int, cutoff: float) -> View:
    latest = sorted(view.kept, key=lambda kept: -(kept.retired or math.inf))[:keep]
    return view.keeping(kept for kept in view.kept if kept in latest or (kept.retired or 0) > cutoff)


def _condemn(store: Store, head: Commit, views: dict[str, View], paths: list[str]) -> None:
    try:
        store.commit(
            head,
            "gc",
            lambda state: state.with_views(views).model_copy(update={"condemned": tuple(paths), "view": None}),
        )
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        advice = f"With no other command running, these can safely be deleted from it: {', '.join(paths[:5])}."
        raise LsmlError(
            f"{store.url} has no space left even to record what gc deletes. {advice if paths else 'Free a few kB.'} "
            "Then run the same gc again."
        ) from None


def _freed(entries: list[Entry]) -> int:
    """Count the bytes that deleting these files frees. A file's bytes go with the last of its hard links."""
    shared = Counter((entry.inode, entry.links, entry.size) for entry in entries if entry.links > 1)
    alone = sum(entry.size for entry in entries if entry.links == 1)
    return alone + sum(size for (_, links, size), count in shared.items() if count == links)
