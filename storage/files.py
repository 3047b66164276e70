"""Files under one root, on a disk or in an object store. Keys are relative, with forward slashes."""

from collections.abc import Iterable, Iterator, Sequence
from typing import BinaryIO, NamedTuple, Protocol

Bytes = bytes | memoryview


class Entry(NamedTuple):
    key: str
    size: int
    modified: float
    version: str
    inode: int = 0
    links: int = 1  # on a disk, how many names share these bytes


class Files(Protocol):
    """A missing key raises FileNotFoundError, and any other fault OSError."""

    @property
    def url(self) -> str: ...

    def stat(self, key: str) -> Entry: ...

    def read(self, key: str) -> bytes: ...

    def read_ranges(self, key: str, starts: Sequence[int], stops: Sequence[int]) -> bytes:
        """The ranges, joined."""

    def open(self, key: str) -> BinaryIO: ...

    def write(self, key: str, data: Bytes, *, durable: bool = True) -> None:
        """Replace a file atomically."""

    def create(self, key: str, data: bytes) -> None:
        """Write a whole file durably, or raise FileExistsError."""

    def copy(self, source: str, key: str) -> None:
        """Give a file a second name, without its bytes passing through this process."""

    def sync(self, keys: Iterable[str]) -> None:
        """Make the names of these files outlast a power cut."""

    def children(self, folder: str) -> list[str]:
        """The sorted names in a folder; none if it is missing."""

    def walk(self, folder: str) -> Iterator[Entry]: ...

    def remove(self, keys: Sequence[str]) -> None:
        """Remove those of these files that exist."""

    def delete(self, folder: str) -> None:
        """Remove a folder and all that it holds."""
