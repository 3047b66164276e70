"""From the location that a segment records to what the decoder is handed."""

import os
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import accumulate

from lsml_dask.errors import may_pass
from lsml_dask.ids import unescape
from lsml_dask.sources.images.decode import Content
from lsml_dask.sources.images.isolated import NOT_FETCHED, Failure
from lsml_dask.sources.members import Member
from lsml_dask.storage.locations import is_url, locate
from lsml_dask.storage.overlap import REQUESTS

HOST_CONNECTIONS = 24

_GLANCE_SECONDS = 20  # for a thumbnail or a query
_WEB_THREADS = 64
_AHEAD_BYTES, _MOST_AHEAD = 256 << 20, 512
_RUN_BYTES = 4 << 20  # of a shard's members, in one request

Place = str | Member


class _Key(str):
    """An object below a source's root. That may be an https:// URL too, but is no web address."""


def is_address(place: Place) -> bool:
    return type(place) is str and place[:8].lower().startswith(("http://", "https://"))


def is_remote(place: Place) -> bool:
    return is_url(place.shard if isinstance(place, Member) else place)


def resolve(root: str, location: str) -> Place:
    """The path, URL or member of a location that a store recorded."""
    path = unescape(location)
    if is_url(path):
        return path
    if member := Member.at(path):
        return member._replace(shard=os.path.join(root, member.shard))
    return _Key(os.path.join(root, path)) if is_url(root) else os.path.join(root, path)


def fetch(place: Place) -> Content | Failure:
    """What is on a disk as it is, and the content of anything else, after one try."""
    return Fetcher(HOST_CONNECTIONS, _GLANCE_SECONDS, insist=False).together([place])[0]


@dataclass(frozen=True)
class Fetcher:
    """A run must `insist`: an object store that is busy or away says nothing of the image, so that fault is raised."""

    connections: int  # of this process to one web host
    timeout: float
    insist: bool = True

    def ahead(self, places: Sequence[Place]) -> Iterator[list[Content | Failure]]:
        """In order, as many at a time as have come. Those that follow are fetched meanwhile, in bounded memory."""
        if not any(map(is_remote, places)):
            yield list(places)
            return
        threads = max(_WEB_THREADS, self.connections) if any(map(is_address, places)) else REQUESTS
        waiting, coming, largest = deque(_runs(places)), deque[Future[list[Content | Failure]]](), 0
        pool, window = ThreadPoolExecutor(threads), threads
        try:
            while waiting or coming:
                come: list[Content | Failure] = []
                while coming and (not come or coming[0].done()):
                    come += (run := coming.popleft().result())
                    largest = max(largest, 1, sum(len(content) for content in run if isinstance(content, bytes)))
                    window = min(max(_AHEAD_BYTES // largest, REQUESTS), _MOST_AHEAD, window + 1)
                while waiting and len(coming) < window:
                    coming.append(pool.submit(self.together, waiting.popleft()))
                yield come
        finally:
            pool.shutdown(cancel_futures=True)

    def together(self, run: Sequence[Place]) -> list[Content | Failure]:
        """One place, or members of one shard."""
        if not is_remote(first := run[0]):
            return list(run)
        if is_address(first):
            from lsml_dask.sources.web import Downloader

            return [Downloader(self.connections, self.timeout, self.insist).get(str(first))]
        try:
            if isinstance(first, Member):
                return list(_members([place for place in run if isinstance(place, Member)]))
            files, name = locate(first)
            return [files.read(name)]
        except OSError as error:
            if self.insist and (may_pass(error) or isinstance(error, InterruptedError)):
                raise
            kind = NOT_FETCHED if isinstance(error, PermissionError) else "cannot be read"
            return [Failure(f"{kind}: {error}", lasting=False)] * len(run)


def _members(members: list[Member]) -> list[bytes]:
    (files, name), filled = locate(members[0].shard), [member for member in members if member.size]
    data = files.read_ranges(name, [m.start for m in filled], [m.start + m.size for m in filled]) if filled else b""
    stops = accumulate(member.size for member in members)
    return [member.checked(data[stop - member.size : stop]) for member, stop in zip(members, stops, strict=True)]


def _runs(places: Sequence[Place]) -> list[list[Place]]:
    runs: list[list[Place]] = []
    for place in places:
        first = runs[-1][0] if runs else None
        if isinstance(place, Member) and isinstance(first, Member) and _is_near(first, place):
            runs[-1].append(place)
        else:
            runs.append([place])
    return runs


def _is_near(first: Member, other: Member) -> bool:
    return first.shard == other.shard and 0 < other.start - first.start < _RUN_BYTES - other.size
