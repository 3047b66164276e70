"""The members of a tar file: where each lies, and reading one from there."""

import os
import re
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple, Self

from zlib_ng import zlib_ng

_BLOCK = 512
_END = bytes(_BLOCK)
_LOCATION = re.compile(r"(.*\.tar)//(\d+)\+(\d+):([0-9a-f]{8})", re.S | re.I)  # no path holds two slashes
_FILES, _LINKS = b"0\x007", b"12"
_LONG_NAMES = {ord("L"): b"path", ord("K"): b"linkpath"}
_MAX_HEADER_BYTES = 1 << 20


class Member(NamedTuple):
    shard: str
    start: int
    size: int
    checksum: int

    def __str__(self) -> str:
        """Its location, as a segment records it."""
        return f"{self.shard}//{self.start}+{self.size}:{self.checksum:08x}"

    @classmethod
    def at(cls, location: str) -> Self | None:
        found = _LOCATION.fullmatch(location) if "//" in location else None
        return cls(found[1], int(found[2]), int(found[3]), int(found[4], 16)) if found else None

    def read(self) -> bytes:
        """From a disk."""
        descriptor = os.open(self.shard, os.O_RDONLY)
        try:
            return self.checked(os.pread(descriptor, self.size, self.start))
        finally:
            os.close(descriptor)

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
    """Those of files and links, with the file at the start of each one's content. Joined archives are read through.

    `tarfile` takes half as long over the headers of a WebDataset sample as decoding its picture does.
    """
    length, at, given = file.seek(0, os.SEEK_END), 0, dict[bytes, bytes]()
    while at < length:
        file.seek(at)
        block, start = file.read(_BLOCK), at + _BLOCK
        if block == _END[: len(block)]:
            at = start
            continue
        try:
            kind, size = _checked(block)
            if kind == ord("x") or kind in _LONG_NAMES:
                content = file.read(min(size, _MAX_HEADER_BYTES))
                given |= _records(content) if kind == ord("x") else {_LONG_NAMES[kind]: content.rstrip(b"\0")}
                at = start + size + -size % _BLOCK
                continue
            size = 0 if kind in b"123456" else int(given.get(b"size", size))
        except (ValueError, IndexError):
            raise BrokenTar(f"damaged from byte {at:,}" if at else "not a tar file, or a compressed one") from None
        if size < 0 or start + size > length:
            raise BrokenTar(f"cut short at byte {length:,}")
        if kind in _FILES or kind in _LINKS:
            name = _text(given.get(b"path") or _name(block))
            yield Header(name, start, size, None if kind in _FILES else _target(name, block, given))
        at, given = start + size + -size % _BLOCK, {}


def _checked(block: bytes) -> tuple[int, int]:
    """The kind and the size."""
    # The checksum is the sum of the bytes, with spaces in its own place. Adler-32 holds such a sum, plus 1.
    total = zlib_ng.adler32(block[156:], zlib_ng.adler32(block[:148])) & 0xFFFF
    if len(block) < _BLOCK or (int(block[148:156].strip(b" \0"), 8) - 8 * 32 + 1 - total) % 65521:
        raise ValueError
    return block[156], int.from_bytes(block[125:136]) if block[124] == 0x80 else int(
        block[124:136].strip(b" \0") or b"0", 8
    )


def _name(block: bytes) -> bytes:
    name = block[:100].partition(b"\0")[0]
    return (
        b"/".join([block[345:500].partition(b"\0")[0], name]) if block[345] and block[257:263] == b"ustar\0" else name
    )


def _target(name: str, block: bytes, given: dict[bytes, bytes]) -> str:
    target = _text(given.get(b"linkpath") or block[157:257].partition(b"\0")[0])
    return target if block[156] == ord("1") else os.path.normpath(os.path.join(os.path.dirname(name), target))


def _text(name: bytes) -> str:
    return name.decode(errors="surrogateescape").removeprefix("./").lstrip("/")


def _records(content: bytes) -> dict[bytes, bytes]:
    """Of a pax header. Each is `LENGTH KEY=VALUE` and a line end."""
    found, at = {}, 0
    while at < len(content) and (b"path=" in content or b"size=" in content):
        space = content.index(b" ", at)
        if (stop := at + int(content[at:space])) <= space:
            raise ValueError
        key, _, found[key] = content[space + 1 : stop - 1].partition(b"=")
        at = stop
    return found
