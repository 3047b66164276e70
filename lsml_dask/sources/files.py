"""Image files as a source."""

import os
import posixpath
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from xxhash import xxh3_64_intdigest

from lsml_dask.arrays import Array, Table, WritableTable, spans, spans_of
from lsml_dask.compute.workspace import Shelf, Workspace
from lsml_dask.ids import escape, keys_of, stamps_of
from lsml_dask.numbering import Numbering
from lsml_dask.sources.fetching import HOST_CONNECTIONS, Fetcher, fetch, resolve
from lsml_dask.sources.images.decode import Content
from lsml_dask.sources.images.isolated import Failure, decode_all
from lsml_dask.sources.listing import HASHES, Batch, IsKnown, Listing, Loaded, as_hashes
from lsml_dask.sources.members import Member
from lsml_dask.sources.pages import PAGE_ROWS, Listed, Page, paged
from lsml_dask.storage.generations import Skip

__all__ = ["FileListing", "fetch", "image_rows", "resolve"]

Examine = Callable[[Listed], Listed]

_STATS = 32  # at once: on a network file system, each waits for the server


def image_rows(length: int, most_images: int | None) -> int:
    """For `Listing.batch_rows`."""
    assert most_images is not None
    return min(max(length // 8, 32), most_images)


@dataclass(frozen=True)
class FileBatch:
    root: str
    pieces: list[tuple[Page, Numbering]]  # with the rows that are wanted of each
    hashes: Table
    connections: int  # of its process to one web host

    def entries(self) -> list[Listed]:
        return [entries[row] for page, rows in self.pieces for entries in [page.read()] for row in rows[:].tolist()]

    def ids(self) -> list[str]:
        return [entry.id for entry in self.entries()]

    def load(self, short_side: int, timeout: float, is_known: IsKnown | None = None) -> Loaded:
        entries = self.entries()
        hashes = self.hashes[:]
        locations = [escape(entry.path) for entry in entries]
        places = [resolve(self.root, location) for location in locations]
        digests = np.zeros(len(entries), np.uint64)

        def contents() -> Iterator[Array | Failure | None]:
            done = 0
            for fetched in Fetcher(self.connections, timeout).ahead(places):
                wanted: list[Content | Failure | None] = []
                for item in fetched:
                    digests[done] = digest = _digest(item)
                    wanted.append(None if digest and is_known and is_known(digest) else item)
                    done += 1
                decoded = decode_all([item for item in wanted if isinstance(item, Content)], short_side, timeout)
                yield from (next(decoded) if isinstance(item, Content) else item for item in wanted)

        return Loaded([entry.id for entry in entries], hashes["key"], locations, hashes["stamp"], contents(), digests)


def _digest(item: Content | Failure) -> int:
    with suppress(OSError):
        if isinstance(item, str) and os.path.isfile(item):
            item = Path(item).read_bytes()
        if isinstance(item, Member):
            item = item.read()
    return xxh3_64_intdigest(item) if isinstance(item, bytes) else 0


@dataclass(kw_only=True)
class FileListing(Listing):
    origin: str
    pages: list[Page]
    starts: Array
    shelf: Shelf  # which holds the pages
    connections: int = HOST_CONNECTIONS  # of all processes

    @classmethod
    def of(cls, workspace: Workspace, origin: str, root: str, found: list[Page], examine: Examine | None) -> Self:
        """`examine` gives an entry its version, if it has none yet."""
        jobs, room, shelf = list[list[Page]](), 0, workspace.shelf()
        for page in found:
            if page.rows > room:
                jobs.append([])
                room = PAGE_ROWS
            jobs[-1].append(page)
            room -= page.rows
        parts = spans_of(sum(page.rows for page in job) for job in jobs)
        hashes = workspace.table((sum(page.rows for page in found),), HASHES, parts)
        stamped = workspace.run("stamp", _stamp, list(zip(jobs, parts, strict=True)), examine, shelf, hashes)
        return cls(
            workspace=workspace,
            root=root,
            old_rows=Numbering.none(hashes.shape[0]),
            fresh=hashes,
            skips=[skip for own in stamped for skip in own.skips],
            unread=Numbering.joined(own.unread for own in stamped),
            origin=origin,
            pages=[own.page for own in stamped],
            starts=np.array([part.start for part in parts], np.int64),
            shelf=shelf,
        )

    def where(self, row: int) -> str:
        return f"{self.origin} row {self._batch(Numbering.counting(1, row), 1).entries()[0].line}"

    def batches(self, rows: Numbering, size: int) -> list[tuple[Numbering, Batch]]:
        batches = rows.batches(size)
        share = self.connections // min(len(batches), self.workspace.executor.processes) if batches else 0
        return [(own, self._batch(own, max(share, 1))) for own in batches]

    def _batch(self, rows: Numbering, connections: int) -> FileBatch:
        first, last = np.searchsorted(self.starts, rows[np.array([0, len(rows) - 1])], "right") - 1
        pieces = [
            (self.pages[page], Numbering(own.firsts - self.starts[page], own.bounds))
            for page, own in enumerate(rows.split(rows.rank(self.starts[first : last + 1])), first)
            if len(own)
        ]
        return FileBatch(self.root, pieces, self.hashes(rows), connections)

    def batch_rows(self, most_images: int | None) -> int:
        return image_rows(len(self), most_images)

    def folders(self) -> Iterator[tuple[str, str]]:
        return ((entry.id, posixpath.dirname(escape(entry.path))) for page in self.pages for entry in page.read())


class _Stamped(NamedTuple):
    page: Page
    skips: list[Skip]
    unread: Numbering


def _stamp(job: tuple[list[Page], slice], examine: Examine | None, shelf: Shelf, out: WritableTable) -> _Stamped:
    entries, part = [entry for page in job[0] for entry in page.read()], job[1]
    if examine:
        with ThreadPoolExecutor(_STATS) as pool:
            runs = (entries[span] for span in spans(len(entries), -(-len(entries) // _STATS)))
            entries = list(chain.from_iterable(pool.map(lambda run: [examine(entry) for entry in run], runs)))
    is_read = np.array([entry.fault is None for entry in entries])
    stamps = stamps_of(f"{entry.path}\0{entry.version}" for entry in entries)
    out[part] = as_hashes(keys_of(entry.id for entry in entries), np.where(is_read, stamps, np.uint64(0)))
    skips = [Skip(entry.id, entry.fault) for entry in entries if entry.fault]
    return _Stamped(next(paged(shelf, entries)), skips, Numbering.of(part.start + np.flatnonzero(~is_read)))
