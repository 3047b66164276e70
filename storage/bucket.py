"""`Files` in an object store, through obstore and its usual environment variables."""

import io
import os
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, BinaryIO, TypeVar
from urllib.parse import unquote

import obstore
from obstore.exceptions import AlreadyExistsError

from lsml_dask.errors import InputError
from lsml_dask.storage import odd_keys
from lsml_dask.storage.connections import OddKey, connect
from lsml_dask.storage.files import BadCredentials, Bytes, Entry
from lsml_dask.storage.overlap import overlapped

T = TypeVar("T")

COALESCE_BYTES = 128 << 10  # reading through a gap this small is quicker than another request
# In a web address, the first name of the path may be the bucket.
_ROOT = re.compile(r"(https?://[^/]*(?:/[^/]*)?|.*?://[^/]*)/?(.*)", re.S)


@dataclass(frozen=True)
class Bucket:
    url: str

    @cached_property
    def _parts(self) -> tuple[str, str]:
        """Split the URL into the bucket's and a prefix. In `s3://` and its like, `#` and `%` are plain letters."""
        root, prefix = _ROOT.findall(self.url)[0]
        return root, unquote(prefix) if root.startswith("http") else prefix

    def _path(self, key: str) -> str:
        return "/".join(filter(None, [self._parts[1], key]))

    def ask(self, key: str, request: Callable[[Any, str], T]) -> T:
        """Call `request(client, path)` with obstore's client for the whole bucket, and outlast passing faults."""
        url = f"{self.url}/{key}".removesuffix("/")
        path = self._path(key)
        if path and odd_keys.is_odd(path):
            raise FileNotFoundError(f"{url} cannot be named: {odd_keys.FAULT}")
        return connect(self._parts[0]).ask(url, lambda client: request(client, path))

    def _entry(self, meta: Any) -> Entry:
        key = meta["path"].removeprefix(f"{self._parts[1]}/") if self._parts[1] else meta["path"]
        return Entry(key, meta["size"], meta["last_modified"].timestamp(), f"{meta['size']}:{meta['e_tag']}")

    def stat(self, key: str) -> Entry:
        try:
            return self._entry(self.ask(key, obstore.head))
        except OSError as error:
            if type(error) in (OSError, PermissionError):
                self._check_credentials(key)
            raise

    def _check_credentials(self, key: str) -> None:
        """Ask for a byte of an object, since the answer to a HEAD has no body that could say why it was refused."""
        try:
            self.read_ranges(key, [0], [1])
        except OSError as error:
            if isinstance(error, BadCredentials):
                raise error from None

    def read(self, key: str) -> bytes:
        return self.ask(key, lambda client, path: bytes(obstore.get(client, path).bytes()))

    def read_ranges(self, key: str, starts: Sequence[int], stops: Sequence[int]) -> bytes:
        def get(client: Any, path: str) -> bytes:
            return b"".join(obstore.get_ranges(client, path, starts=starts, ends=stops, coalesce=COALESCE_BYTES))

        return self.ask(key, get)

    def open(self, key: str) -> BinaryIO:
        return io.BufferedReader(_RangeReader(self, key), 1 << 20)

    def write(self, key: str, data: Bytes, *, durable: bool = True) -> None:
        self.ask(key, lambda client, path: obstore.put(client, path, bytes(data), use_multipart=False))

    def create(self, key: str, data: bytes) -> None:
        def put(client: Any, path: str) -> None:
            try:
                obstore.put(client, path, data, mode="create")
            except AlreadyExistsError as error:
                try:
                    obstore.head(client, path)
                except FileNotFoundError:  # 409: it only met another request for this key
                    raise ConnectionError(str(error)) from None
                raise FileExistsError(f"{self.url}/{key} exists") from None

        self.ask(key, put)

    def copy(self, source: str, key: str) -> None:
        self.ask(source, lambda client, path: obstore.copy(client, path, self._path(key)))

    def sync(self, keys: Iterable[str]) -> None:
        """Do nothing, since an acknowledged put is already durable."""

    def children(self, folder: str) -> list[str]:
        objects, folders = self.level(folder)
        names = {*folders, *(entry.key.rpartition("/")[2] for entry in objects)}
        return sorted(name for name in names if not odd_keys.is_odd(name))

    def level(self, folder: str) -> tuple[list[Entry], list[str]]:
        """List the objects that lie right in a folder, and the names of the folders there."""
        try:
            found = self.ask(folder, lambda client, path: obstore.list_with_delimiter(client, path or None))
            pages = [(found["objects"], found["common_prefixes"])]
        except OddKey as error:
            pages = list(self._odd_pages(error, folder, Delimiter="/"))
        marker = self._path(folder)  # an object of this name only stands for the folder
        objects = [self._entry(meta) for metas, _ in pages for meta in metas if meta["path"] != marker]
        return objects, [path.rpartition("/")[2] for _, prefixes in pages for path in prefixes]

    def walk(self, folder: str) -> Iterator[Entry]:
        stream = None
        last = ""

        def next_page(client: Any, path: str) -> Any:
            """Fetch a page. A stream that has failed is dropped, and the next starts after the last key that came."""
            nonlocal stream
            current = stream or obstore.list(client, path or None, offset=last or None, chunk_size=1000)
            stream = None
            page = next(current, None)
            stream = current
            return page

        try:
            while page := self.ask(folder, next_page):
                last = max(last, *(meta["path"] for meta in page))
                yield from (self._entry(meta) for meta in page if meta["path"] != self._path(folder))
        except OddKey as error:
            for page, _ in self._odd_pages(error, folder, **{"StartAfter": last} if last else {}):
                yield from map(self._entry, page)

    def _odd_pages(self, error: OddKey, folder: str, **options: str) -> Iterator[Any]:
        scheme, _, bucket = self._parts[0].partition("://")
        if scheme not in ("s3", "s3a"):
            raise InputError(f"{error}. Rename or delete that object, or name the images in a catalogue.") from None
        return odd_keys.pages(bucket, self._path(folder), **options)

    def remove(self, keys: Sequence[str]) -> None:
        if not keys:
            return
        paths = [self._path(key) for key in keys]
        try:
            self.ask(posixpath.commonpath(keys), lambda client, _: obstore.delete(client, paths))
        except FileNotFoundError:  # unlike S3, Google and Azure stop at a key that is missing
            overlapped(self._remove_one, keys)

    def _remove_one(self, key: str) -> None:
        with suppress(FileNotFoundError):
            self.ask(key, obstore.delete)

    def delete(self, folder: str) -> None:
        try:
            self.remove([entry.key for entry in self.walk(folder) if not odd_keys.is_odd(entry.key)])
        except OSError as error:
            raise type(error)(f"{self.url}/{folder} could not be deleted: {error}") from None


class _RangeReader(io.RawIOBase):
    """An object as a standard seekable file, which zipfile and pyarrow need and obstore's reader is not."""

    def __init__(self, bucket: Bucket, key: str) -> None:
        self._bucket = bucket
        self._key = key
        self._size = bucket.stat(key).size
        self._at = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._at = offset + (0, self._at, self._size)[whence]
        return self._at

    def readinto(self, buffer: Any) -> int:
        count = max(0, min(len(buffer), self._size - self._at))
        if count:
            buffer[:count] = self._bucket.read_ranges(self._key, [self._at], [self._at + count])
        self._at += count
        return count
