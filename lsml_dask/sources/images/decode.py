"""Decode any image file to a small, upright, opaque sRGB array."""

import errno
import io
import re
from contextlib import suppress
from typing import Any, BinaryIO

import numpy as np
from PIL import ExifTags, Image

from lsml_dask.arrays import Array
from lsml_dask.sources.images import extra, jpeg
from lsml_dask.sources.images.colour import implied_profile, in_srgb
from lsml_dask.sources.images.flatten import flatten
from lsml_dask.sources.images.formats import FORMATS, MAX_PIXELS, Undecodable, check_size
from lsml_dask.sources.images.repairs import repaired

MAX_ASPECT = 16  # a longer strip is squeezed, so that its short side alone bounds the work

_ROUGH_SIDE = 768  # the most that a caller who asks `Roughly` is given
_HEAD_BYTES = 4096
_TIFF_STARTS = b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"
_HEIF_START = re.compile(rb"....ftyp(he[iv][cxms]|m[is]f1)", re.S)
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


class OpenFile(io.FileIO):
    """A file that stays open while anything refers to it. It can go to another process without being copied."""

    def __del__(self) -> None:
        self.close()


Content = bytes | str | OpenFile  # what a file holds, its path, or the file itself


class Smoothly(int):
    """A short side that is reached as a model's processor would, since a model notices a box filter's jagged edges."""


class Roughly(int):
    """A short side that the decoder does not go below, for a caller that scales the picture itself."""


def decode(source: Content, short_side: int) -> Array:
    """Decode a file's first frame to uint8 (height, width, 3), with a short side of at most `short_side`.

    This runs in the calling process, under its settings of Pillow. Users' files go through `isolated.decode_all`.
    """
    with _opened(source) as file:
        try:
            return _read_or_repair(file, short_side)
        except Undecodable:
            raise
        except Image.UnidentifiedImageError:
            is_empty = file.seek(0, io.SEEK_END) == 0
            raise Undecodable("empty file" if is_empty else "not an image in a known format") from None
        except Image.DecompressionBombError:
            raise Undecodable(f"more than the limit of {MAX_PIXELS:,} pixels") from None
        except Exception as error:  # decoders raise nearly anything on damaged data
            failed_to_read = getattr(error, "errno", None) not in (None, errno.EINVAL)  # which is a seek to nowhere
            if failed_to_read or isinstance(error, MemoryError | ImportError):
                raise OSError(str(error) or "out of memory") from None
            raise Undecodable(str(error).strip() or type(error).__name__) from None


def shrink(image: Image.Image, short_side: int, *, draft: bool = False) -> Array:
    """Do to an open image what `decode` does to a file. With `draft`, the image itself may be scaled down."""
    return _shrunk(image, short_side, draft=draft)


def _opened(source: Content) -> BinaryIO:
    if isinstance(source, OpenFile):
        source.seek(0)
        return io.BufferedReader(source)
    return open(source, "rb") if isinstance(source, str) else io.BytesIO(source)


def _read_or_repair(file: BinaryIO, short_side: int) -> Array:
    try:
        return _read(file, short_side)
    except (OSError, ValueError, SyntaxError) as error:
        if getattr(error, "errno", None) or (data := repaired(file)) is None:
            raise
    return _read(io.BytesIO(data), short_side)


def _read(file: BinaryIO, short_side: int) -> Array:
    """Choose the decoder by the file's first bytes."""
    head = file.read(_HEAD_BYTES)
    if head.startswith(jpeg.START) and (plain := jpeg.read_plain(file, short_side)):
        return _finish_jpeg(plain, file, short_side)
    if extra.RAW_START.match(head):
        return _shrunk(extra.open_raw(file), short_side)
    if head.startswith(_TIFF_STARTS):
        return _read_tiff(file, short_side)
    if extra.JXL_START.match(head):
        return _shrunk(extra.open_jxl(file), short_side)
    return _shrunk(_open(file, head), short_side, head)


def _open(file: BinaryIO, head: bytes) -> Image.Image:
    """Open a file with Pillow. The HEIF plugin is called by name, since registering it is global."""
    try:
        return Image.open(file, formats=FORMATS)
    except Image.UnidentifiedImageError:
        if not _HEIF_START.match(head):
            raise
    from pillow_heif import HeifImageFile

    file.seek(0)
    return HeifImageFile(file)


