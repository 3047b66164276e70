"""Image files as a source, and how those under a folder or a URL are listed."""

import os
import posixpath
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, islice
from typing import Any, NamedTuple, Self

import numpy as np

from lsml_dask.arrays import Array, spans
from lsml_dask.errors import may_pass
from lsml_dask.ids import escape, keys_of, stamps_of, unescape
from lsml_dask.sources.find import Found, find_images, has_image_suffix, is_ignored
from lsml_dask.sources.images.isolated import Failure, decode_all
from lsml_dask.sources.listing import Batch, Listing, Loaded
from lsml_dask.storage.generations import Skip
from lsml_dask.storage.locations import is_url, locate, open_files
from lsml_dask.storage.odd_keys import FAULT, is_odd
from lsml_dask.storage.overlap import REQUESTS

_TEXT = np.dtypes.StringDType()


class Listed(NamedTuple):
    id: str
    file: Found
    line: int = 0  # of the catalogue, if there is one


def resolve(root: str, location: str) -> str:
    """The path or URL of a location that a store recorded."""
    path = unescape(location)
    return path if is_url(path) else os.path.join(root, path)


def fetch(address: str, *, insist: bool = False) -> str | bytes | Failure:
    """What to hand the decoder: a path as it is, or the content of an object.

    A run must `insist`: a server that is busy or away says nothing about the image, so that fault is raised.
    """
    if not is_url(address):
        return address
    try:
        files, name = locate(address)
        return files.read(name)
    except OSError as error:
        if insist and (may_pass(error) or isinstance(error, InterruptedError)):
            raise
        return Failure(f"cannot be read: {error}", lasting=False)


@dataclass(frozen=True)
class FileBatch:
    root: str
    ids: Array
    keys: Array
    locations: Array
    stamps: Array

    def load(self, short_side: int, timeout: float) -> Loaded:
        contents = self._decoded(short_side, timeout)
        return Loaded(self.ids.tolist(), self.keys, self.locations.tolist(), self.stamps, contents)

    def _decoded(self, short_side: int, timeout: float) -> Iterator[Array | Failure]:
        addresses = [resolve(self.root, location) for location in self.locations]
        if not any(map(is_url, addresses)):
            yield from decode_all(addresses, short_side, timeout)
            return
        get, runs = partial(fetch, insist=True), spans(len(addresses), REQUESTS)
        with ThreadPoolExecutor(REQUESTS) as pool:
            coming = pool.map(get, addresses[runs[0]])
            for following in [*runs[1:], slice(0)]:  # which is fetched while these are decoded
                fetched, coming = list(coming), pool.map(get, addresses[following])
                decoded = decode_all([item for item in fetched if not isinstance(item, Failure)], short_side, timeout)
                yield from (item if isinstance(item, Failure) else next(decoded) for item in fetched)


@dataclass(kw_only=True)
class FileListing(Listing):
    origin: str
    names: Array
    locations: Array
    lines: Array

    @classmethod
    def of(cls, origin: str, root: str, entries: Iterable[Listed], *, sort: bool) -> Self:
        """Packs the entries into arrays as they come, since a Python object for each would cost five times as much."""
        entries, skips, packed = iter(entries), [], [_packed([])]
        while group := list(islice(entries, 65536)):
            skips += [Skip(entry.id, entry.file.fault) for entry in group if entry.file.fault]
            packed.append(_packed(group))
        columns = {name: np.concatenate([piece[name] for piece in packed]) for name in packed[0]}
        order = np.argsort(columns["names"], kind="stable") if sort else slice(None)
        ordered: dict[str, Any] = {name: column[order] for name, column in columns.items()}
        return cls(origin=origin, root=root, skips=skips, **ordered)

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

    def batch_rows(self, most_images: int | None) -> int:
        assert most_images is not None
        return min(max(len(self.keys) // 8, 32), most_images)

    def folders(self) -> list[str]:
        return [posixpath.dirname(location) for location in self.locations]


def _packed(entries: list[Listed]) -> dict[str, Array]:
    """By the name of each column of a `FileListing`."""
    names, files = [entry.id for entry in entries], [entry.file for entry in entries]
    stamps = stamps_of(f"{file.path}\0{file.version}" for file in files)
    return {
        "names": np.array(names, _TEXT),
        "locations": np.array([escape(file.path) for file in files], _TEXT),
        "lines": np.array([entry.line for entry in entries], np.int32),
        "keys": keys_of(names),
        "stamps": np.where([file.fault is None for file in files], stamps, np.uint64(0)),
    }


def list_folder(source: str, exclude: Sequence[str], store: str) -> FileListing:
    found = _find_objects(source, exclude) if is_url(source) else find_images(source, exclude, store)
    return FileListing.of(source, source, (Listed(escape(file.path), file) for file in found), sort=True)


def _find_objects(url: str, exclude: Sequence[str]) -> Iterator[Found]:
    for entry in open_files(url).walk(""):
        ancestry = accumulate((name for name in entry.key.split("/") if name.strip(".")), posixpath.join)
        if has_image_suffix(entry.key) and not any(is_ignored(path, exclude) for path in ancestry):
            yield Found(entry.key, entry.version, f"cannot be read: {FAULT}" if is_odd(entry.key) else None)
