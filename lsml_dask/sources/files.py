"""Image files as a source: under a folder or a URL, or named by a catalogue."""

import os
import posixpath
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import accumulate, islice
from typing import Any

import numpy as np

from lsml_dask.errors import InputError
from lsml_dask.features.extractor import Extractor
from lsml_dask.features.pixels import PREVIEW_SIDE, preview
from lsml_dask.feedback.sheets import Column, as_text, opened, read_sheet
from lsml_dask.ids import check_id, escape, keys_of, stamps_of, unescape
from lsml_dask.images.find import Found, examine, find_images, has_image_suffix, is_excluded, is_ignored
from lsml_dask.images.isolated import Failure, decode_all
from lsml_dask.settings import Settings
from lsml_dask.sources.listing import Batch, Described, Listing, Skip
from lsml_dask.storage.files import is_url, locate, open_files
from lsml_dask.tables import Array, spans

PATH_COLUMNS = ("path", "file", "filename", "file name", "filepath", "file path", "image", "image path")
_TEXT = np.dtypes.StringDType()
_REQUESTS = 16  # to an object store, at once
_DESCRIBED_TOGETHER = 32

Entry = tuple[int, str, Found]  # the catalogue's row, the id, and the file


def resolve(root: str, location: str) -> str:
    """The path or URL of a location that a store recorded."""
    path = unescape(location)
    return path if is_url(path) else os.path.join(root, path)


def fetch(address: str) -> str | bytes | Failure:
    """What to hand the decoder: a path as it is, or the content of an object."""
    if not is_url(address):
        return address
    try:
        files, name = locate(address)
        return files.read(name)
    except OSError as error:
        return Failure(f"cannot be read: {error}", lasting=False)


@dataclass(frozen=True)
class FileBatch:
    root: str
    ids: Array
    keys: Array
    locations: Array
    stamps: Array

    def describe(self, extractor: Extractor | None, timeout: float) -> Described:
        assert extractor is not None
        kept, skips, descriptors = [], [], []
        pixels = np.empty((len(self.ids), PREVIEW_SIDE, PREVIEW_SIDE, 3), np.uint8)
        results = enumerate(self._decoded(extractor.short_side, timeout))
        while group := list(islice(results, _DESCRIBED_TOGETHER)):
            images = []
            for place, result in group:
                if isinstance(result, Failure):
                    skips.append(Skip(self.ids[place], result.reason, int(self.stamps[place]) if result.lasting else 0))
                else:
                    kept.append(place)
                    images.append(result)
                    pixels[place] = preview(result)
            if images:
                descriptors.append(extractor.describe(images))
        rows, described = np.array(kept, int), np.concatenate(descriptors or [np.empty((0, 0), np.float32)])
        ids, locations = self.ids[rows].tolist(), self.locations[rows].tolist()
        return Described(rows, ids, self.keys[rows], locations, self.stamps[rows], described, pixels[rows], skips)

    def _decoded(self, short_side: int, timeout: float) -> Iterator[Array | Failure]:
        addresses = [resolve(self.root, location) for location in self.locations]
        if not any(map(is_url, addresses)):
            yield from decode_all(addresses, short_side, timeout)
            return
        with ThreadPoolExecutor(_REQUESTS) as pool:
            for span in spans(len(addresses), _REQUESTS):
                fetched = list(pool.map(fetch, addresses[span]))
                decoded = decode_all([item for item in fetched if not isinstance(item, Failure)], short_side, timeout)
                yield from (item if isinstance(item, Failure) else next(decoded) for item in fetched)


