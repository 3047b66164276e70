"""Tar shards as a source, as WebDataset and img2dataset write them. Nothing is unpacked."""

import io
import json
import posixpath
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain, compress
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa
from zlib_ng import zlib_ng

from lsml_dask.arrays import spans
from lsml_dask.compute.workspace import Shelf, Workspace
from lsml_dask.errors import InputError, LsmlError
from lsml_dask.ids import cell_text, escape, stamps_of
from lsml_dask.numbering import Numbering
from lsml_dask.sources.exclusions import Exclusions
from lsml_dask.sources.files import FileListing, image_rows
from lsml_dask.sources.find import has_image_suffix, is_hidden, without_twins
from lsml_dask.sources.images.formats import lacking, suffix_of
from lsml_dask.sources.listing import Batch, Listing, Named
from lsml_dask.sources.members import BrokenTar, Member, headers
from lsml_dask.sources.pages import PAGE_ROWS, Listed, Page, paged
from lsml_dask.storage import schema
from lsml_dask.storage.generations import Generation
from lsml_dask.storage.locations import is_url, locate
from lsml_dask.storage.manifests import ShardEntry
from lsml_dask.storage.overlap import overlapped
from lsml_dask.tables.extras import ExtraRows, Extras
from lsml_dask.tables.opening import opened

COMPRESSED = (".tar.gz", ".tgz", ".tar.bz2", ".tar.xz", ".tar.zst")

_READ_BYTES = 8 << 20
_SHARDS_A_TASK = 256
_MAX_TEXT_BYTES = 1 << 20
_ID = re.compile(r"(.*?\.tar)/(.*)", re.I | re.S)


class _Scanned(NamedTuple):
    pages: list[Page]
    used: set[str]  # of the globs of --exclude


@dataclass(frozen=True)
class _Ids:
    """The ids of some rows. Those in unchanged shards come from the generation, so that no shard is opened."""

    previous: Generation | None
    old_rows: Numbering
    fresh: list[Named]

    def ids(self) -> list[str]:
        old = iter(self.previous[schema.IDS][self.old_rows.numbers()[:]].tolist() if self.previous else [])
        fresh = (name for batch in self.fresh for name in batch.ids())
        return [next(old if row >= 0 else fresh) for row in self.old_rows[:].tolist()]


@dataclass(kw_only=True)
class TarListing(Listing):
    """Shards that have not changed are opened only if their pictures are asked for."""

    origin: str
    exclude: Exclusions
    scanned: FileListing  # the fresh rows

    @cached_property
    def _whole(self) -> FileListing:
        whole, _ = _listed(self.workspace, self.origin, list(self.shards), self.exclude)
        if len(whole) != len(self):
            raise LsmlError(f"{self.origin} changed while it was being read. Run again.")
        return whole

    def where(self, row: int) -> str:
        return next(name for name, shard in reversed(self.shards.items()) if shard.start <= row and shard.shape[0])

    def batches(self, rows: Numbering, size: int) -> list[tuple[Numbering, Batch]]:
        if len((fresh := self._in_fresh.take(rows)).missing()):
            return self._whole.batches(rows, size)
        return [(self.fresh_rows.take(part), batch) for part, batch in self.scanned.batches(fresh, size)]

    def batch_rows(self, most_images: int | None) -> int:
        return image_rows(len(self), most_images)

    def id_batches(self, rows: Numbering, size: int) -> list[tuple[Numbering, Named]]:
        def named(part: Numbering) -> Named:
            fresh = self._in_fresh.take(part)
            batches = self.scanned.id_batches(fresh.numbers(), size)
            return _Ids(self.previous, self.old_rows.take(part), [batch for _, batch in batches])

        return [(part, named(part)) for part in rows.batches(size)]

    def folders(self) -> Iterator[tuple[str, str]]:
        """Yield each id with its folder, which may stand in many shards. Without folders, each shard is a class."""
        old = self.previous[schema.IDS][self.old_rows.numbers()[:]].tolist() if self.previous else []
        for name in chain(old, (name for name, _ in self.scanned.folders())):
            if found := _ID.fullmatch(name):
                yield name, posixpath.dirname(found[2]) or found[1]

    def kept_columns(self, names: list[str]) -> Extras:
        version = repr([names, *(shard.version for shard in self.shards.values())])
        return Extras(self.origin, version, partial(_sample_rows, self.origin, self.root, list(self.shards), names), "")


