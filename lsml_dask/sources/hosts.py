"""How much is asked of one web host: how many requests at once, and when it is left alone."""

import ipaddress
import math
import os
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from cachetools import LRUCache, cached

from lsml_dask.errors import interrupted

PUBLIC_CONNECTIONS = 2  # as Wikimedia asks
PRIVATE_CONNECTIONS = 24
CONTACT_VARIABLE = "LSML_CONTACT"

_HOPELESS = 50  # addresses in a row that a host failed, after which it is left alone for a while
_REST_SECONDS = 30


@dataclass(frozen=True)
class Manners:
    """What the client decides for all of a run's downloads."""

    connections: int | None = None  # to one host, by all processes. By default, that depends on the host.
    processes: int = 1  # that share them
    contact: str = field(default_factory=lambda: os.environ.get(CONTACT_VARIABLE, ""))


class Host:
    """What the threads of a process know of one server."""

    def __init__(self, name: str, manners: Manners) -> None:
        are_public = _are_public(name)
        self.is_public = any(are_public)
        self.is_private = not all(are_public)  # a name may have addresses of both kinds
        self.served = 0
        connections = manners.connections or (PUBLIC_CONNECTIONS if self.is_public else PRIVATE_CONNECTIONS)
        self._slots = threading.Semaphore(max(connections // manners.processes, 1))
        # With more processes than connections, each rests after a request, so that the limit holds on average.
        self._rest_factor = max(manners.processes / connections - 1, 0)
        self._resumes = -math.inf  # no request starts before then
        self._reopens = -math.inf  # until then, every address fails at once
        self._why_closed = ""
        self._failed_in_a_row = 0

    @contextmanager
    def turn(self, insist: bool) -> Iterator[None]:
        """Wait until a request may be made. One that does not `insist` waits only for a free connection."""
        with self._slots:
            while insist and time.monotonic() < self._resumes:
                pause(self._resumes - time.monotonic())
            began = time.monotonic()
            try:
                yield
            finally:
                self.hold_back((time.monotonic() - began) * self._rest_factor)

    def hold_back(self, seconds: float) -> None:
        self._resumes = max(self._resumes, time.monotonic() + seconds)

    def close(self, seconds: float, reason: str) -> None:
        self._reopens = time.monotonic() + seconds
        self._why_closed = reason

    @property
    def why_closed(self) -> str | None:
        return self._why_closed if time.monotonic() < self._reopens else None

    def note_answer(self) -> None:
        self.served += 1
        self._failed_in_a_row = 0

    def note_failure(self, reason: str) -> None:
        self._failed_in_a_row += 1
        if self._failed_in_a_row >= _HOPELESS:
            self.close(_REST_SECONDS, f"not tried, since its host keeps failing ({reason})")


@cached(LRUCache(4096), lock=threading.Lock())
def host_at(name: str, port: int | None, manners: Manners) -> Host:
    """Return this process's one record of a host."""
    return Host(name, manners)


def _are_public(name: str) -> list[bool]:
    """Tell for each address of a host whether it is on the internet, and not on this machine or a private network."""
    if name.rstrip(".").rpartition(".")[2] == "localhost":
        return [False]
    try:
        found = socket.getaddrinfo(name, None, type=socket.SOCK_STREAM)
    except socket.gaierror:  # behind a proxy, only private names may resolve
        return [True]
    addresses = (ipaddress.ip_address(entry[4][0]) for entry in found)
    return [(getattr(address, "ipv4_mapped", None) or address).is_global for address in addresses]


def pause(seconds: float) -> None:
    """Sleep, unless the run is stopped."""
    if interrupted.wait(seconds):
        raise InterruptedError("the run was stopped")
