"""What every feature extractor offers."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from PIL import Image

from lsml_dask.arrays import Array
from lsml_dask.errors import InputError
from lsml_dask.sources.images.decode import shrink


class Extractor:
    """A subclass is a dataclass whose fields are its `--set` parameters and, for a model, `model` and `identity`."""

    short_side = 128  # images are decoded to at most this
    most_rows = 1024  # in one ingest task
    together = 8  # images that are handed to `describe` at once: few enough to be still in the cache
    is_slow = False  # if so, the next images are taken in while it describes
    incidental: ClassVar[tuple[str, ...]] = ()  # fields that change no output

    def describe(self, images: Sequence[Array]) -> Array:
        """One row for each image, which is (height, width) or (height, width, 3)."""
        raise NotImplementedError

    def resolved(self, stack_shape: tuple[int, ...] | None, earlier: "Extractor | None" = None) -> "Extractor":
        """With everything filled in that it takes from the source, its model's files, or the store's last extractor."""
        return self

    @property
    def grid(self) -> tuple[int, ...] | None:
        """The shape of a descriptor, if its entries are pixels."""
        return None

    def advice(self, descriptors: Array) -> str | None:
        """A warning, if a sample shows that these features suit the images badly."""
        return None

    def rgb(self, image: Array) -> Array:
        """An image of a stack as its file would have been decoded."""
        if image.dtype != np.uint8:
            raise InputError(f"These features need uint8 images, not {image.dtype}. Convert them, or use pixels.")
        if image.ndim == 3 and min(image.shape[:2]) <= self.short_side:
            return np.ascontiguousarray(image)
        return shrink(Image.fromarray(image), self.short_side)
