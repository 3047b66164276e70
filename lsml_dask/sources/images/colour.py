"""Convert a picture from its colour profile to sRGB. This is done after scaling down, where it costs least."""

import io
import re
from functools import cache, lru_cache

import numpy as np
from PIL import ExifTags, Image, ImageCms

_D65 = 0.3127, 0.3290, 1.0
_PRIMARIES = {
    "adobe": (0.64, 0.33, 0.21, 0.71, 0.15, 0.06),
    "p3": (0.68, 0.32, 0.265, 0.69, 0.15, 0.06),
    "2020": (0.708, 0.292, 0.17, 0.797, 0.131, 0.046),
}
_CODED = re.compile(rb"colrnclx\0([\x09\x0c])\0[\x01\x02\x06\x0d-\x0f]")  # wide primaries, with an ordinary curve


def in_srgb(image: Image.Image, profile: bytes | None) -> Image.Image:
    """Convert an RGB or CMYK image to sRGB. A profile that is broken, or is for other channels, is passed over."""
    if profile:
        source = image
        if profile[16:20] == b"GRAY" and image.mode == "RGB" and _is_grey(image):
            source = image.getchannel("R")
        if transform := _transform(profile, source.mode):
            return transform.apply(source)
    return image if image.mode == "RGB" else image.convert("RGB")


def _is_grey(image: Image.Image) -> bool:
    return image.getchannel("R").tobytes() == image.getchannel("B").tobytes()


@lru_cache(maxsize=32)
def _transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """Build the transform to sRGB, or return None if the profile is unusable or is sRGB already."""
    try:
        transform = ImageCms.buildTransform(io.BytesIO(profile), ImageCms.createProfile("sRGB"), mode, "RGB")
    except (ImageCms.PyCMSError, OSError):
        return None
    return None if mode != "CMYK" and _changes_nothing(transform, mode) else transform


def _changes_nothing(transform: ImageCms.ImageCmsTransform, mode: str) -> bool:
    """Tell whether every grey, and a grid of colours, stays within one level."""
    greys = np.arange(256).repeat(3).reshape(-1, 3)
    grid = 23 * np.indices((12, 12, 12)).reshape(3, -1).T
    probe = Image.fromarray(np.vstack([greys, grid]).astype(np.uint8)[None]).convert(mode)
    change = np.asarray(transform.apply(probe), int) - np.asarray(probe.convert("RGB"))
    return bool(np.abs(change).max() <= 1)


def implied_profile(image: Image.Image, head: bytes) -> bytes | None:
    """Return the profile of a colour space that a file names without embedding it.

    Cameras name Adobe RGB in EXIF. HEIF and AVIF name their primaries by number, in the file's `head`.
    """
    if b"R03\0" in (image.info.get("exif") or b""):
        is_adobe = image.getexif().get_ifd(ExifTags.IFD.Interop).get(ExifTags.Interop.InteropIndex) == "R03"
        return standard_profile("adobe") if is_adobe else None
    if image.format in ("HEIF", "AVIF") and (coded := _CODED.search(head)):
        return standard_profile("p3" if coded[1] == b"\x0c" else "2020")
    return None


@cache
def standard_profile(name: str) -> bytes:
    """Make the ICC profile of Adobe RGB, Display P3 or BT.2020. The last two have sRGB's curve."""
    from imagecodecs import cms_profile

    coded = np.linspace(0, 1, 256)
    if name == "adobe":
        light = coded ** (563 / 256)
    else:
        light = np.where(coded <= 0.04045, coded / 12.92, ((coded + 0.055) / 1.055) ** 2.4)
    curve = np.round(light * 65535).astype(np.uint16)
    return bytes(cms_profile("rgb", whitepoint=_D65, primaries=_PRIMARIES[name], transferfunction=curve))
