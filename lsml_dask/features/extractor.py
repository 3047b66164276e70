"""What every feature extractor offers."""

from collections.abc import Iterable
from typing import ClassVar

import numpy as np
from PIL import Image

from lsml_dask.arrays import Array
from lsml_dask.errors import InputError
from lsml_dask.sources.images.decode import shrink


class Extractor:
    """Turns pictures into descriptors. A subclass is a dataclass, whose fields are its `--set` parameters."""

    short_side = 128  # pictures are decoded to at most this
    most_rows = 1024  # in one ingest task
    version: ClassVar[int] = 1  # grows when the same parameters give other numbers
    incidental: ClassVar[tuple[str, ...]] = ()  # fields that change no output

    def describe(self, images: Iterable[Array]) -> Array:
        """Return one row for each image, which is (height, width) or (height, width, 3)."""
        raise NotImplementedError

    def width(self) -> int:
        """Return the length of a row. A model may have to be loaded to tell it."""
        raise NotImplementedError

    def resolved(self, stack_shape: tuple[int, ...] | None, earlier: "Extractor | None" = None) -> "Extractor":
        """Fill in the parameters that depend on the source, on a model's files, or on the store's last extractor."""
        return self

    @property
    def grid(self) -> tuple[int, ...] | None:
        """The shape of a descriptor, if its entries are pixels."""
        return None

    def advice(self, descriptors: Array) -> str | None:
        """Return a warning if a sample of descriptors shows that these features suit the pictures badly."""
        return None

    def rgb(self, image: Array) -> Array:
        """Return an image in colour and no larger than `short_side`, as if its file had been decoded for this."""
        if image.dtype != np.uint8:
            raise InputError(f"These features need uint8 images, not {image.dtype}. Convert them, or use pixels.")
        if image.ndim == 3 and min(image.shape[:2]) <= self.short_side:
            return np.ascontiguousarray(image)
        return shrink(Image.fromarray(image), self.short_side)