@dataclass(kw_only=True)
class FileListing(Listing):
    origin: str
    names: Array
    locations: Array
    lines: Array

    @classmethod
    def of(cls, origin: str, root: str, entries: Iterable[Entry], *, sort: bool) -> "FileListing":
        """Packs the entries into arrays as they come, since a Python object for each would cost five times as much."""
        entries, skips = iter(entries), []
        packed: list[tuple[Array, ...]] = [
            (np.empty(0, _TEXT), np.empty(0, _TEXT), np.empty(0, np.int32), keys_of([]), stamps_of([]))
        ]
        while group := list(islice(entries, 65536)):
            skips += [Skip(name, found.fault) for _, name, found in group if found.fault]
            lines, names = [entry[0] for entry in group], [entry[1] for entry in group]
            stamps = stamps_of(f"{found.path}\0{found.version}" for *_, found in group)
            stamps = np.where([found.fault is None for *_, found in group], stamps, np.uint64(0))
            locations = np.array([escape(found.path) for *_, found in group], _TEXT)
            packed.append((np.array(names, _TEXT), locations, np.array(lines, np.int32), keys_of(names), stamps))
        ids, locations, numbers, keys, stamps = (np.concatenate(column) for column in zip(*packed, strict=True))
        order = np.argsort(ids, kind="stable") if sort else slice(None)
        columns: dict[str, Any] = {
            "names": ids,
            "locations": locations,
            "lines": numbers,
            "keys": keys,
            "stamps": stamps,
        }
        return cls(origin=origin, root=root, skips=skips, **{name: column[order] for name, column in columns.items()})

    def ids(self, rows: Array) -> list[str]:
        return self.names[rows].tolist()

    def where(self, row: int) -> str:
        return f"{self.origin} row {self.lines[row]}"

    def batches(self, rows: Array, size: int) -> list[tuple[Array, Batch]]:
        runs, columns = (
            [rows[span] for span in spans(len(rows), size)],
            (self.names, self.keys, self.locations, self.stamps),
        )
        return [(run, FileBatch(self.root, *(column[run] for column in columns))) for run in runs]

    def batch_rows(self, extractor: Extractor | None) -> int:
        assert extractor is not None
        return min(max(len(self.keys) // 8, 32), extractor.most_rows)

    def folders(self) -> list[str]:
        return [posixpath.dirname(location) for location in self.locations]


def list_folder(source: str, exclude: Sequence[str], store: str) -> FileListing:
    found = _find_objects(source, exclude) if is_url(source) else find_images(source, exclude, store)
    return FileListing.of(source, source, ((0, escape(file.path), file) for file in found), sort=True)


def _find_objects(url: str, exclude: Sequence[str]) -> Iterator[Found]:
    for entry in open_files(url).walk(""):
        ancestry = accumulate(entry.key.split("/"), posixpath.join)
        if has_image_suffix(entry.key) and not any(is_ignored(path, exclude) for path in ancestry):
            yield Found(entry.key, entry.version)


def list_catalogue(source: str, settings: Settings) -> FileListing:
    root = source.rpartition("/")[0] or "/"

    def entry(row: tuple[int, list[str]]) -> Entry:
        number, (path, name) = row
        found = _examine_listed(root, path) if path.strip() else Found("", fault="the catalogue gives no path")
        if settings.id_column and not name.strip():
            raise InputError(f"{source} row {number} has no {settings.id_column}. Every row needs an id.")
        return number, check_id(escape(name.strip() or found.path), f"{source} row {number}"), found

    def entries() -> Iterator[Entry]:
        rows = (row for row in _catalogue_rows(source, settings) if not is_excluded(row[1][0], settings.exclude or []))
        with ThreadPoolExecutor(_REQUESTS) as pool:
            while group := list(islice(rows, 1024)):
                yield from (pool.map if is_url(root) or is_url(group[0][1][0]) else map)(entry, group)

    return FileListing.of(source, root, entries(), sort=False)


def _catalogue_rows(source: str, settings: Settings) -> Iterator[tuple[int, list[str]]]:
    if source.lower().endswith((".txt", ".lst")) and not (settings.path_column or settings.id_column):
        with opened(source) as file, as_text(file, source) as text:
            yield from ((n, [line.rstrip("\r\n"), ""]) for n, line in enumerate(text, 1) if line.strip())
        return
    columns = {
        "path": Column([settings.path_column] if settings.path_column else PATH_COLUMNS),
        "id": Column([settings.id_column or "id"], default=None if settings.id_column else ""),
    }
    yield from read_sheet(source, columns, needs_header=True)


def _examine_listed(root: str, written: str) -> Found:
    """The file as written; or else without the spaces, quotes and backslashes that other programs put in paths."""
    for path in dict.fromkeys([written, written.strip().strip('"').replace("\\", "/")]):
        path = path if is_url(path) else posixpath.normpath(path)
        path = path.removeprefix(f"{root}/")
        if is_url(address := resolve(root, escape(path))):
            try:
                files, name = locate(address)
                return Found(path, files.stat(name).version)
            except FileNotFoundError:
                found = Found(path, fault="cannot be read: no such object")
        elif not (found := examine(address, path)).fault:
            break
    return found
