"""From what a user searches for, a file, a picture or a vector, to its features."""

import os
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from lsml_dask.arrays import Array, check_finite
from lsml_dask.errors import InputError
from lsml_dask.features.extractor import Extractor
from lsml_dask.features.projection import Projection
from lsml_dask.features.registry import extractor_of
from lsml_dask.neighbors.nearest import as_points
from lsml_dask.sources.files import fetch
from lsml_dask.sources.images.decode import Undecodable, decode, shrink
from lsml_dask.sources.images.isolated import Failure
from lsml_dask.storage.manifests import Recipe

Item = str | os.PathLike[str] | bytes | Image.Image | ArrayLike


class Describer:
    def __init__(self, recipe: Recipe, reduction: Projection) -> None:
        self._recipe, self._reduction = recipe, reduction

    @cached_property
    def extractor(self) -> Extractor:
        if (extractor := extractor_of(self._recipe)) is None:
            raise InputError("This index was built from vectors and cannot describe an image. Give a vector or an id.")
        return extractor

    def is_one(self, items: Any) -> bool:
        """Whether this is one item, and not several. A stack of grey images 3 pixels wide must come as a list."""
        shape: tuple[int, ...] = getattr(items, "shape", ())
        is_grey = len(shape) == 2 and self._recipe.has_pictures and shape[1] != len(self._reduction.mean)
        is_picture = (is_grey and items.dtype == np.uint8) or (len(shape) == 3 and shape[2] == 3)
        return isinstance(items, str | os.PathLike | bytes | Image.Image) or len(shape) == 1 or is_picture

    def features(self, items: Iterable[Item] | Array) -> Array:
        if isinstance(items, np.ndarray) and items.ndim == 2:
            return self._reduce(items)
        rows = [self._descriptor(item) for item in items]
        if len({len(row) for row in rows}) > 1:
            raise InputError("These vectors differ in length.")
        return self._reduce(np.array(rows) if rows else np.empty((0, len(self._reduction.mean))))

    def _reduce(self, descriptors: Array) -> Array:
        if descriptors.shape[1] != (width := len(self._reduction.mean)) or descriptors.dtype.kind not in "fiub":
            raise InputError(
                f"This index takes vectors of {width} numbers, not {descriptors.shape[1]} {descriptors.dtype}."
            )
        check_finite(descriptors, "The vectors")
        return as_points(self._reduction.apply(descriptors))

    def _descriptor(self, item: Item) -> Array:
        is_file = isinstance(item, str | os.PathLike | bytes | Image.Image)
        array = _pixels(item, self.extractor.short_side) if is_file else np.asarray(item)
        if array.ndim == 1:
            return array
        if array.ndim < 2 or array.shape[2:] not in ((), (3,)):
            raise InputError(f"An image array must be (height, width) or (height, width, 3), not {array.shape}.")
        return self.extractor.describe([array])[0]


def _pixels(item: Any, short_side: int) -> Array:
    name = "The image" if isinstance(item, bytes | Image.Image) else os.fspath(item)
    try:
        if isinstance(item, Image.Image):
            return shrink(item, short_side)
        if isinstance(content := item if isinstance(item, bytes) else fetch(name), Failure):
            raise InputError(f"{name} {content.reason}.")
        return decode(content, short_side)
    except (Undecodable, OSError) as error:
        raise InputError(f"{name} cannot be read: {getattr(error, 'strerror', None) or error}.") from None
