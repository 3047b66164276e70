"""Any image file to a small, upright, opaque RGB array."""

import io
import math
import warnings
from contextlib import suppress

import numpy as np
import pillow_heif
from PIL import ExifTags, Image

from lsml_dask.arrays import Array
from lsml_dask.sources.images import jpeg

MAX_PIXELS = 256_000_000
MAX_ASPECT = 16  # a longer strip is squeezed, so that its short side alone bounds the work
FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "AVIF", "HEIF", "JPEG2000", "PPM")  # none runs another program

_STRIP_PIXELS = 4_000_000
_DEEP_MODES = ("I", "F", "I;16", "I;16B", "I;16L", "I;16N")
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
warnings.filterwarnings("ignore", module=r"PIL\.")  # about metadata; what matters to the pixels is raised


class Undecodable(Exception):
    """The content is at fault, so trying again will not help. A file that cannot be read raises OSError instead."""


def decode(source: str | bytes, short_side: int) -> Array:
    """The first frame of a file, as uint8 (height, width, 3) with a short side of at most `short_side`."""
    with open(source, "rb") if isinstance(source, str) else io.BytesIO(source) as file:
        try:
            if plain := jpeg.read_plain(file, short_side):
                pixels, has_metadata = plain
                orientation = _orientation(Image.open(file, formats=FORMATS)) if has_metadata else None
                if orientation is None and _fitted(size := pixels.shape[1::-1], short_side) == size:
                    return pixels
                return _finished(Image.fromarray(pixels), orientation, short_side)
            return shrink(Image.open(file, formats=FORMATS), short_side, draft=True)
        except Image.UnidentifiedImageError:
            raise Undecodable("not an image in a known format" if file.seek(0, 2) else "empty file") from None
        except Image.DecompressionBombError:
            raise Undecodable(f"more than the limit of {MAX_PIXELS:,} pixels") from None
        except Exception as error:  # decoders raise nearly anything on damaged data
            if isinstance(error, MemoryError) or getattr(error, "errno", None) not in (None, 22):
                raise OSError(str(error) or "out of memory") from None
            raise Undecodable(str(error).strip() or type(error).__name__) from None


def shrink(image: Image.Image, short_side: int, *, draft: bool = False) -> Array:
    width, height = image.size
    if width * height > MAX_PIXELS:
        raise Undecodable(f"{width}×{height} is more than the limit of {MAX_PIXELS:,} pixels")
    if draft:  # a JPEG decoder then scales by up to 8 at almost no cost
        image.draft(None, (short_side, short_side))
    image.load()
    return _finished(_flatten(image, short_side), _orientation(image), short_side)


def _orientation(image: Image.Image) -> Image.Transpose | None:
    with suppress(Exception):  # broken EXIF is no reason to lose good pixels
        return _UPRIGHT.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    return None


def _finished(image: Image.Image, orientation: Image.Transpose | None, short_side: int) -> Array:
    if orientation is not None:
        image = image.transpose(orientation)
    size = _fitted(image.size, short_side)
    return np.asarray(image if size == image.size else image.resize(size, Image.Resampling.BOX))


def _fitted(size: tuple[int, int], short_side: int) -> tuple[int, int]:
    scale = min(1, short_side / min(size))
    width, height = (min(max(1, round(side * scale)), MAX_ASPECT * short_side) for side in size)
    return width, height


def _flatten(image: Image.Image, short_side: int) -> Image.Image:
    """To RGB. A large image is converted and reduced a strip at a time, so that it is never held twice."""
    width, height = image.size
    factor = max(1, min(image.size) // (2 * short_side)) if width * height > _STRIP_PIXELS else 1
    rows = factor * max(1, _STRIP_PIXELS // (width * factor))
    boxes = [(0, top, width, min(top + rows, height)) for top in range(0, height, rows)]
    levels = _levels(image, boxes) if image.mode in _DEEP_MODES else (0.0, 255.0)
    if len(boxes) == 1:
        return _to_rgb(image, levels)
    out = Image.new("RGB", (math.ceil(width / factor), math.ceil(height / factor)))
    for box in boxes:
        out.paste(_to_rgb(image.crop(box), levels).reduce(factor), (0, box[1] // factor))
    return out


def _levels(image: Image.Image, boxes: list[tuple[int, int, int, int]]) -> tuple[float, float]:
    """Black and white of a deep grey image: the smallest usual range that holds its values."""
    low = high = 0.0
    for box in boxes:
        values = np.asarray(image.crop(box))
        values = values[np.isfinite(values)]
        low, high = min(low, float(values.min(initial=0))), max(high, float(values.max(initial=0)))
    usual = (1, 255, 4095, 65535) if image.mode == "F" else (255, 4095, 65535)
    return low, next((float(top) for top in usual if high <= top), high)


def _to_rgb(image: Image.Image, levels: tuple[float, float]) -> Image.Image:
    if image.mode in _DEEP_MODES:
        values = np.asarray(image)
        grey = (np.nan_to_num(values.astype(np.float32)).clip(*levels) - levels[0]) * (255 / (levels[1] - levels[0]))
        if "transparency" in image.info:
            grey[values == image.info["transparency"]] = 255
        return Image.fromarray(grey.round().astype(np.uint8)).convert("RGB")
    if image.has_transparency_data:
        return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA")).convert("RGB")
    return image if image.mode == "RGB" else image.convert("RGB")
