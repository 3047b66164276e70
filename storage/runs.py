"""Signs of life from running writers. They are advice, never a lock: the commit decides."""

import json
import logging
import os
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil

from lsml_dask.storage.commits import DEFAULT_VIEW, WORK
from lsml_dask.storage.locations import is_url
from lsml_dask.storage.store import Store

log = logging.getLogger(__name__)

HEARTBEAT = "heartbeat.json"
_BEAT_SECONDS = 15
_SILENT_SECONDS = 120


def _process_space() -> str:
    """Names the set of processes that this one can see. Containers may share a host name but not this."""
    namespace = "/proc/self/ns/pid"
    return f"{socket.gethostname()}:{os.stat(namespace).st_ino if os.path.exists(namespace) else 0}"


def _is_running(pid: int) -> bool:
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def live_runs(store: Store, view: str | None = None) -> dict[str, str]:
    """Work folders with a recent heartbeat, and who owns each. Clears those of dead processes on this host."""
    live = {}
    for path in store.folders(WORK):
        with suppress(FileNotFoundError, ValueError, KeyError):
            beat = json.loads(store.files.read(f"{path}/{HEARTBEAT}"))
            if beat["space"] == _process_space() and not _is_running(beat["pid"]):
                store.files.delete(path)
            elif time.time() - beat["time"] < _SILENT_SECONDS and view in (None, beat.get("view", DEFAULT_VIEW)):
                live[path] = f"process {beat['pid']} on {beat['host']}"
    return live


@contextmanager
def announced(store: Store) -> Iterator[str]:
    """A work folder with a heartbeat, removed when the run ends."""
    for owner in live_runs(store, store.view).values():
        log.warning("Another run (%s) is writing to this view. Both go on, and only the first will commit.", owner)
    path = f"{WORK}/{uuid.uuid4().hex[:16]}"
    owner_fields = {"host": socket.gethostname(), "space": _process_space(), "pid": os.getpid(), "view": store.view}
    created = [] if is_url(store.url) else [p for p in (f"{store.url}/{WORK}", store.url) if not os.path.exists(p)]
    ended = threading.Event()

    def beat() -> None:
        data = json.dumps({**owner_fields, "time": time.time()}).encode()
        store.files.write(f"{path}/{HEARTBEAT}", data, durable=False)

    def keep_beating() -> None:
        while not ended.wait(_BEAT_SECONDS):
            with suppress(OSError):
                beat()

    heart = threading.Thread(target=keep_beating, daemon=True)
    heart.start()
    try:
        beat()
        yield path
    finally:
        ended.set()
        heart.join()
        with suppress(OSError):
            store.files.delete(path)
            for folder in created:
                os.rmdir(folder)  # succeeds only if empty: a refused first run leaves nothing behind
