"""The formats that need the `camera` extra: raw files and JPEG XL."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

from PIL import ExifTags, Image

from lsml_dask.sources.images.formats import INSTALL, Undecodable, check_size

# Raw files that are not told apart as TIFFs: CR2, CR3, CRW, RAF, ORF, RW2, MRW, X3F and IIQ.
RAW_START = re.compile(
    rb"II\*\0....CR|....ftypcrx|II....HEAPCCDR|FUJIFILM|IIR[OS]|MMOR|IIU\0|\0MRM|FOVb|II\*\0....IIII", re.S
)
JXL_START = re.compile(rb"\xff\x0a|\0\0\0\x0cJXL ")

_ORIENTATIONS = 1, 2, 4, 3, 5, 8, 6, 7  # EXIF's, by LibRaw's flip
_JXL_STREAM = re.compile(rb"(?:\A|jxlc|jxlp....)\xff\x0a(.{0,9})", re.S)
_JXL_RATIOS = None, 1, 1.2, 4 / 3, 1.5, 16 / 9, 1.25, 2


@contextmanager
def _needed_for(what: str) -> Iterator[None]:
    try:
        yield
    except ImportError:
        raise ImportError(f"{what} needs {INSTALL}") from None


def open_raw(file: BinaryIO) -> Image.Image:
    """Open the preview that the camera made. Only a file without one is developed, which takes far longer."""
    with _needed_for("a camera's raw file"):
        import rawpy

    file.seek(0)
    try:
        with rawpy.imread(file) as raw:
            try:
                data = raw.extract_thumb().data
            except (rawpy.LibRawNoThumbnailError, rawpy.LibRawUnsupportedThumbnailError):
                check_size(raw.sizes.width, raw.sizes.height)
                return Image.fromarray(raw.postprocess(half_size=True, use_camera_wb=True))
            if isinstance(data, bytes):
                image: Image.Image = Image.open(io.BytesIO(data), formats=["JPEG"])
            else:
                image = Image.fromarray(data.squeeze())
            if ExifTags.Base.Orientation not in image.getexif():
                image.getexif()[ExifTags.Base.Orientation] = _ORIENTATIONS[raw.sizes.flip & 7]
            return image
    except rawpy.LibRawError as error:
        reason = error.args[0].decode() if error.args and isinstance(error.args[0], bytes) else error
        raise Undecodable(f"a raw file that LibRaw cannot read: {reason}") from None


def open_jxl(file: BinaryIO) -> Image.Image:
    with _needed_for("JPEG XL"):
        from pillow_jxl import JpegXLImagePlugin

    JpegXLImagePlugin.DECODE_THREADS = 0
    file.seek(0)
    if stream := _JXL_STREAM.search(file.read()):  # opening decodes it, so its size must be known before
        check_size(*_jxl_size(int.from_bytes(stream[1], "little")))
    image = Image.open(file, formats=["JXL"])
    if not image.jpeg:  # type: ignore[attr-defined]
        image.info.pop("exif", None)  # the decoder has turned it upright
    return image


def _jxl_size(header: int) -> tuple[int, int]:
    """Read the width and the height from the first bits of a JPEG XL stream."""

    def bits(count: int) -> int:
        nonlocal header
        header, value = divmod(header, 1 << count)
        return value

    def side() -> int:
        return 8 * (bits(5) + 1) if is_small else bits((9, 13, 18, 30)[bits(2)]) + 1

    is_small = bits(1)
    height = side()
    ratio = _JXL_RATIOS[bits(3)]
    width = int(height * ratio) if ratio else side()
    return width, height
