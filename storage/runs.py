"""Signs of life from running writers. They are advice, never a lock: the commit decides."""

import json
import logging
import os
import random
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil

from lsml_dask.errors import LsmlError
from lsml_dask.storage.commits import DEFAULT_VIEW, WORK
from lsml_dask.storage.locations import is_url
from lsml_dask.storage.store import Store

log = logging.getLogger(__name__)

HEARTBEAT = "heartbeat.json"
_TURN = "turn.json"
TURN_SECONDS = 12 * 3600
_WARNING_SECONDS = 600
_BEAT_SECONDS = 15
_SILENT_SECONDS = 120


def _process_space() -> str:
    """Name the set of processes that this one can see. Containers may share a host name but not this."""
    namespace = "/proc/self/ns/pid"
    return f"{socket.gethostname()}:{os.stat(namespace).st_ino if os.path.exists(namespace) else 0}"


def _is_running(pid: int) -> bool:
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def live_runs(store: Store, view: str | None = None, sign: str = HEARTBEAT) -> dict[str, str]:
    """Find the work folders with a recent heartbeat, and their owners. Delete those of dead processes on this host."""
    live = {}
    for path in store.folders(WORK):
        with suppress(FileNotFoundError, ValueError, KeyError):
            beat = json.loads(store.files.read(f"{path}/{sign}"))
            if beat["space"] == _process_space() and not _is_running(beat["pid"]):
                with suppress(OSError):  # another account's, perhaps
                    store.files.delete(path)
            elif time.time() - beat["time"] < _SILENT_SECONDS and view in (None, beat.get("view", DEFAULT_VIEW)):
                live[path] = f"process {beat['pid']} on {beat['host']}"
    return live


@contextmanager
def announced(store: Store) -> Iterator[str]:
    """Yield a work folder with a heartbeat, and remove it when the run ends."""
    for owner in live_runs(store, store.view).values():
        log.warning("Another run (%s) is writing to this view. Both go on, and only the first will commit.", owner)
    with _beating(store, HEARTBEAT) as path:
        yield path


@contextmanager
def turn_at(store: Store) -> Iterator[None]:
    """Wait until no other run is writing, and keep those that take turns waiting.

    The turn is a heartbeat in the store itself, so it ends with its process, whatever becomes of any server.
    """
    began = time.monotonic()
    warning = 0.0
    while True:
        if not (others := live_runs(store, sign=_TURN) | live_runs(store)):
            with _beating(store, _TURN) as ours:
                # Of two that start together, at least one sees the other, and steps back.
                others = {path: owner for path, owner in live_runs(store, sign=_TURN).items() if path != ours}
                if not others:
                    yield
                    return
        owner = next(iter(others.values()))
        waited = time.monotonic() - began
        if waited >= TURN_SECONDS:
            raise LsmlError(f"Another run ({owner}) is still writing to {store.url}. End it, or run again later.")
        if waited >= warning:
            log.warning("Waiting up to %.0f min for another run (%s) to end.", (TURN_SECONDS - waited) / 60, owner)
            warning += _WARNING_SECONDS
        time.sleep(random.uniform(0.5, 1) * min(1 + waited / 10, _BEAT_SECONDS))


@contextmanager
def _beating(store: Store, sign: str) -> Iterator[str]:
    path = f"{WORK}/{uuid.uuid4().hex[:16]}"
    owner_fields = {"host": socket.gethostname(), "space": _process_space(), "pid": os.getpid(), "view": store.view}
    local_folders = [] if is_url(store.url) else [f"{store.url}/{WORK}", store.url]
    created = [folder for folder in local_folders if not os.path.exists(folder)]
    ended = threading.Event()

    def beat() -> None:
        data = json.dumps({**owner_fields, "time": time.time()}).encode()
        store.files.write(f"{path}/{sign}", data, durable=False)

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