def list_tars(
    workspace: Workspace, source: str, root: str, found: list[str], globs: list[str], previous: Generation | None
) -> TarListing:
    """List the pictures of the shards that were `found` below `root`. Only new and changed shards are opened."""
    exclude = Exclusions(globs, root)
    names = [name for name in found if not exclude.covers(name)]
    jobs = [names[span] for span in spans(len(names), _SHARDS_A_TASK)]
    versions = list(chain.from_iterable(workspace.map("shards", _versions, jobs, root, globs)))
    known = previous.manifest.shards if previous else {}
    order = previous.source_order() if previous else Numbering.none(0)

    def if_unchanged(name: str, version: str) -> ShardEntry | None:
        """Return a shard's old entry, unless it has changed or has a skipped picture, whose stamp is not stored."""
        if (old := known.get(name)) is None or old.version != version:
            return None
        return None if len(order.take(Numbering.counting(old.shape[0], old.start)).missing()) else old

    olds = list(map(if_unchanged, names, versions))
    scanned, counts = _listed(workspace, source, list(compress(names, [not old for old in olds])), exclude)
    if not any(olds):
        exclude.warn_of_unused()
    shards = {}
    runs = []
    length = 0
    for name, version, old in zip(names, versions, olds, strict=True):
        count = old.shape[0] if old else counts[name]
        shards[name] = ShardEntry(version=version, shape=[count], start=length)
        length += count
        runs.append((old.start if old else -1, count))
    old_rows = order.take(Numbering.of_runs(*np.array(runs, np.int64).reshape(-1, 2).T))
    return TarListing(
        workspace=workspace,
        root=root,
        old_rows=old_rows,
        fresh=scanned.fresh,
        previous=previous,
        skips=scanned.skips,
        unread=old_rows.missing().take(scanned.unread),
        shards=shards,
        origin=source,
        exclude=exclude,
        scanned=scanned,
    )


def _versions(names: list[str], root: str, globs: list[str]) -> list[str]:
    def version(name: str) -> str:
        location = f"{root}/{name}"
        files, key = locate(location)
        try:
            return f"{stamps_of([repr((location, files.stat(key).version, globs))])[0]:016x}"
        except (FileNotFoundError, PermissionError) as error:
            raise InputError(f"Cannot read {location}: {error.strerror or error}.") from None

    return overlapped(version, names, is_url(root))


def _listed(
    workspace: Workspace, source: str, names: list[str], exclude: Exclusions
) -> tuple[FileListing, dict[str, int]]:
    """Open these shards. Return the listing of their pictures, and how many rows each shard gave."""
    shelf = workspace.shelf()
    results = workspace.run("list", _scan, names, exclude, shelf)
    exclude.used.update(*(result.used for result in results))
    pages = [page for result in results for page in result.pages]
    counts = {name: sum(page.rows for page in result.pages) for name, result in zip(names, results, strict=True)}
    return FileListing.of(workspace, source, exclude.root, pages, None), counts


@contextmanager
def _streamed(location: str) -> Iterator[BinaryIO]:
    with opened(location) as file:
        yield io.BufferedReader(file, _READ_BYTES) if is_url(location) else file  # type: ignore[type-var]


def _scan(shard: str, exclude: Exclusions, shelf: Shelf) -> _Scanned:
    """List a shard. A picture's stamp is its place and checksum, so copying a shard or adding to it changes none."""
    members = dict[str, Member | str]()  # as in unpacking, the last of a name stands
    faults = []
    with _streamed(f"{exclude.root}/{shard}") as file:
        try:
            for name, start, size, link in headers(file):
                if has_image_suffix(name):
                    members[name] = link or Member(shard, start, size, _checksum(file, size))
        except BrokenTar as error:
            faults.append(Listed(escape(shard), shard, fault=f"the shard is {error}"))
    paths = [Listed(name, name) for name in members if not is_hidden(f"{shard}/{name}", exclude)]
    entries = (_entry(shard, image.path, members) for image in without_twins(paths))
    return _Scanned(list(paged(shelf, chain(entries, faults))), exclude.used)


