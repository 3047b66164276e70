"""Image files as a source."""

import math
import posixpath
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple, Self

import numpy as np

from lsml_dask.arrays import Array, Table, WritableTable, spans, spans_of
from lsml_dask.compute.workspace import Shelf, Workspace
from lsml_dask.ids import escape, keys_of, stamps_of
from lsml_dask.numbering import Numbering
from lsml_dask.sources.fetching import Fetcher
from lsml_dask.sources.hosts import Manners
from lsml_dask.sources.images.decode import Content
from lsml_dask.sources.images.isolated import NOT_FETCHED, Failure, decode_all
from lsml_dask.sources.listing import HASHES, Batch, IsKnown, Listing, Loaded, Named, as_hashes
from lsml_dask.sources.pages import PAGE_ROWS, Listed, Page, paged
from lsml_dask.sources.places import is_address, resolve
from lsml_dask.storage.generations import Skip

Examine = Callable[[Listed], Listed]

_FEWEST_IMAGES = 32  # that are worth a task
_STATS = 32  # at once: on a network file system, each waits for the server


def image_rows(length: int, most_images: int | None) -> int:
    """Choose how many of a source's images one task takes."""
    assert most_images is not None
    return min(max(length // 8, _FEWEST_IMAGES), most_images)


@dataclass(frozen=True)
class FileBatch:
    root: str
    pieces: list[tuple[Page, Numbering]]  # with the rows that are wanted of each
    hashes: Table
    manners: Manners

    def entries(self) -> list[Listed]:
        wanted = []
        for page, rows in self.pieces:
            entries = page.read()
            wanted += [entries[row] for row in rows[:].tolist()]
        return wanted

    def ids(self) -> list[str]:
        return [entry.id for entry in self.entries()]

    def load(self, short_side: int, timeout: float, is_known: IsKnown | None = None) -> Loaded:
        entries = self.entries()
        hashes = self.hashes[:]
        locations = [escape(entry.path) for entry in entries]
        places = [resolve(self.root, location) for location in locations]
        digests = np.zeros(len(entries), np.uint64)
        is_doubtful = np.zeros(len(entries), bool)

        def unknown_contents() -> Iterator[Content | Failure | None]:
            for at, (content, digest, size) in enumerate(Fetcher(timeout, self.manners).read(places)):
                digests[at] = digest
                is_doubtful[at] = digest and (is_address(places[at]) or entries[at].size not in (None, size))
                yield None if digest and is_known and is_known(digest) else content

        pictures = map(_doubted, decode_all(unknown_contents(), short_side, timeout), is_doubtful)
        return Loaded([entry.id for entry in entries], hashes["key"], locations, hashes["stamp"], pictures, digests)


def _doubted(picture: Array | Failure | None, is_doubtful: bool) -> Array | Failure | None:
    """Make a failure to decode a passing one if the bytes may not be the file's, as a maintenance page's are not."""
    if is_doubtful and isinstance(picture, Failure):
        return Failure(f"{NOT_FETCHED}: the answer is no picture ({picture.reason})", lasting=False)
    return picture


@dataclass(kw_only=True)
class FileListing(Listing):
    origin: str
    pages: list[Page]
    starts: Array  # the first row of each page
    shelf: Shelf  # which holds the pages
    connections: int | None = None  # to one web host, if the user has chosen

    @classmethod
    def of(cls, workspace: Workspace, origin: str, root: str, found: list[Page], examine: Examine | None) -> Self:
        """Stamp the files that were found. `examine` gives an entry its version, if it has none yet."""
        jobs = _packed(found)
        parts = spans_of(sum(page.rows for page in job) for job in jobs)
        shelf = workspace.shelf()
        hashes = workspace.table((sum(page.rows for page in found),), HASHES, parts)
        results = workspace.run("stamp", _stamp, list(zip(jobs, parts, strict=True)), examine, shelf, hashes)
        return cls(
            workspace=workspace,
            root=root,
            old_rows=Numbering.none(hashes.shape[0]),
            fresh=hashes,
            skips=[skip for result in results for skip in result.skips],
            unread=Numbering.joined(result.unread for result in results),
            origin=origin,
            pages=[result.page for result in results],
            starts=np.array([part.start for part in parts], np.int64),
            shelf=shelf,
        )

    def where(self, row: int) -> str:
        (entry,) = self._batch(Numbering.counting(1, row), Manners()).entries()
        return f"{self.origin} row {entry.line}"

    def batches(self, rows: Numbering, size: int) -> list[tuple[Numbering, Batch]]:
        processes = self.workspace.executor.processes if len(rows) > _FEWEST_IMAGES else 1  # asking imports dask
        fair_share = math.ceil(len(rows) / processes)  # or a night's few files would leave most cores idle
        parts = rows.batches(min(size, max(fair_share, _FEWEST_IMAGES)))
        manners = Manners(self.connections, processes=min(len(parts), processes))
        return [(part, self._batch(part, manners)) for part in parts]

    def id_batches(self, rows: Numbering, size: int) -> list[tuple[Numbering, Named]]:
        return [(part, self._batch(part, Manners())) for part in rows.batches(size)]

    def _batch(self, rows: Numbering, manners: Manners) -> FileBatch:
        first, last = np.searchsorted(self.starts, rows[np.array([0, len(rows) - 1])], "right") - 1
        pieces = [
            (self.pages[page], Numbering(part.firsts - self.starts[page], part.bounds))
            for page, part in enumerate(rows.split(rows.rank(self.starts[first : last + 1])), first)
            if len(part)
        ]
        return FileBatch(self.root, pieces, self.hashes(rows), manners)

    def batch_rows(self, most_images: int | None) -> int:
        return image_rows(len(self), most_images)

    def folders(self) -> Iterator[tuple[str, str]]:
        return ((entry.id, posixpath.dirname(escape(entry.path))) for page in self.pages for entry in page.read())


def _packed(pages: list[Page]) -> list[list[Page]]:
    """Group pages, in order, so that each group fills at most one page."""
    groups: list[list[Page]] = []
    room = 0
    for page in pages:
        if page.rows > room:
            groups.append([])
            room = PAGE_ROWS
        groups[-1].append(page)
        room -= page.rows
    return groups


class _Stamped(NamedTuple):
    page: Page
    skips: list[Skip]
    unread: Numbering


def _stamp(job: tuple[list[Page], slice], examine: Examine | None, shelf: Shelf, out: WritableTable) -> _Stamped:
    """Join some pages into one, and write the key and the stamp of each of their files."""
    pages, part = job
    entries = [entry for page in pages for entry in page.read()]
    if examine:
        with ThreadPoolExecutor(_STATS) as pool:
            runs = (entries[span] for span in spans(len(entries), -(-len(entries) // _STATS)))
            entries = list(chain.from_iterable(pool.map(lambda run: [examine(entry) for entry in run], runs)))
    is_read = np.array([entry.fault is None for entry in entries])
    stamps = stamps_of(f"{entry.path}\0{entry.version}" for entry in entries)
    out[part] = as_hashes(keys_of(entry.id for entry in entries), np.where(is_read, stamps, np.uint64(0)))
    skips = [Skip(entry.id, entry.fault) for entry in entries if entry.fault]
    return _Stamped(next(paged(shelf, entries)), skips, Numbering.of(part.start + np.flatnonzero(~is_read)))
