"""Make opaque 8-bit pixels of any image. It goes a strip at a time, so that no large image is held twice."""

import math
from collections.abc import Callable, Iterable

import numpy as np
from PIL import Image

from lsml_dask.arrays import Array, spans

Levels = tuple[float, float]  # black and white

_STRIP_PIXELS = 4_000_000
_DEEP_MODES = ("I", "F", "I;16", "I;16B", "I;16L", "I;16N")
_OVERSHOOT = 2  # sharpening and wide gamuts push floats somewhat past 1


def flatten(image: Image.Image, short_side: int, *, keep_inks: bool = False) -> Image.Image:
    """Lay an image on white as RGB, and reduce it if it is large. With `keep_inks`, CMYK is left for its profile."""

    def cropped(rows: slice) -> Image.Image:
        return image if rows == slice(0, image.height) else image.crop((0, rows.start, image.width, rows.stop))

    is_deep = image.mode in _DEEP_MODES
    levels = levels_of(np.asarray(cropped(rows)) for rows in strips(image.size)) if is_deep else None
    return reduced(image.size, short_side, lambda rows: cropped(rows) if keep_inks else _to_rgb(cropped(rows), levels))


def strips(size: tuple[int, int], factor: int = 1) -> list[slice]:
    """Divide the rows of an image into strips whose heights are multiples of `factor`."""
    return spans(size[1], factor * max(1, _STRIP_PIXELS // (size[0] * factor)))


def reduced(size: tuple[int, int], short_side: int, strip: Callable[[slice], Image.Image]) -> Image.Image:
    """Join the strips of an image. Those of a large image are first reduced, to no less than twice `short_side`."""
    factor = max(1, min(size) // (2 * short_side)) if math.prod(size) > _STRIP_PIXELS else 1
    if len(all_rows := strips(size, factor)) == 1:
        return strip(all_rows[0])
    out = None
    for rows in all_rows:
        small = strip(rows).reduce(factor)
        out = out or Image.new(small.mode, (small.width, math.ceil(size[1] / factor)))
        out.paste(small, (0, rows.start // factor))
    assert out is not None
    return out


def levels_of(blocks: Iterable[Array]) -> Levels:
    """Find the smallest usual range that holds the values."""
    low = high = 0.0
    for block in blocks:
        values = block[np.isfinite(block)] if block.dtype.kind == "f" else block
        low = min(low, float(values.min(initial=0)))
        high = max(high, float(values.max(initial=0)))
    if block.dtype.kind == "f" and high <= _OVERSHOOT:
        return low, 1.0
    white = next((top for top in (255, 4095, 65535) if high <= top), high)
    return low, float(white if block.dtype.kind == "f" else min(white, np.iinfo(block.dtype).max))


def scaled(values: Array, levels: Levels) -> Array:
    """Map values from their levels to float32 between 0 and 255."""
    return (np.nan_to_num(values.astype(np.float32)).clip(*levels) - levels[0]) * (255 / (levels[1] - levels[0]))


def _to_rgb(image: Image.Image, levels: Levels | None) -> Image.Image:
    if levels:
        values = np.asarray(image)
        grey = scaled(values, levels)
        if "transparency" in image.info:
            grey[values == image.info["transparency"]] = 255
        return Image.fromarray(grey.round().astype(np.uint8)).convert("RGB")
    if image.has_transparency_data:
        return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA")).convert("RGB")
    return image if image.mode == "RGB" else image.convert("RGB")
