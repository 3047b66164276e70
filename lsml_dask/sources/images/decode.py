"""Any image file to a small, upright, opaque sRGB array."""

import io
import math
import warnings
from contextlib import suppress
from typing import Any, BinaryIO

import numpy as np
import pillow_heif
from PIL import BmpImagePlugin, ExifTags, Image, PngImagePlugin

from lsml_dask.arrays import Array
from lsml_dask.sources.images import extra, jpeg
from lsml_dask.sources.images.colour import Profiled, implied_profile, in_srgb, managed
from lsml_dask.sources.images.flatten import flatten
from lsml_dask.sources.images.formats import FORMATS, MAX_PIXELS, Undecodable, check_size
from lsml_dask.sources.images.repairs import repaired
from lsml_dask.sources.members import Member

Content = str | bytes | Member  # a path, what a file holds, or a member of a shard on a disk

MAX_ASPECT = 16  # a longer strip is squeezed, so that its short side alone bounds the work

_HEAD_BYTES = 4096
_TIFF_STARTS = b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

pillow_heif.register_heif_opener()
Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS or math.inf, MAX_PIXELS)  # type: ignore[assignment]
PngImagePlugin.MAX_TEXT_CHUNK = max(PngImagePlugin.MAX_TEXT_CHUNK, 16 << 20)  # it bounds a profile too
BmpImagePlugin.BIT2MODE.setdefault(2, ("P", "P;2"))
warnings.filterwarnings("ignore", module=r"PIL\.")  # about metadata; what matters to the pixels is raised


class Smoothly(int):
    """A short side that is reached as a model's processor would, since a model notices a box filter's jagged edges."""


def decode(source: Content, short_side: int) -> Array:
    """The first frame of a file, as uint8 (height, width, 3) with a short side of at most `short_side`."""
    return in_srgb(read(source, short_side))


def shrink(image: Image.Image, short_side: int, *, draft: bool = False) -> Array:
    """As `decode`, of an image that is open."""
    return in_srgb(_shrunk(image, short_side, b"", draft=draft))


def read(source: Content, short_side: int) -> Array | Profiled:
    """All of `decode` that a hostile file could crash or hang."""
    source = source.read() if isinstance(source, Member) else source
    with open(source, "rb") if isinstance(source, str) else io.BytesIO(source) as file:
        try:
            return _read_or_repair(file, short_side)
        except Undecodable:
            raise
        except Image.UnidentifiedImageError:
            raise Undecodable("not an image in a known format" if file.seek(0, 2) else "empty file") from None
        except Image.DecompressionBombError:
            raise Undecodable(f"more than the limit of {MAX_PIXELS:,} pixels") from None
        except Exception as error:  # decoders raise nearly anything on damaged data
            if isinstance(error, MemoryError | ImportError) or getattr(error, "errno", None) not in (None, 22):
                raise OSError(str(error) or "out of memory") from None
            raise Undecodable(str(error).strip() or type(error).__name__) from None


def _read_or_repair(file: BinaryIO, short_side: int) -> Array | Profiled:
    try:
        return _read(file, short_side)
    except (OSError, ValueError, SyntaxError) as error:
        if getattr(error, "errno", None) or (data := repaired(file)) is None:
            raise
    return _read(io.BytesIO(data), short_side)


def _read(file: BinaryIO, short_side: int) -> Array | Profiled:
    head = file.read(_HEAD_BYTES)
    if head.startswith(jpeg.START) and (plain := jpeg.read_plain(file, short_side)):
        pixels, profile, orientation = plain.pixels, plain.profile or None, None
        if plain.has_metadata:
            header = Image.open(file, formats=FORMATS)
            profile, orientation = _profile(header, head), _orientation(header)
        if orientation is not None or _fitted(size := pixels.shape[1::-1], short_side) != size:
            pixels = _finished(Image.fromarray(pixels), orientation, short_side)
        return managed(pixels, profile)
    if extra.RAW_START.match(head):
        return _shrunk(extra.open_raw(file), short_side, b"")
    if head.startswith(_TIFF_STARTS):
        return _read_tiff(file, short_side)
    image = extra.open_jxl(file) if extra.JXL_START.match(head) else Image.open(file, formats=FORMATS)
    return _shrunk(image, short_side, head)


def _read_tiff(file: BinaryIO, short_side: int) -> Array | Profiled:
    with suppress(OSError, ValueError):
        image: Any = Image.open(file, formats=["TIFF"])
        if _suits_pillow(image.tag_v2):
            picture = _shrunk(image, short_side, b"")
            is_deep_colour = image.mode.startswith("RGB") and image.tag_v2[ExifTags.Base.BitsPerSample][0] > 8
            # Pillow keeps the top 8 bits of colour, so a 12-bit camera's picture would be nearly black.
            if not is_deep_colour or (picture.pixels if isinstance(picture, Profiled) else picture).max() >= 16:
                return picture
    image = None
    from lsml_dask.sources.images import tiff

    return _shrunk(tiff.read(file, short_side) or extra.open_raw(file), short_side, b"")


def _suits_pillow(tags: Any) -> bool:
    base = ExifTags.Base
    bits, samples = tags.get(base.BitsPerSample, [1]), tags.get(base.SamplesPerPixel, 1)
    may_be_raw = base.SubIFDs in tags or base.DNGVersion in tags
    is_planar = samples > 1 and tags.get(base.PlanarConfiguration) == 2
    is_unsigned = tags.get(base.SampleFormat, [1])[0] == 1
    is_plain = tags.get(base.PhotometricInterpretation) in (1, 2, 5) and base.ExtraSamples not in tags
    has_usual_depth = bits[0] <= 8 or (bits[0] == 16 and is_plain)
    return is_unsigned and has_usual_depth and not is_planar and not may_be_raw


def _shrunk(image: Image.Image, short_side: int, head: bytes, *, draft: bool = True) -> Array | Profiled:
    check_size(*image.size)
    if draft:  # a JPEG decoder then scales by up to 8 at almost no cost
        image.draft(None, (short_side, short_side))
    image.load()
    profile = _profile(image, head)
    flat = flatten(image, short_side, keep_inks=image.mode == "CMYK" and bool(profile))
    return managed(_finished(flat, _orientation(image), short_side), profile)


def _profile(image: Image.Image, head: bytes) -> bytes | None:
    with suppress(Exception):  # broken metadata is no reason to lose good pixels
        return bytes(image.info.get("icc_profile") or implied_profile(image, head) or b"")
    return None


def _orientation(image: Image.Image) -> Image.Transpose | None:
    with suppress(Exception):
        return _UPRIGHT.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    return None


def _finished(image: Image.Image, orientation: Image.Transpose | None, short_side: int) -> Array:
    if orientation is not None:
        image = image.transpose(orientation)
    size = _fitted(image.size, short_side)
    resampling = Image.Resampling.BICUBIC if isinstance(short_side, Smoothly) else Image.Resampling.BOX
    return np.asarray(image if size == image.size else image.resize(size, resampling))


def _fitted(size: tuple[int, int], short_side: int) -> tuple[int, int]:
    if min(size) <= short_side and max(size) <= MAX_ASPECT * short_side:
        return size
    scale = min(1, short_side / min(size))
    is_smooth = isinstance(short_side, Smoothly) and scale < 1
    sides = (side * short_side // min(size) if is_smooth else round(side * scale) for side in size)
    width, height = (min(max(1, side), MAX_ASPECT * short_side) for side in sides)
    return width, height
