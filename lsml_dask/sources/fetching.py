"""Read files from wherever they are, ahead of the decoder, so that waiting and decoding overlap."""

import os
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, wait
from dataclasses import dataclass, field
from itertools import accumulate
from typing import NamedTuple

from xxhash import xxh3_64, xxh3_64_intdigest

from lsml_dask.arrays import Array
from lsml_dask.errors import InputError, LsmlError, may_pass
from lsml_dask.sources.hosts import Manners
from lsml_dask.sources.images.decode import Content
from lsml_dask.sources.images.isolated import NOT_FETCHED, Failure, decode_all
from lsml_dask.sources.members import Member
from lsml_dask.sources.places import Place, is_address, path_on_disk, resolve
from lsml_dask.storage.files import BadCredentials
from lsml_dask.storage.locations import is_url, locate
from lsml_dask.storage.overlap import REQUESTS, ahead, result_of

__all__ = ["HOST_CONNECTIONS", "Fetched", "Fetcher", "fetch", "is_address", "picture_of", "resolve"]

HOST_CONNECTIONS = None

_GLANCE_SECONDS = 20  # for a thumbnail or a query
_DISK_THREADS = 8
_WEB_THREADS = 64
_AHEAD_BYTES = 64 << 20
_FEWEST_AHEAD = 4
_MOST_AHEAD = 512
_RUN_BYTES = 4 << 20  # of a shard's members, in one request
_PIECE_BYTES = 8 << 20
_HELD_BYTES = 32 << 20  # a larger file on a disk is not held: its decoder finds it in the system's cache
_MAX_STALLS = 5


class Fetched(NamedTuple):
    content: Content | Failure
    digest: int = 0  # of its bytes, if they were read


def picture_of(file: Place | bytes, short_side: int, timeout: float = 60) -> Array | Failure:
    """Read and decode one picture for someone who is waiting, so with one try."""
    content = file if isinstance(file, bytes) else fetch(file)
    (picture,) = decode_all([content], short_side, timeout)
    return picture


def fetch(place: Place) -> Content | Failure:
    """Read one file, with one try."""
    (fetched,) = Fetcher(_GLANCE_SECONDS, insist=False).read([place])
    return fetched.content


@dataclass
class _Run:
    """What one request reads: a single place, or members that lie together in a shard."""

    places: list[Place]
    heard: float = 0.0  # when its disk last gave a piece of it

    @property
    def location(self) -> str:
        first = self.places[0]
        return first.shard if isinstance(first, Member) else first


@dataclass(frozen=True)
class Fetcher:
    """A run must `insist`: an object store that is away says nothing of the picture, so that fault is raised."""

    timeout: float  # for a disk or a web host that has gone silent
    manners: Manners = field(default_factory=Manners)
    insist: bool = True

    def read(self, places: Sequence[Place]) -> Iterator[Fetched]:
        """Yield each place's content in order. Those that follow are read meanwhile, in bounded memory."""
        runs = _runs(places)
        threads = self._threads(runs)
        window = threads
        largest = 1
        stalls = 0
        futures = ahead(self._read_run, runs, threads, lambda: window)
        for run, future in zip(runs, futures, strict=True):
            if self._has_stalled(run, future):
                stalls += 1
                yield from self._give_up(run, stalls)
                continue
            stalls = 0
            files = result_of(future)
            largest = max(largest, sum(len(file.content) for file in files if isinstance(file.content, bytes)))
            window = min(max(_AHEAD_BYTES // largest, _FEWEST_AHEAD), _MOST_AHEAD, window + 1)
            yield from files

    def _threads(self, runs: list[_Run]) -> int:
        if any(is_address(run.location) for run in runs):
            return max(_WEB_THREADS, self.manners.connections or 0)
        return REQUESTS if any(is_url(run.location) for run in runs) else _DISK_THREADS

    def _has_stalled(self, run: _Run, future: Future[list[Fetched]]) -> bool:
        """Wait for a read from a disk, which has no timeout of its own, and tell whether it went silent."""
        if future.done() or is_url(run.location):
            return False
        run.heard = time.monotonic()
        while not wait([future], min(self.timeout, 1)).done:
            if time.monotonic() - run.heard >= self.timeout:
                return True
        return False

    def _give_up(self, run: _Run, stalls: int) -> list[Fetched]:
        if stalls == _MAX_STALLS:
            raise LsmlError(
                f"{stalls} files in a row, up to {run.location!r}, were not read in {self.timeout:g} s each. "
                "If their mount is only slow, raise --decode-timeout."
            )
        return [Fetched(Failure(f"cannot be read: no answer in {self.timeout:g} s", lasting=False))] * len(run.places)

    def _read_run(self, run: _Run) -> list[Fetched]:
        try:
            if is_address(run.location):
                from lsml_dask.sources.web import Downloader

                return [_hashed(Downloader(self.manners, self.timeout, self.insist).get(run.location))]
            if members := [place for place in run.places if isinstance(place, Member)]:
                return list(map(_hashed, _read_members(members)))
            if (path := path_on_disk(run.location)) is not None:
                return [_read_file(path, run)]
            files, name = locate(run.location)
            return [_hashed(files.read(name))]
        except OSError as error:
            return [Fetched(self._failure(error, run))] * len(run.places)

    def _failure(self, error: OSError, run: _Run) -> Failure:
        """Describe a failed read, or raise it if it would befall every other object as well."""
        if not is_url(run.location):
            return Failure(f"cannot be read: {error.strerror or error}", lasting=False)
        if self.insist and isinstance(error, BadCredentials):
            raise InputError(f"{error} The pictures that were read until then are kept for the next run.") from None
        if self.insist and (may_pass(error) or isinstance(error, InterruptedError)):
            raise error
        return Failure(f"{NOT_FETCHED}: {error}", lasting=False)


def _hashed(content: bytes | Failure) -> Fetched:
    return Fetched(content, xxh3_64_intdigest(content) if isinstance(content, bytes) else 0)


def _read_file(path: str, run: _Run) -> Fetched:
    """Read a file from a disk, and note in `run` that the disk keeps answering."""
    with open(path, "rb", buffering=0) as file:
        size = os.fstat(file.fileno()).st_size
        digest, pieces = xxh3_64(), []
        while piece := file.read(min(size, _PIECE_BYTES) or _PIECE_BYTES):
            run.heard = time.monotonic()
            digest.update(piece)
            if size <= _HELD_BYTES:
                pieces.append(piece)
    return Fetched(b"".join(pieces) if size <= _HELD_BYTES else path, digest.intdigest())


def _read_members(members: list[Member]) -> list[bytes]:
    files, name = locate(members[0].shard)
    starts = [member.start for member in members if member.size]
    stops = [member.start + member.size for member in members if member.size]
    data = files.read_ranges(name, starts, stops) if starts else b""
    ends = accumulate(member.size for member in members)
    return [member.checked(data[end - member.size : end]) for member, end in zip(members, ends, strict=True)]


def _runs(places: Sequence[Place]) -> list[_Run]:
    runs: list[_Run] = []
    for place in places:
        if runs and _lies_near(runs[-1].places[0], place):
            runs[-1].places.append(place)
        else:
            runs.append(_Run([place]))
    return runs


def _lies_near(first: Place, later: Place) -> bool:
    if not (isinstance(first, Member) and isinstance(later, Member)):
        return False
    return first.shard == later.shard and 0 < later.start - first.start < _RUN_BYTES - later.size
