"""From a picture's colour profile to sRGB, once the picture is small.

LittleCMS takes as long over a small picture as decoding it does, so it is only asked for tables, which kernels apply.
Nearly every profile is a curve for each channel and then a matrix. Any other is sampled on a grid.
"""

import io
import re
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
from PIL import Image

from lsml_dask.arrays import Array

_WHITE = 1 << 14  # of linear light, in fixed point
_REACH = 4 * _WHITE  # of one share, either way. It is added to each, so that three fit in one unsigned word.
_FIELDS = np.array([0, 21, 42], np.uint64)
_D65 = 0.3127, 0.3290, 1.0
_PRIMARIES = {
    "adobe": (0.64, 0.33, 0.21, 0.71, 0.15, 0.06),
    "p3": (0.68, 0.32, 0.265, 0.69, 0.15, 0.06),
    "2020": (0.708, 0.292, 0.17, 0.797, 0.131, 0.046),
}
_CODED = re.compile(rb"colrnclx\0([\x09\x0c])\0[\x01\x02\x06\x0d-\x0f]")  # wide primaries, with an ordinary curve
_GRIDS = {"RGB": (52,) * 3, "CMYK": (18,) * 4}  # whose nodes are whole levels
_TOLERANCE = 2  # levels of 255


class Profiled(NamedTuple):
    """Pixels that are not yet sRGB. The decoding process sends them so, which spares it loading the compiler."""

    pixels: Array
    # For each channel and level, the linear sRGB that it adds; or a grid of sRGB levels, with an axis for each channel.
    table: Array


def in_srgb(picture: Array | Profiled) -> Array:
    if not isinstance(picture, Profiled):
        return picture
    from lsml_dask.sources.images import recolour

    pixels, table = np.ascontiguousarray(picture.pixels), picture.table
    if table.ndim == 2:
        return recolour.recolour(pixels, table, _levels())
    return recolour.interpolate(pixels, table.ravel(), *_places(table.shape))


def managed(pixels: Array, profile: bytes | None) -> Array | Profiled:
    """`pixels` are RGB or CMYK. A profile that is broken, or is for other channels, is passed over."""
    is_grey = profile and profile[16:20] == b"GRAY" and np.array_equal(pixels[..., 0], pixels[..., 2])
    mode = "CMYK" if pixels.shape[2] == 4 else "L" if is_grey else "RGB"
    if profile and (table := _table(profile, mode)) is not None:
        return Profiled(pixels, table)
    return np.asarray(_image(pixels, mode).convert("RGB")) if mode == "CMYK" else pixels


def implied_profile(image: Image.Image, head: bytes) -> bytes | None:
    """Cameras name Adobe RGB in EXIF, and HEIF and AVIF name their primaries by number in the file's `head`."""
    if b"R03\0" in (image.info.get("exif") or b""):
        return _standard("adobe") if image.getexif().get_ifd(0xA005).get(1) == "R03" else None
    coded = _CODED.search(head) if image.format in ("HEIF", "AVIF") else None
    return _standard("p3" if coded[1] == b"\x0c" else "2020") if coded else None


@cache
def _standard(name: str) -> bytes:
    from imagecodecs import cms_profile

    coded = np.linspace(0, 1, 256)
    light = coded ** (563 / 256) if name == "adobe" else _light(coded)
    curve = np.round(light * 65535).astype(np.uint16)
    return bytes(cms_profile("rgb", whitepoint=_D65, primaries=_PRIMARIES[name], transferfunction=curve))


def _light(coded: Array) -> Array:
    """sRGB's curve."""
    return np.where(coded <= 0.04045, coded / 12.92, ((coded + 0.055) / 1.055) ** 2.4)


@cache
def _levels() -> Array:
    """The sRGB level of each sum of three shares."""
    bounds = np.ceil(_light((np.arange(255) + 0.5) / 255) * _WHITE).astype(int) + 3 * _REACH
    return np.arange(256, dtype=np.uint8).repeat(np.diff([0, *bounds, 6 * _REACH + 1]))


def _image(pixels: Array, mode: str) -> Image.Image:
    return Image.frombytes(mode, pixels.shape[1::-1], (pixels[..., 0] if mode == "L" else pixels).tobytes())


@cache
def _places(shape: tuple[int, ...]) -> tuple[Array, Array]:
    """Where each level lies in a grid, as `recolour.interpolate` takes it."""
    position = np.arange(256) * (shape[0] - 1) / 255
    lower, strides = np.minimum(position.astype(np.int64), shape[0] - 2), shape[0] ** np.arange(len(shape))[::-1, None]
    ways, unused = np.round(256 * (position - lower)).astype(np.int64), [(0, 4 - len(shape)), (0, 0)]
    return np.pad(lower * strides, unused), np.pad(ways << 32 | strides, unused)


def _nodes(count: int, channels: int) -> Array:
    """A grid's colours, as a picture of one row."""
    return np.moveaxis(np.indices((count,) * channels, np.uint8), 0, -1).reshape(1, -1, channels) * (255 // (count - 1))


@lru_cache(maxsize=32)
def _table(profile: bytes, mode: str) -> Array | None:
    """None if there is nothing to do. Shares serve only where they agree with LittleCMS."""
    from PIL import ImageCms

    def converted(pixels: Array) -> Array:
        return np.asarray(transform.apply(_image(pixels, mode)), int)

    try:  # optimising would sample a grid of its own
        srgb, flags = ImageCms.createProfile("sRGB"), ImageCms.Flags.NOOPTIMIZE
        transform = ImageCms.buildTransform(io.BytesIO(profile), srgb, mode, "RGB", flags=flags)
    except (ImageCms.PyCMSError, OSError):
        return None
    if mode != "CMYK":
        greys = np.arange(256, dtype=np.uint8).repeat(3).reshape(1, -1, 3)
        expected = converted(probe := greys if mode == "L" else np.hstack([greys, _nodes(12, 3)]))
        if np.abs(expected - probe).max() <= 1:
            return None
        if mode == "L":
            return _packed(np.pad(_light(expected / 255), [(0, 2), (0, 0), (0, 0)]))
        if (light := _linear_shares(profile)) is not None:
            shares = _packed(light)
            sums = sum(shares[channel, probe[..., channel], None] for channel in range(3))
            if np.mean(np.abs(_levels()[sums >> _FIELDS & np.uint64(2**21 - 1)] - expected) > _TOLERANCE) < 0.01:
                return shares
    shape = _GRIDS[mode]
    return (converted(_nodes(shape[0], len(shape))).astype(np.uint64) << _FIELDS).sum(axis=2).reshape(shape)


def _packed(light: Array) -> Array:
    fixed = np.round(np.nan_to_num(light) * _WHITE).clip(-_REACH, _REACH) + _REACH
    return (fixed.astype(np.uint64) << _FIELDS).sum(axis=2)


def _linear_shares(profile: bytes) -> Array | None:
    """Pillow's LittleCMS gives only 8 bits, and nothing outside sRGB."""
    from imagecodecs import CmsError, cms_profile, cms_transform

    def in_xyz(source: bytes) -> Array:
        return cms_transform(ramps, source, cms_profile("xyz"), colorspace="rgb", outcolorspace="xyz", outdtype="f8")

    ramps = np.arange(256, dtype=np.uint8)[None, :, None] * np.eye(3, dtype=np.uint8)[:, None]
    try:
        xyz = in_xyz(profile)
    except (CmsError, ValueError):
        return None
    xyz[1:] -= xyz[0, 0]  # black is counted once
    return xyz @ np.linalg.inv(in_xyz(cms_profile("srgb"))[:, 255])
