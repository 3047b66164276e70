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
from lsml_dask.sources.images.decode import Content, OpenFile
from lsml_dask.sources.images.isolated import NOT_FETCHED, Failure, decode_all
from lsml_dask.sources.members import Member
from lsml_dask.sources.places import Place, is_address, path_on_disk
from lsml_dask.storage.files import BadCredentials
from lsml_dask.storage.locations import is_url, locate
from lsml_dask.storage.overlap import REQUESTS, ahead, result_of

_GLANCE_SECONDS = 20  # for a thumbnail or a query
_AHEAD_BYTES = 64 << 20
_FEWEST_AHEAD = 4
_RUN_BYTES = 4 << 20  # of a shard's members, in one request
_RUN_FILES = 16  # small ones from a disk, since handing each to a thread would cost a tenth of the ingest
_PIECE_BYTES = 256 << 10
_MAX_STALLS = 5


class Fetched(NamedTuple):
    content: Content | Failure
    digest: int = 0  # of its bytes, if they were read
    size: int = 0


def picture_of(file: Place | bytes, short_side: int, timeout: float = 60) -> Array | Failure:
    """Read and decode one picture for someone who is waiting, so with one try."""
    if isinstance(file, bytes):
        content: Content | Failure = file
    else:
        content = next(Fetcher(_GLANCE_SECONDS, insist=False).read([file])).content
    (picture,) = decode_all([content], short_side, timeout)
    return picture


@dataclass
class _Run:
    """What a thread reads in one go: a single place, a few small files, or members that lie together in a shard."""

    places: list[Place]
    heard: float = 0.0  # when its disk last gave a piece of it

    @property
    def location(self) -> str:
        first = self.places[0]
        return first.shard if isinstance(first, Member) else first


@dataclass
class _Pace:
    """How far reading runs ahead. That follows the sizes of the files, as they become known."""

    threads: int
    most_runs: int
    largest_file: int = 0
    largest_run: int = 0

    def note(self, files: list[Fetched]) -> None:
        self.largest_file = max(self.largest_file, *(file.size for file in files))
        self.largest_run = max(self.largest_run, sum(file.size for file in files))

    def runs_ahead(self) -> int:
        if not self.largest_run:
            return self.threads
        return min(max(_AHEAD_BYTES // self.largest_run, _FEWEST_AHEAD), self.most_runs)

    def files_a_run(self) -> int:
        return _RUN_FILES if 0 < self.largest_file <= _PIECE_BYTES else 1


@dataclass(frozen=True)
class Fetcher:
    """A run must `insist`: an object store that is away says nothing of the picture, so that fault is raised."""

    timeout: float  # for a disk or a web host that has gone silent
    manners: Manners = field(default_factory=Manners)
    insist: bool = True

    def read(self, places: Sequence[Place]) -> Iterator[Fetched]:
        """Yield each place's content in order. Those that follow are read meanwhile, in bounded memory."""
        stalls = 0
        for place, file in zip(places, self._read_unless_stalled(places), strict=True):
            stalls = 0 if file else stalls + 1
            if stalls == _MAX_STALLS:
                raise LsmlError(
                    f"{stalls} files in a row, up to {str(place)!r}, were not read in {self.timeout:g} s each. "
                    "If their mount is only slow, raise --decode-timeout."
                )
            yield file or Fetched(Failure(f"cannot be read: no answer in {self.timeout:g} s", lasting=False))

    def _read_unless_stalled(self, places: Sequence[Place]) -> Iterator[Fetched | None]:
        pace = self._pace(places)
        for run, future in ahead(self._read_run, _runs(places, pace), pace.threads, pace.runs_ahead):
            if not self._has_stalled(run, future):
                files = result_of(future)
                pace.note(files)
                yield from files
            elif len(run.places) == 1:
                yield None
            else:  # each is tried alone, so that a file that stalls costs no other
                for place in run.places:
                    yield from self._read_unless_stalled([place])

    def _pace(self, places: Sequence[Place]) -> _Pace:
        if any(map(is_address, places)):  # far ahead, so that one slow host does not hold up the others
            return _Pace(threads=max(64, self.manners.connections or 0), most_runs=512)
        if any(is_url(str(place)) for place in places):
            return _Pace(threads=REQUESTS, most_runs=4 * REQUESTS)
        return _Pace(threads=8, most_runs=12)

    def _has_stalled(self, run: _Run, future: Future[list[Fetched]]) -> bool:
        """Wait for a read from a disk, which has no timeout of its own, and tell whether it went silent."""
        if future.done() or is_url(run.location):
            return False
        run.heard = time.monotonic()
        while not wait([future], min(self.timeout, 1)).done:
            if time.monotonic() - run.heard >= self.timeout:
                return True
        return False

    def _read_run(self, run: _Run) -> list[Fetched]:
        members = [place for place in run.places if isinstance(place, Member)]
        if not members:
            return [self._read_one(place, run) for place in run.places if isinstance(place, str)]
        try:
            return list(map(_hashed, _read_members(members)))
        except OSError as error:
            return [Fetched(self._failure(error, run))] * len(members)

    def _read_one(self, location: str, run: _Run) -> Fetched:
        try:
            if is_address(location):
                from lsml_dask.sources.web import Downloader

                return _hashed(Downloader(self.manners, self.timeout, self.insist).get(location))
            if (path := path_on_disk(location)) is not None:
                return _read_file(path, run)
            files, name = locate(location)
            return _hashed(files.read(name))
        except OSError as error:
            return Fetched(self._failure(error, run))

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
    if isinstance(content, Failure):
        return Fetched(content)
    return Fetched(content, xxh3_64_intdigest(content), len(content))


def _read_file(path: str, run: _Run) -> Fetched:
    """Read a file from a disk, and note in `run` that the disk keeps answering.

    A large file is not held. It stays open, so that its decoder finds it in the system's cache.
    """
    file = OpenFile(path)
    run.heard = time.monotonic()
    if (size := os.fstat(file.fileno()).st_size) <= _PIECE_BYTES:
        content = file.read(size + 1)  # which spares asking again, only to hear that the file has ended
        return _hashed(content if len(content) == size else content + file.readall())
    digest = xxh3_64()
    piece = memoryview(bytearray(_PIECE_BYTES))
    while count := file.readinto(piece):
        run.heard = time.monotonic()
        digest.update(piece[:count])
    return Fetched(file, digest.intdigest(), file.tell())


def _read_members(members: list[Member]) -> list[bytes]:
    files, name = locate(members[0].shard)
    starts = [member.start for member in members if member.size]
    stops = [member.start + member.size for member in members if member.size]
    data = files.read_ranges(name, starts, stops) if starts else b""
    ends = accumulate(member.size for member in members)
    return [member.checked(data[end - member.size : end]) for member, end in zip(members, ends, strict=True)]


def _runs(places: Sequence[Place], pace: _Pace) -> Iterator[_Run]:
    run: list[Place] = []
    for place in places:
        if run and not _may_join(run, place, pace):
            yield _Run(run)
            run = []
        run.append(place)
    if run:
        yield _Run(run)


def _may_join(run: list[Place], place: Place, pace: _Pace) -> bool:
    first = run[0]
    if isinstance(first, Member) and isinstance(place, Member):
        return first.shard == place.shard and 0 < place.start - first.start < _RUN_BYTES - place.size
    return len(run) < pace.files_a_run() and _is_path(first) and _is_path(place)


def _is_path(place: Place) -> bool:
    return isinstance(place, str) and not is_url(place)
