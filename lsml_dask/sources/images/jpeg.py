"""A quick way through the common JPEG. It gives exactly Pillow's pixels, and leaves to Pillow whatever is unusual."""

import io
import math
import re
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

import simplejpeg

from lsml_dask.arrays import Array

START = b"\xff\xd8"

_MAX_BYTES, _MAX_PIXELS = 32 << 20, 64_000_000
_EXIF_OR_XMP, _PROFILE, _SCAN = 0xE1, 0xE2, 0xDA
_SCALES = 1, 1, 2, 2, 4, 4, 4, 4, 8  # that the decoder offers, by the most that is wanted
_FRAMES = 0xC0, 0xC1, 0xC2
_MARKER = re.compile(rb"\xff[^\x00\xff\xd0-\xd7]")


class Plain(NamedTuple):
    pixels: Array  # RGB, reduced by up to 8
    has_metadata: bool  # which may say which way is up
    profile: bytes


def read_plain(file: BinaryIO, short_side: int) -> Plain | None:
    """The pixels are not reduced below `short_side`."""
    if (size := file.seek(0, io.SEEK_END)) > _MAX_BYTES:
        return None
    file.seek(0)
    data = file.read(size)
    try:
        height, width, colours, _ = simplejpeg.decode_jpeg_header(data)
        if colours in ("CMYK", "YCCK") or height * width > _MAX_PIXELS:
            return None
        scale = _SCALES[min(min(height, width) // short_side, 8)]
        height, width = math.ceil(height / scale), math.ceil(width / scale)
        pixels = simplejpeg.decode_jpeg(data, min_height=height, min_width=width, min_factor=2)
    except (ValueError, KeyError):  # damage, or a rare subsampling
        return None
    has_metadata, pieces = False, []
    for marker, start, stop in _segments(data):
        if marker == _SCAN:
            break
        has_metadata |= marker == _EXIF_OR_XMP
        if marker == _PROFILE and data.startswith(b"ICC_PROFILE\0", start):
            pieces.append((data[start + 12], data[start + 14 : stop]))
    return Plain(pixels, has_metadata, b"".join([piece for _, piece in sorted(pieces)]))


def _segments(data: bytes) -> Iterator[tuple[int, int, int]]:
    """Each marker, and where its content starts and stops."""
    at = len(START)
    while found := _MARKER.search(data, at):
        start = found.end()
        at = start + int.from_bytes(data[start : start + 2])
        yield data[start - 1], start + 2, at


def ended(data: bytes) -> bytes | None:
    """With its end marker, if that is all it lacks: every coefficient has its last scan, and that scan is whole."""
    owed: set[tuple[int, int]] = set()
    try:
        for marker, start, stop in _segments(data):
            body = data[start:stop]
            if marker in _FRAMES:
                owed = {(component, number) for component in body[6::3] for number in range(64)}
            elif marker == _SCAN and not body[-1] & 0x0F:
                owed -= {(component, n) for component in body[1:-3:2] for n in range(body[-3], body[-2] + 1)}
        height, width, colours, _ = simplejpeg.decode_jpeg_header(data := data + b"\xff\xd9")
        if owed:
            return None
        space = "CMYK" if colours in ("CMYK", "YCCK") else "GRAY"
        simplejpeg.decode_jpeg(data, space, min_height=height // 8, min_width=width // 8, min_factor=2, strict=True)
    except (ValueError, KeyError, IndexError):
        return None
    return data
