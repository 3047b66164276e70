"""The members of a tar file, and where each lies."""

import os
import re
import tarfile
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple, Self

from zlib_ng import zlib_ng

_LOCATION = re.compile(r"(.*\.tar)//(\d+)\+(\d+):([0-9a-f]{8})", re.S | re.I)  # no path holds two slashes


class Member(NamedTuple):
    shard: str
    start: int
    size: int
    checksum: int

    def __str__(self) -> str:
        """Return its location, as a segment records it."""
        return f"{self.shard}//{self.start}+{self.size}:{self.checksum:08x}"

    @classmethod
    def at(cls, location: str) -> Self | None:
        """Parse a location, or return None if it is not a member's."""
        found = _LOCATION.fullmatch(location) if "//" in location else None
        return cls(found[1], int(found[2]), int(found[3]), int(found[4], 16)) if found else None

    def checked(self, content: bytes) -> bytes:
        if zlib_ng.crc32(content) != self.checksum:
            raise OSError("its shard has changed since it was listed")
        return content


class Header(NamedTuple):
    name: str
    start: int
    size: int
    link: str | None  # the member that holds its content, if another does


class BrokenTar(Exception):
    pass


def headers(file: BinaryIO) -> Iterator[Header]:
    """Yield the headers of files and links, with `file` at the start of each one's content.

    `tarfile` stops silently at an archive's end and at damage alike. Opening it again there tells them apart, and
    reads through archives that were joined.
    """
    length = file.seek(0, os.SEEK_END)
    at = 0
    while (at := _past_padding(file, at)) < length:
        try:
            with tarfile.TarFile(fileobj=file, encoding="utf-8") as archive:
                if archive.offset <= at:
                    raise tarfile.ReadError("no header")
                for info in archive:
                    if info.isreg() and not info.issparse():
                        if not 0 <= info.size <= length - info.offset_data:
                            raise BrokenTar(f"cut short at byte {length:,}")
                        file.seek(info.offset_data)
                        yield Header(_tidy(info.name), info.offset_data, info.size, None)
                    elif info.islnk() or info.issym():
                        yield Header(_tidy(info.name), info.offset_data, 0, _target(info))
                    if archive.offset <= at:
                        raise tarfile.ReadError("a header that leads backwards")
                    at = archive.offset
        except (tarfile.TarError, ValueError, OverflowError):
            raise BrokenTar(f"damaged from byte {at:,}" if at else "not a tar file, or a compressed one") from None


def _past_padding(file: BinaryIO, at: int) -> int:
    """Seek past the blocks of zeros that start here, and return the new position."""
    file.seek(at)
    while (block := file.read(tarfile.BLOCKSIZE)) and not block.strip(b"\0"):
        at += len(block)
    return file.seek(at)


def _target(link: tarfile.TarInfo) -> str:
    """Return the name of the member that a link leads to."""
    if link.islnk():
        return _tidy(link.linkname)
    return os.path.normpath(os.path.join(os.path.dirname(_tidy(link.name)), _tidy(link.linkname)))


def _tidy(name: str) -> str:
    return name.removeprefix("./").lstrip("/")