def _entry(shard: str, name: str, members: dict[str, Member | str]) -> Listed:
    found = members[name]
    member = members.get(found) if isinstance(found, str) else found
    fault = lacking(suffix_of(name)) if isinstance(member, Member) else "broken link"
    return Listed(escape(f"{shard}/{name}"), str(member), fault=fault)


def _checksum(file: BinaryIO, size: int) -> int:
    checksum = 0
    for done in range(0, size, _READ_BYTES):
        checksum = zlib_ng.crc32(file.read(min(size - done, _READ_BYTES)), checksum)
    return checksum


def _sample_rows(origin: str, root: str, shards: list[str], names: list[str]) -> Iterator[ExtraRows]:
    present = dict[str, None]()
    for shard in shards:
        images, fields = _samples(f"{root}/{shard}", names, present)
        for span in spans(len(images), PAGE_ROWS):
            samples = [fields.get(_key(image), {}) for image in images[span]]
            yield ExtraRows(
                pa.chunked_array([[escape(f"{shard}/{image}") for image in images[span]]]),
                pa.chunked_array([np.arange(span.start, span.start + len(samples))]),
                pa.table({name: pa.array([sample.get(name, "") for sample in samples], pa.string()) for name in names}),
            )
    for name in names:
        if name.casefold() not in map(str.casefold, present):
            raise InputError(f"No sample in {origin} has {name!r}. They have: {', '.join(present) or 'only pictures'}.")


def _key(member: str) -> str:
    """Return what the files of a sample share: their path, up to the first dot of the name."""
    folder, slash, name = member.rpartition("/")
    return folder + slash + name.partition(".")[0]


def _samples(location: str, names: list[str], present: dict[str, None]) -> tuple[list[str], dict[str, dict[str, str]]]:
    """Return the pictures of a shard, and the wanted fields of each sample. `present` gains the names that are met."""
    images = dict[str, None]()
    fields = dict[str, dict[str, str]]()
    wanted = {name.casefold(): name for name in names}
    with _streamed(location) as file, suppress(BrokenTar):  # which is listed as skipped
        for member, _, size, link in headers(file):
            key = _key(member)
            kind = member.removeprefix(key)[1:]
            if has_image_suffix(member):
                images[member] = None
            elif not link and size <= _MAX_TEXT_BYTES and kind:
                for name, value in _fields(f"{location}/{member}", kind, file.read(size), wanted):
                    if name.casefold() in wanted:
                        fields.setdefault(key, {})[wanted[name.casefold()]] = _as_text(value)
                    if name.casefold() in wanted or len(present) < 50:
                        present[name] = None
    return list(images), fields


def _fields(where: str, kind: str, content: bytes, wanted: dict[str, str]) -> Iterator[tuple[str, Any]]:
    try:
        if kind.lower() == "json" and kind.casefold() not in wanted:
            yield from _flattened(json.loads(content), "")
        elif kind.casefold() in wanted or kind in ("txt", "cls"):
            yield kind, content.decode("utf-8-sig").strip() if kind.casefold() in wanted else ""
    except ValueError as error:
        expected = "JSON in UTF-8 text" if kind.lower() == "json" else "UTF-8 text"
        raise InputError(f"{where} is not {expected}: {error}") from None


def _flattened(value: Any, prefix: str) -> Iterator[tuple[str, Any]]:
    """Yield every value in nested JSON objects, under a dotted name."""
    for name, inner in value.items() if isinstance(value, dict) else ():
        yield prefix + name, inner
        yield from _flattened(inner, f"{prefix}{name}.")


def _as_text(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False) if isinstance(value, dict | list | bool) else cell_text(value)
    return text.encode(errors="replace").decode()  # JSON can spell half a surrogate pair