def _finish_jpeg(plain: jpeg.Plain, file: BinaryIO, short_side: int) -> Array:
    profile = plain.profile or None
    orientation = None
    if plain.has_metadata:
        header = Image.open(file, formats=["JPEG"])
        profile = _profile(header, b"")
        orientation = _orientation(header)
    height, width, _ = plain.pixels.shape
    if not profile and orientation is None and _fitted((width, height), short_side) == (width, height):
        return plain.pixels
    return _finished(Image.fromarray(plain.pixels), short_side, orientation, profile)


def _read_tiff(file: BinaryIO, short_side: int) -> Array:
    """Read a TIFF with Pillow if its layout allows, or else with tifffile, or as a camera's raw file."""
    with suppress(OSError, ValueError):
        image: Any = Image.open(file, formats=["TIFF"])
        if _suits_pillow(image.tag_v2):
            check_size(*image.size)
            is_deep_colour = image.mode.startswith("RGB") and image.tag_v2[ExifTags.Base.BitsPerSample][0] > 8
            # Pillow keeps the top 8 bits of colour, so a 12-bit camera's picture would be nearly black.
            if not is_deep_colour or np.asarray(flatten(image, short_side)).max() >= 16:
                return _shrunk(image, short_side)
    image = None  # so that two decodings are never held at once
    from lsml_dask.sources.images import tiff

    return _shrunk(tiff.read(file, short_side) or extra.open_raw(file), short_side)


def _suits_pillow(tags: Any) -> bool:
    """Tell from a TIFF's tags whether Pillow reads it rightly."""
    base = ExifTags.Base
    bits = tags.get(base.BitsPerSample, [1])[0]
    may_be_raw = base.SubIFDs in tags or base.DNGVersion in tags
    is_planar = tags.get(base.SamplesPerPixel, 1) > 1 and tags.get(base.PlanarConfiguration) == 2
    is_unsigned = tags.get(base.SampleFormat, [1])[0] == 1
    is_plain = tags.get(base.PhotometricInterpretation) in (1, 2, 5) and base.ExtraSamples not in tags
    has_usual_depth = bits <= 8 or (bits == 16 and is_plain)
    return is_unsigned and has_usual_depth and not is_planar and not may_be_raw


def _shrunk(image: Image.Image, short_side: int, head: bytes = b"", *, draft: bool = True) -> Array:
    check_size(*image.size)
    if draft:  # a JPEG decoder then scales by up to 8 at almost no cost
        image.draft(None, (short_side, short_side))
    image.load()
    profile = _profile(image, head)
    flat = flatten(image, short_side, keep_inks=image.mode == "CMYK" and bool(profile))
    return _finished(flat, short_side, _orientation(image), profile)


def _profile(image: Image.Image, head: bytes) -> bytes | None:
    with suppress(Exception):  # broken metadata is no reason to lose good pixels
        return bytes(image.info.get("icc_profile") or implied_profile(image, head) or b"")
    return None


def _orientation(image: Image.Image) -> Image.Transpose | None:
    with suppress(Exception):
        return _UPRIGHT.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    return None


def _finished(image: Image.Image, short_side: int, orientation: Image.Transpose | None, profile: bytes | None) -> Array:
    """Turn an RGB or CMYK image upright, scale it down, and convert it to sRGB."""
    if orientation is not None:
        image = image.transpose(orientation)
    if (size := _fitted(image.size, short_side)) != image.size:
        image = image.resize(
            size, Image.Resampling.BICUBIC if isinstance(short_side, Smoothly) else Image.Resampling.BOX
        )
    return np.asarray(in_srgb(image, profile))


def _fitted(size: tuple[int, int], short_side: int) -> tuple[int, int]:
    """Return the size that a picture is scaled down to."""
    if isinstance(short_side, Roughly):
        short_side = max(int(short_side), _ROUGH_SIDE)
    if min(size) <= short_side:
        sides = list(size)
    elif isinstance(short_side, Smoothly):  # a model's processor rounds down
        sides = [side * short_side // min(size) for side in size]
    else:
        sides = [round(side * (short_side / min(size))) for side in size]
    width, height = (min(side, MAX_ASPECT * short_side) for side in sides)
    return width, height
