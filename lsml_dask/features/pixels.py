"""The pixels themselves, and the small picture that a segment keeps of each image."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
from PIL import Image
from pydantic import Field

from lsml_dask.arrays import Array
from lsml_dask.compute.kernels import INT, kernel, reads
from lsml_dask.errors import check_limit
from lsml_dask.features.extractor import Extractor
from lsml_dask.features.pca import MAX_WIDTH

PREVIEW_SIDE = 32
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)


@dataclass(frozen=True)
class Pixels(Extractor):
    size: Annotated[str, Field(pattern=r"^[1-9]\d*x[1-9]\d*$")] | None = None  # height by width
    colour: bool = False
    normalize: bool = False  # square root, then zero mean and unit norm: undoes much of a change in lighting

    def resolved(self, stack_shape: tuple[int, ...] | None, earlier: Extractor | None = None) -> "Pixels":
        """Without a size, take a stack's images as they are if they are small enough, and others at 32×32."""
        is_small = stack_shape and math.prod(stack_shape[:2]) * (3 if self.colour else 1) <= MAX_WIDTH
        usual = f"{stack_shape[0]}x{stack_shape[1]}" if stack_shape and is_small else "32x32"
        pixels = replace(self, size=self.size or usual)
        check_limit(pixels.width(), MAX_WIDTH, "pixel values", "Lower pixels.size, or use other features.")
        return pixels

    @property
    def grid(self) -> tuple[int, ...]:
        height, width = map(int, (self.size or "32x32").split("x"))
        return (height, width, 3) if self.colour else (height, width)

    def width(self) -> int:
        return math.prod(self.grid)

    def describe(self, images: Iterable[Array]) -> Array:
        rows = np.array([self._resized(image).ravel() for image in images], np.float32) / 256
        if self.normalize:
            rows = np.sqrt(rows.clip(0))
            rows -= rows.mean(axis=1, keepdims=True)
            rows /= np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-4)
        return rows

    def _resized(self, image: Array) -> Array:
        height, width = self.grid[:2]
        if image.ndim == 3 and not self.colour:
            image = image @ _LUMA
        if image.shape[:2] != (height, width):
            planes = np.moveaxis(np.atleast_3d(image).astype(np.float32), 2, 0)
            resized = (Image.fromarray(plane).resize((width, height), Image.Resampling.BILINEAR) for plane in planes)
            image = np.dstack([np.asarray(plane) for plane in resized])
        return np.broadcast_to(np.atleast_3d(image), self.grid) if self.colour else image


def previews(image: Array) -> tuple[Array, Array]:
    """Return two small copies of an image, as uint8 (32, 32, channels): the one to keep, and the one to hash.

    Stores know their pictures by the hash of the second, so that one can never change.
    """
    if image.dtype != np.uint8:
        image = ((image - image.min()) * (255 / (float(np.ptp(image.astype(float))) or 1))).astype(np.uint8)
    pixels = np.ascontiguousarray(np.atleast_3d(image))
    rounded = _rounded_boxes(pixels, PREVIEW_SIDE)
    has_whole_boxes = not (pixels.shape[0] % PREVIEW_SIDE or pixels.shape[1] % PREVIEW_SIDE)
    return rounded if has_whole_boxes else _exact_boxes(pixels, PREVIEW_SIDE), rounded


@kernel((reads("uint8", 3), INT))
def _exact_boxes(image: Array, side: int) -> Array:
    """Scale an image to a square, each of whose pixels is the mean of the box that it covers.

    A pixel on a box's edge counts in part. Rounded edges would shift the detail of a thumbnail against its original's.
    """
    height, width, channels = image.shape
    flat = image.reshape(height, width * channels)
    out = np.empty((side, side, channels), np.uint8)
    sums = np.empty(width * channels, np.float32)
    for y in range(side):
        sums[:] = 0
        for row in range(y * height // side, -(-(y + 1) * height // side)):
            overlap = min((row + 1) * side, (y + 1) * height) - max(row * side, y * height)
            share = np.float32(overlap) / np.float32(height)
            line = flat[row]
            for at in range(len(line)):
                sums[at] += share * line[at]
        for x in range(side):
            columns = range(x * width // side, -(-(x + 1) * width // side))
            for c in range(channels):
                total = np.float32(0)
                for column in columns:
                    overlap = min((column + 1) * side, (x + 1) * width) - max(column * side, x * width)
                    total += np.float32(overlap) * sums[np.uint64(column * channels + c)]
                out[y, x, c] = total / width + 0.5
    return out


@kernel((reads("uint8", 3), INT))
def _rounded_boxes(image: Array, side: int) -> Array:
    """Scale an image to a square, each of whose pixels is the mean of a box of whole pixels."""
    height, width, channels = image.shape
    flat = image.reshape(height, width * channels)
    out = np.empty((side, side, channels), np.uint8)
    sums = np.empty(width * channels, np.uint32)
    lefts = np.arange(side + 1) * width // side
    for y in range(side):
        top = y * height // side
        bottom = max(top + 1, (y + 1) * height // side)
        sums[:] = 0
        for row in flat[top:bottom]:
            for at in range(len(row)):
                sums[at] += row[at]
        for x in range(side):
            right = max(lefts[x] + 1, lefts[x + 1])
            share = np.float32(1) / np.float32((bottom - top) * (right - lefts[x]))
            for c in range(channels):
                total = 0
                for column in range(lefts[x], right):
                    total += sums[np.uint64(column * channels + c)]
                out[y, x, c] = total * share + 0.5
    return out
