"""The formats that are read, their suffixes, and their limit."""

from functools import cache
from importlib.util import find_spec

MAX_PIXELS = 256_000_000
# As Pillow names them. None runs another program, and TGA, which has no signature, comes last.
FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "AVIF", "JPEG2000", "PPM", "PSD", "QOI", "PCX", "TGA")
INSTALL = "the camera extra (pip install 'lsml-dask[camera]')"

CAMERA_JPEGS = frozenset({"jpg", "jpeg", "jpe", "heic", "heif", "hif"})
RAW = frozenset(
    {"3fr", "arw", "cr2", "cr3", "crw", "dcr", "dng", "erf", "fff", "iiq", "kdc", "mef", "mos", "mrw", "nef", "nrw"}
    | {"orf", "pef", "raf", "raw", "rw2", "rwl", "sr2", "srf", "srw", "x3f"}
)
_PACKAGES = dict.fromkeys(RAW, "rawpy") | {"jxl": "pillow_jxl"}
_UNREAD = frozenset({"dcm", "eps", "exr", "fits", "hdr", "jxr", "psb", "svg", "wdp", "xcf"})
SUFFIXES = frozenset(
    {"jfif", "jif", "pjpeg", "mpo", "jps", "png", "apng", "webp", "tif", "tiff", "btf", "bmp", "dib", "gif", "avif"}
    | {"jp2", "j2k", "j2c", "jpf", "jpx", "ppm", "pgm", "pbm", "pnm", "psd", "qoi", "pcx", "tga"}
    | {*CAMERA_JPEGS, *_PACKAGES, *_UNREAD}
)
NO_DECODER = "no decoder for"


class Undecodable(Exception):
    """The content is at fault, so trying again will not help. A file that cannot be read raises OSError instead."""


def suffix_of(name: str) -> str:
    return name.rpartition(".")[2].lower() if "." in name else ""


@cache
def lacking(suffix: str) -> str | None:
    """Say why no file with this suffix can be decoded, or return None if one may be."""
    if suffix in _UNREAD:
        return f"{NO_DECODER} .{suffix}: convert it to PNG or TIFF"
    if suffix in _PACKAGES and not find_spec(_PACKAGES[suffix]):
        return f"{NO_DECODER} .{suffix}: it needs {INSTALL}"
    return None


def check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise Undecodable(f"{width}×{height} is more than the limit of {MAX_PIXELS:,} pixels")
