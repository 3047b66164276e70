"""`Files` on a disk, where a file appears whole or not at all."""

import errno
import os
import shutil
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from lsml_dask.storage.files import Bytes, Entry

# As when the file is another account's and fs.protected_hardlinks is set, or has too many names already.
_NO_LINK = errno.EPERM, errno.EMLINK, errno.EXDEV, errno.EOPNOTSUPP


@contextmanager
def replacing(path: Path, *, durable: bool = True) -> Iterator[BinaryIO]:
    """Write a file that takes the place of `path` only once it is whole."""
    with _draft(path) as draft:
        with draft.open("wb") as file:
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        draft.replace(path)


@contextmanager
def _draft(path: Path) -> Iterator[Path]:
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        yield draft
    finally:
        draft.unlink(missing_ok=True)


@dataclass(frozen=True)
class Disk:
    url: str

    def _path(self, key: str) -> Path:
        return Path(self.url, key)

    def stat(self, key: str) -> Entry:
        status = self._path(key).stat()
        return Entry(
            key,
            status.st_size,
            status.st_mtime,
            f"{status.st_size}:{status.st_mtime_ns}",
            status.st_ino,
            status.st_nlink,
        )

    def read(self, key: str) -> bytes:
        return self._path(key).read_bytes()

    def read_ranges(self, key: str, starts: Sequence[int], stops: Sequence[int]) -> bytes:
        ranges = zip(starts, stops, strict=True)
        with open(os.path.join(self.url, key), "rb", buffering=0) as file:
            return b"".join(os.pread(file.fileno(), stop - start, start) for start, stop in ranges)

    def open(self, key: str) -> BinaryIO:
        return self._path(key).open("rb")

    def write(self, key: str, data: Bytes, *, durable: bool = True) -> None:
        self._path(key).parent.mkdir(parents=True, exist_ok=True)
        with replacing(self._path(key), durable=durable) as file:
            file.write(data)

    def create(self, key: str, data: bytes) -> None:
        # A hard link appears whole or not at all, and fails if the name is taken, on NFS too.
        with _draft(self._path(key)) as draft:
            self.write(str(draft), data)
            os.link(draft, self._path(key))
        self.sync([key])

    def copy(self, source: str, key: str) -> None:
        try:
            self._link(source, key)
        except OSError as error:
            if error.errno not in _NO_LINK:
                raise
            self._path(key).parent.mkdir(parents=True, exist_ok=True)
            with self.open(source) as original, replacing(self._path(key)) as copy:
                shutil.copyfileobj(original, copy)

    def _link(self, source: str, key: str) -> None:
        original = os.path.join(self.url, source)
        link = os.path.join(self.url, key)
        try:
            os.link(original, link)
        except FileNotFoundError:
            os.makedirs(os.path.dirname(link), exist_ok=True)
            os.link(original, link)

    def sync(self, keys: Iterable[str]) -> None:
        holders = map(Path, {key.rpartition("/")[0] for key in keys})
        for folder in {ancestor for holder in holders for ancestor in (holder, *holder.parents)}:
            descriptor = os.open(self.url / folder, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)

    def children(self, folder: str) -> list[str]:
        try:
            return sorted(name for name in os.listdir(self._path(folder)) if not name.startswith("."))
        except FileNotFoundError:
            return []

    def walk(self, folder: str) -> Iterator[Entry]:
        def unless_missing(error: OSError) -> None:
            if not isinstance(error, FileNotFoundError | NotADirectoryError):
                raise error

        for parent, _, names in os.walk(self._path(folder), onerror=unless_missing):
            for name in names:
                with suppress(FileNotFoundError):
                    yield self.stat(os.path.relpath(os.path.join(parent, name), self.url))

    def remove(self, keys: Sequence[str]) -> None:
        for key in keys:
            self._path(key).unlink(missing_ok=True)

    def delete(self, folder: str) -> None:
        faults = []

        def note(_function: object, _path: str, caught: Any) -> None:
            if not isinstance(caught[1], FileNotFoundError | NotADirectoryError):  # another process may be deleting too
                faults.append(caught[1])

        shutil.rmtree(self._path(folder), onerror=note)
        if faults:
            raise type(faults[0])(f"{self._path(folder)} could not be deleted: {faults[0].strerror or faults[0]}")
