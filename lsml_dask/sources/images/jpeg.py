"""A quick way through the common JPEG. It gives exactly Pillow's pixels, and leaves to Pillow whatever is unusual."""

import io
import math
import re
from typing import BinaryIO

import simplejpeg

from lsml_dask.arrays import Array

_MAX_BYTES, _MAX_PIXELS = 32 << 20, 64_000_000
_METADATA = re.compile(b"\xff\xe1")  # the marker of EXIF and of XMP. Compressed pixels never hold these two bytes.
_SEARCHED_BYTES = 256 << 10  # beyond that, Pillow reads the header sooner than we search the file


def read_plain(file: BinaryIO, short_side: int) -> tuple[Array, bool] | None:
    """RGB, reduced by up to 8 but not below `short_side`, and whether the file may say which way is up."""
    if file.read(2) != b"\xff\xd8" or file.seek(0, io.SEEK_END) > _MAX_BYTES:
        return None
    file.seek(0)
    data = file.read()
    try:
        height, width, colours, _ = simplejpeg.decode_jpeg_header(data)
        if colours in ("CMYK", "YCCK") or height * width > _MAX_PIXELS:
            return None
        scale = next((scale for scale in (8, 4, 2) if min(height, width) >= scale * short_side), 1)
        height, width = math.ceil(height / scale), math.ceil(width / scale)
        pixels = simplejpeg.decode_jpeg(data, min_height=height, min_width=width, min_factor=2)
    except (ValueError, KeyError):  # damage, or a rare subsampling
        return None
    return pixels, len(data) > _SEARCHED_BYTES or bool(_METADATA.search(data))
