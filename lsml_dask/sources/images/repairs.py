"""Files that decoders refuse although every pixel is there."""

import io
import re
import struct
import zlib
from typing import BinaryIO

from lsml_dask.sources.images import jpeg

_MAX_BYTES = 1 << 30
_PNG = b"\x89PNG\r\n\x1a\n"
_PNG_SHOWN = b"tRNS", b"iCCP", b"eXIf"  # the optional chunks that bear on the picture


def repaired(file: BinaryIO) -> bytes | None:
    size = file.seek(0, io.SEEK_END)
    file.seek(0)
    head = file.read(12)
    for start, repair in ((jpeg.START, jpeg.ended), (_PNG, _bare_png), (head[:4] + b"ftypavif", _joined_avif)):
        if head.startswith(start) and size <= _MAX_BYTES:
            return repair(head + file.read())
    return None


def _bare_png(data: bytes) -> bytes:
    """Without text, of which there may be too much, and without damaged metadata."""
    kept, at = [_PNG], len(_PNG)
    while at + 12 <= len(data):
        chunk = data[at : (at := at + 12 + int.from_bytes(data[at : at + 4]))]
        if chunk[4:5].isupper() or (chunk[4:8] in _PNG_SHOWN and zlib.crc32(chunk[4:-4]) == int.from_bytes(chunk[-4:])):
            kept.append(chunk)
    return b"".join(kept)


def _joined_avif(data: bytes) -> bytes | None:
    """Early encoders listed the alpha plane's properties in a second `ipma` box, which libavif refuses."""
    starts = [found.start() - 4 for found in re.finditer(b"ipma", data[:65536])]
    if len(starts) != 2:
        return None
    (size, kind, count), (other_size, other_kind, more) = (struct.unpack_from(">I8sI", data, at) for at in starts)
    if kind != other_kind or starts[0] + size != starts[1]:
        return None
    header, stop = struct.pack(">I8sI", size + other_size, kind, count + more), starts[1] + other_size
    entries = data[starts[0] + 16 : starts[1]] + data[starts[1] + 16 : stop]
    return data[: starts[0]] + header + entries + bytes(16) + data[stop:]  # padded, so that no offset moves
