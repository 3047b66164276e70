"""Repair files that decoders refuse although every pixel is there."""

import io
import re
import struct
import zlib
from typing import BinaryIO

from PIL import Image

from lsml_dask.sources.images import jpeg
from lsml_dask.sources.images.formats import check_size

_MAX_BYTES = 1 << 30
_PNG = b"\x89PNG\r\n\x1a\n"
_TWO_BITS = b"\2\0\0\0"  # a pixel, with no compression
_PNG_SHOWN = b"tRNS", b"iCCP", b"eXIf"  # the optional chunks that bear on the picture


def repaired(file: BinaryIO) -> bytes | None:
    """Rewrite a file that its decoder has refused, or return None if no repair is known for it."""
    if file.seek(0, io.SEEK_END) > _MAX_BYTES:
        return None
    file.seek(0)
    head = file.read(32)
    if head.startswith(jpeg.START):
        return jpeg.ended(head + file.read())
    if head.startswith(_PNG):
        return _bare_png(head + file.read())
    if head.startswith(b"ftypavif", 4):
        return _joined_avif(head + file.read())
    if head.startswith(b"BM") and head.startswith(_TWO_BITS, 28):
        return _deepened_bmp(head + file.read())
    return None


def _bare_png(data: bytes) -> bytes:
    """Drop a PNG's text, of which there may be too much, and its damaged metadata."""
    chunks = [_PNG]
    at = len(_PNG)
    while at + 12 <= len(data):
        chunk = data[at : at + 12 + int.from_bytes(data[at : at + 4])]
        at += len(chunk)
        kind = chunk[4:8]
        is_essential = kind[:1].isupper()
        if is_essential or (kind in _PNG_SHOWN and zlib.crc32(chunk[4:-4]) == int.from_bytes(chunk[-4:])):
            chunks.append(chunk)
    return b"".join(chunks)


def _deepened_bmp(data: bytes) -> bytes:
    """Rewrite a BMP of two bits a pixel, which Pillow lacks, with eight."""
    start, header_bytes, width, height = struct.unpack_from("<IIii", data, 10)
    check_size(width, abs(height))
    row_bytes = (width + 15) // 16 * 4
    direction = -1 if height > 0 else 1
    image = Image.frombytes("P", (width, abs(height)), data[start:], "raw", "P;2", row_bytes, direction)
    image.putpalette(data[14 + header_bytes : start][:16], "BGRX")
    image.save(file := io.BytesIO(), "BMP")
    return file.getvalue()


def _joined_avif(data: bytes) -> bytes | None:
    """Join the two `ipma` boxes of an early AVIF. Its alpha plane has a box of its own, which libavif refuses."""
    starts = [found.start() - 4 for found in re.finditer(b"ipma", data[:65536])]
    if len(starts) != 2:
        return None
    first, second = starts
    size, kind, count = struct.unpack_from(">I8sI", data, first)
    second_size, second_kind, second_count = struct.unpack_from(">I8sI", data, second)
    if kind != second_kind or first + size != second:
        return None
    stop = second + second_size
    header = struct.pack(">I8sI", size + second_size, kind, count + second_count)
    entries = data[first + 16 : second] + data[second + 16 : stop]
    return data[:first] + header + entries + bytes(16) + data[stop:]  # padded, so that no offset moves
