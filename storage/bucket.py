"""`Files` in an object store, through obstore and its usual environment variables."""

import io
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from functools import lru_cache
from typing import Any, BinaryIO

import obstore
from obstore.exceptions import AlreadyExistsError, BaseError, PermissionDeniedError, UnauthenticatedError
from obstore.store import from_url

from lsml_dask.errors import InputError
from lsml_dask.storage.files import Bytes, Entry

_ENVIRONMENT_PREFIXES = ("AWS_", "AZURE_", "GOOGLE_")


@lru_cache(maxsize=64)
def _connect(url: str, environment: tuple[tuple[str, str], ...]) -> Any:
    # Whoever names an http:// endpoint has chosen plain HTTP, as in the AWS command line.
    plain = any(name.startswith("AWS_ENDPOINT") and value.startswith("http://") for name, value in environment)
    try:
        return from_url(
            url,
            client_options={"allow_http": True} if plain else None,
            retry_config={"max_retries": 6, "retry_timeout": timedelta(minutes=1)},
        )
    except (BaseError, ValueError) as error:
        raise InputError(f"{url} is not a usable object-store URL: {_headline(error)}") from None


def _headline(error: Exception) -> str:
    return str(error).partition("\n\n")[0]


def _entry(meta: Any) -> Entry:
    return Entry(meta["path"], meta["size"], meta["last_modified"].timestamp(), f"{meta['size']}:{meta['e_tag']}")


@dataclass(frozen=True)
class Bucket:
    url: str

    def client(self) -> Any:
        environment = tuple((name, os.environ[name]) for name in os.environ if name.startswith(_ENVIRONMENT_PREFIXES))
        return _connect(self.url, environment)

    @contextmanager
    def _store(self, key: str) -> Iterator[Any]:
        """The client, with its errors turned into those of a disk."""
        try:
            yield self.client()
        except FileNotFoundError:
            raise FileNotFoundError(f"{self.url}/{key} does not exist") from None
        except AlreadyExistsError:
            raise FileExistsError(f"{self.url}/{key} exists") from None
        except (PermissionDeniedError, UnauthenticatedError) as error:
            raise PermissionError(f"{self.url}/{key}: {_headline(error)}") from None
        except BaseError as error:
            raise OSError(f"{self.url}/{key}: {_headline(error)}") from None

    def stat(self, key: str) -> Entry:
        with self._store(key) as store:
            return _entry(obstore.head(store, key))

    def read(self, key: str) -> bytes:
        with self._store(key) as store:
            return bytes(obstore.get(store, key).bytes())

    def read_ranges(self, key: str, starts: Sequence[int], stops: Sequence[int]) -> bytes:
        with self._store(key) as store:
            return b"".join(obstore.get_ranges(store, key, starts=starts, ends=stops))

    def open(self, key: str) -> BinaryIO:
        return io.BufferedReader(_RangeReader(self, key), 1 << 20)

    def write(self, key: str, data: Bytes, *, durable: bool = True) -> None:
        with self._store(key) as store:
            obstore.put(store, key, bytes(data), use_multipart=False)

    def create(self, key: str, data: bytes) -> None:
        with self._store(key) as store:
            obstore.put(store, key, data, mode="create")

    def copy(self, source: str, key: str) -> None:
        with self._store(source) as store:
            obstore.copy(store, source, key)

    def sync(self, keys: Iterable[str]) -> None:
        """An acknowledged put is already durable."""

    def children(self, folder: str) -> list[str]:
        with self._store(folder) as store:
            found = obstore.list_with_delimiter(store, folder or None)
        paths = [*found["common_prefixes"], *(meta["path"] for meta in found["objects"])]
        return sorted(path.rpartition("/")[2] for path in paths)

    def walk(self, folder: str) -> Iterator[Entry]:
        with self._store(folder) as store:
            for page in obstore.list(store, folder or None, chunk_size=1000):
                yield from map(_entry, page)

    def delete(self, folder: str) -> None:
        if keys := [entry.key for entry in self.walk(folder)]:
            with self._store(folder) as store:
                obstore.delete(store, keys)


class _RangeReader(io.RawIOBase):
    """An object as a standard seekable file, which zipfile and pyarrow need and obstore's reader is not."""

    def __init__(self, bucket: Bucket, key: str) -> None:
        self._bucket, self._key, self._size, self._at = bucket, key, bucket.stat(key).size, 0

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
