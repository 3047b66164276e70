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


class BadCredentials(PermissionError):
    """An object store no longer accepts who we are, so every other request would fail too."""


class Files(Protocol):
    """A missing key raises FileNotFoundError, and any other fault OSError."""

    @property
    def url(self) -> str: ...

    def stat(self, key: str) -> Entry: ...

    def read(self, key: str) -> bytes: ...

    def read_ranges(self, key: str, starts: Sequence[int], stops: Sequence[int]) -> bytes:
        """Read these ranges of a file, and join them."""

    def open(self, key: str) -> BinaryIO: ...

    def write(self, key: str, data: Bytes, *, durable: bool = True) -> None:
        """Replace a file atomically."""

    def create(self, key: str, data: bytes) -> None:
        """Write a whole file durably, or raise FileExistsError."""

    def copy(self, source: str, key: str) -> None:
        """Give a file a second name, without copying its bytes if that is allowed."""

    def sync(self, keys: Iterable[str]) -> None:
        """Make the names of these files outlast a power cut."""

    def children(self, folder: str) -> list[str]:
        """Return the sorted names in a folder, or none if it is missing."""

    def walk(self, folder: str) -> Iterator[Entry]:
        """Yield every file below a folder. A part that cannot be listed is an error."""

    def remove(self, keys: Sequence[str]) -> None:
        """Remove those of these files that exist, or raise OSError."""

    def delete(self, folder: str) -> None:
        """Remove a folder, if it exists, and all that it holds. If anything stays, the OSError names the folder."""
