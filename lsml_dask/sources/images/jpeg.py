"""A quick way through the common JPEG. It gives exactly Pillow's pixels, and leaves to Pillow whatever is unusual."""

import io
import math
import re
from collections.abc import Iterator
from itertools import pairwise, product, takewhile
from typing import BinaryIO, NamedTuple

import simplejpeg

from lsml_dask.arrays import Array

START = b"\xff\xd8"

_MAX_BYTES = 32 << 20
_MAX_PIXELS = 64_000_000
_SCALES = 1, 1, 2, 2, 4, 4, 4, 4, 8  # that the decoder offers, by the most that is wanted
_MARKER = re.compile(rb"\xff[^\x00\xff\xd0-\xd7]")
_PROGRESSIVE_FRAME = 0xC2
_FRAMES = 0xC0, 0xC1, _PROGRESSIVE_FRAME
_HUFFMAN_TABLE = 0xC4
_END = 0xD9
_SCAN = 0xDA
_RESTART_INTERVAL = 0xDD
_EXIF_OR_XMP = 0xE1
_PROFILE = 0xE2


class Plain(NamedTuple):
    pixels: Array  # RGB, reduced by up to 8
    has_metadata: bool  # which may say which way is up
    profile: bytes


class _Segment(NamedTuple):
    marker: int
    start: int  # of the marker
    body: bytes  # of a scan, only its header: the components, the first and last coefficient, and their bits


def read_plain(file: BinaryIO, short_side: int) -> Plain | None:
    """Decode a JPEG at the smallest scale that keeps `short_side`, or return None if it is unusual."""
    if file.seek(0, io.SEEK_END) > _MAX_BYTES:
        return None
    file.seek(0)
    data = file.read()
    headers = _headers(data)
    try:
        height, width, colours, _ = simplejpeg.decode_jpeg_header(data)
        if colours in ("CMYK", "YCCK") or height * width > _MAX_PIXELS:
            return None
        scale = _SCALES[min(min(height, width) // short_side, 8)]
        if scale == 8 and any(segment.marker == _PROGRESSIVE_FRAME for segment in headers):
            data = without_detail(data)
        height = math.ceil(height / scale)
        width = math.ceil(width / scale)
        pixels = simplejpeg.decode_jpeg(data, min_height=height, min_width=width, min_factor=2)
    except (ValueError, LookupError):  # damage, or a rare subsampling
        return None
    has_metadata = any(segment.marker == _EXIF_OR_XMP for segment in headers)
    pieces = [body for marker, _, body in headers if marker == _PROFILE and body.startswith(b"ICC_PROFILE\0")]
    return Plain(pixels, has_metadata, b"".join(piece[14:] for piece in sorted(pieces)))


def without_detail(data: bytes) -> bytes:
    """Drop those scans of a progressive JPEG that change no pixel at an eighth of its size. They are most of the file.

    At that size each block is one pixel, which its first coefficient gives. Only a component that is subsampled both
    ways is decoded larger, and needs the others.
    """
    segments = list(_segments(data))
    if segments[-1].marker != _END or not _has_all_scans(segments):
        return data
    frame = next(segment.body for segment in segments if segment.marker == _PROGRESSIVE_FRAME)
    blocks = _blocks_of_fine_components(frame)
    pieces = [START]
    for segment, following in pairwise(segments):
        is_detail = segment.marker == _SCAN and segment.body[-3] > 0 and segment.body[1] in blocks
        if not is_detail:
            pieces.append(data[segment.start : following.start])
    # A decoder guesses at coefficients that no scan gives, so new scans say that they are zero. In their Huffman table
    # the one code is 00, and stands with the next 14 bits for a run of 16,384 empty blocks.
    pieces.append(_written(_RESTART_INTERVAL, bytes(2)))
    pieces.append(_written(_HUFFMAN_TABLE, bytes([0x10, 0, 1, *bytes(14), 0xE0])))
    for component, count in blocks.items():
        pieces.append(_written(_SCAN, bytes([1, component, 0, 1, 63, 0])) + bytes(2 * math.ceil(count / 16384)))
    return b"".join([*pieces, bytes([0xFF, _END])])


def _blocks_of_fine_components(frame: bytes) -> dict[int, int]:
    """Count the blocks of each component that is not subsampled both ways."""
    height = int.from_bytes(frame[1:3])
    width = int.from_bytes(frame[3:5])
    sampling = {component: divmod(factors, 16) for component, factors in zip(frame[6::3], frame[7::3], strict=True)}
    most_across, most_down = map(max, zip(*sampling.values(), strict=True))
    return {
        component: math.ceil(width * across / (8 * most_across)) * math.ceil(height * down / (8 * most_down))
        for component, (across, down) in sampling.items()
        if across == most_across or down == most_down
    }


def ended(data: bytes) -> bytes | None:
    """Add a JPEG's end marker, or return None if it lacks more than that."""
    try:
        if not _has_all_scans(list(_segments(data))):
            return None
        data += bytes([0xFF, _END])
        height, width, colours, _ = simplejpeg.decode_jpeg_header(data)
        space = "CMYK" if colours in ("CMYK", "YCCK") else "GRAY"
        simplejpeg.decode_jpeg(data, space, min_height=height // 8, min_width=width // 8, min_factor=2, strict=True)
    except (ValueError, LookupError):  # the last scan is not whole
        return None
    return data


def _has_all_scans(segments: list[_Segment]) -> bool:
    """Tell whether every coefficient of every component has a scan that gives its last bit."""
    owed: set[tuple[int, int]] = set()
    for marker, _, body in segments:
        if marker in _FRAMES:
            owed = set(product(body[6::3], range(64)))
        elif marker == _SCAN and body[-1] & 0x0F == 0:
            owed -= set(product(body[1:-3:2], range(body[-3], body[-2] + 1)))
    return not owed


def _headers(data: bytes) -> list[_Segment]:
    return list(takewhile(lambda segment: segment.marker != _SCAN, _segments(data)))


def _segments(data: bytes) -> Iterator[_Segment]:
    """Yield the segments of the first picture in a file."""
    at = len(START)
    while found := _MARKER.search(data, at):
        marker = found[0][1]
        at = found.end() + int.from_bytes(data[found.end() : found.end() + 2])
        yield _Segment(marker, found.start(), data[found.end() + 2 : at])
        if marker == _END:
            return


def _written(marker: int, body: bytes) -> bytes:
    return bytes([0xFF, marker]) + (len(body) + 2).to_bytes(2) + body
