"""Read the TIFF layouts that Pillow lacks or misreads: separate planes, floats, odd depths, and extra samples."""

from typing import Any, BinaryIO

import numpy as np
import tifffile
from PIL import ExifTags, Image
from tifffile import EXTRASAMPLE, PHOTOMETRIC

from lsml_dask.arrays import Array
from lsml_dask.sources.images import flatten
from lsml_dask.sources.images.formats import Undecodable, check_size

_HELD_BYTES = 256 << 20  # more samples than this wait in a file
_MODES = {
    PHOTOMETRIC.MINISWHITE: "L",
    PHOTOMETRIC.MINISBLACK: "L",
    PHOTOMETRIC.PALETTE: "P",
    PHOTOMETRIC.RGB: "RGB",
    PHOTOMETRIC.SEPARATED: "CMYK",
    PHOTOMETRIC.YCBCR: "YCbCr",
    PHOTOMETRIC.CIELAB: "LAB",
}
_SENSOR_DATA = PHOTOMETRIC.CFA, PHOTOMETRIC.LINEAR_RAW


def read(file: BinaryIO, short_side: int) -> Image.Image | None:
    """Read the first page as RGB or CMYK, with its profile and orientation. Return None for a camera's raw file."""
    file.seek(0)
    with tifffile.TiffFile(file) as tiff:
        if not len(tiff.pages):
            raise Undecodable("a TIFF with no picture: it may be cut short")
        page: Any = tiff.pages[0]
        has_sensor_data = any(part.photometric in _SENSOR_DATA for part in [page, *(page.pages or [])])
        if page.is_dng or has_sensor_data or not page.imagewidth:
            return None
        check_size(page.imagewidth, page.imagelength)
        image = _picture(page, short_side)
        image.info["icc_profile"] = page.tags.valueof("InterColorProfile")
        image.getexif()[ExifTags.Base.Orientation] = int(page.tags.valueof("Orientation", 1))
        return image


def _picture(page: Any, short_side: int) -> Image.Image:
    if page.photometric not in _MODES or page.dtype is None or page.dtype.kind not in "buif":
        raise Undecodable(f"a TIFF of {page.dtype} samples with photometric interpretation {int(page.photometric)}")
    planes = page.asarray(squeeze=False, maxworkers=1, out="memmap" if page.nbytes > _HELD_BYTES else None)[:, 0]
    samples = planes[0] if len(planes) == 1 else np.moveaxis(planes[..., 0], 0, -1)
    size = page.imagewidth, page.imagelength
    kinds = list(page.extrasamples)
    alphas = [at for at, kind in enumerate(kinds, samples.shape[2] - len(kinds)) if kind != EXTRASAMPLE.UNSPECIFIED]
    mode = _mode(page, samples.shape[2] - len(alphas))
    colours = samples[..., : Image.getmodebands(mode)]
    levels = _stated_levels(page, mode) or flatten.levels_of(colours[rows] for rows in flatten.strips(size))
    opaque = flatten.levels_of(samples[rows, :, alphas[0]] for rows in flatten.strips(size)) if alphas else levels

    def strip(rows: slice) -> Image.Image:
        values = _shown(page, mode, colours[rows], levels)
        if alphas and mode in ("L", "P", "RGB", "CMYK"):
            opacity = flatten.scaled(samples[rows, :, alphas[0], None], opaque) / 255
            is_applied = EXTRASAMPLE.ASSOCALPHA in kinds
            values = (values if is_applied else values * opacity) + (0 if mode == "CMYK" else 255) * (1 - opacity)
        data = values.round().clip(0, 255).astype(np.uint8).tobytes()
        image = Image.frombytes("RGB" if mode == "P" else mode, (size[0], len(values)), data)
        return image if mode == "CMYK" else image.convert("RGB")

    return flatten.reduced(size, short_side, strip)


def _mode(page: Any, bands: int) -> str:
    mode = _MODES[page.photometric]
    if mode == "YCbCr" and page.compression in (tifffile.COMPRESSION.JPEG, tifffile.COMPRESSION.OJPEG):
        return "RGB"  # the codec has converted it
    if page.photometric == PHOTOMETRIC.MINISBLACK and bands in (3, 4):
        return "RGB"  # as GDAL writes deep colour
    return "L" if mode == "LAB" and bands < 3 else mode


def _stated_levels(page: Any, mode: str) -> flatten.Levels | None:
    """Return the range that the depth implies, or None for deep samples of light, which often use only low bits."""
    is_stated = page.bitspersample not in (16, 32, 64) or mode not in ("L", "RGB")
    return (0, 2**page.bitspersample - 1) if is_stated and page.dtype.kind in "bu" else None


def _shown(page: Any, mode: str, colours: Array, levels: flatten.Levels) -> Array:
    """Turn colour samples into values from 0 to 255."""
    if mode == "P":
        return flatten.scaled(page.colormap.T, flatten.levels_of([page.colormap]))[colours[..., 0].astype(np.intp)]
    if mode == "LAB":  # two of its samples are signed, so the top byte keeps their meaning
        return (colours >> (page.bitspersample - 8)).astype(np.uint8).astype(np.float32)
    values = flatten.scaled(colours, levels)
    return 255 - values if page.photometric == PHOTOMETRIC.MINISWHITE else values
