"""Turn what a user searches for, a file, a picture or a vector, into its descriptor."""

import os
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from lsml_dask.arrays import Array, check_finite
from lsml_dask.errors import InputError
from lsml_dask.features.devices import on_device
from lsml_dask.features.extractor import Extractor
from lsml_dask.features.registry import extractor_of
from lsml_dask.sources.fetching import picture_of
from lsml_dask.sources.images.decode import Undecodable, shrink
from lsml_dask.sources.images.isolated import Failure
from lsml_dask.storage.manifests import Recipe

ByFacet = Mapping[str, ArrayLike]  # a vector for each facet, or a stack of vectors for each
Item = str | os.PathLike[str] | bytes | Image.Image | ArrayLike | ByFacet
Items = Iterable[Item] | Array | ByFacet

_FILES = (str, os.PathLike, bytes, Image.Image)


class Describer:
    """Describes queries as the items were described. `widths` has each facet's number of columns, in order."""

    def __init__(self, recipe: Recipe, widths: dict[str, int], device: str) -> None:
        self._recipe = recipe
        self._widths = widths
        self._width = sum(widths.values())
        self._device = device

    @cached_property
    def extractor(self) -> Extractor:
        if (extractor := extractor_of(self._recipe)) is None:
            raise InputError("This index was built from vectors and cannot describe an image. Give a vector or an id.")
        return on_device(extractor, self._device)

    def is_one(self, items: Any) -> bool:
        """Tell one item from several. A stack of grey images 3 pixels wide must come as a list."""
        if isinstance(items, Mapping):
            return self._side_by_side(items).ndim == 1
        shape: tuple[int, ...] = getattr(items, "shape", ())
        is_grey = len(shape) == 2 and self._recipe.has_pictures and shape[1] != self._width and items.dtype == np.uint8
        is_coloured = len(shape) == 3 and shape[2] == 3
        return isinstance(items, _FILES) or len(shape) == 1 or is_grey or is_coloured

    def descriptors(self, items: Items) -> Array:
        """Return a row for each item, with its facets side by side."""
        if isinstance(items, Mapping):
            items = np.atleast_2d(self._side_by_side(items))
        if isinstance(items, np.ndarray) and items.ndim == 2:
            return self._checked(items)
        rows = [self._descriptor(item) for item in items]
        if len({len(row) for row in rows}) > 1:
            raise InputError("These vectors differ in length.")
        return self._checked(np.array(rows) if rows else np.empty((0, self._width)))

    def _checked(self, descriptors: Array) -> Array:
        if descriptors.shape[1] != self._width or descriptors.dtype.kind not in "fiub":
            parts = f" ({self._layout}, side by side)" if len(self._widths) > 1 else ""
            raise InputError(
                f"This index takes vectors of {self._width} numbers{parts}, "
                f"not {descriptors.shape[1]} {descriptors.dtype}."
            )
        check_finite(descriptors, "The vectors")
        return descriptors

    @property
    def _layout(self) -> str:
        return ", ".join(f"{width} of {name!r}" for name, width in self._widths.items())

    def _descriptor(self, item: Item) -> Array:
        if isinstance(item, Mapping):
            if (vector := self._side_by_side(item)).ndim > 1:
                raise InputError("One item has one vector for each facet. For several, give query_batch the mapping.")
            return vector
        array = _pixels(item, self.extractor.short_side) if isinstance(item, _FILES) else np.asarray(item)
        if array.ndim == 1:
            return array
        if array.ndim < 2 or array.shape[2:] not in ((), (3,)):
            raise InputError(f"An image array must be (height, width) or (height, width, 3), not {array.shape}.")
        return self.extractor.describe([array])[0]

    def _side_by_side(self, vectors: Mapping[Any, Any]) -> Array:
        """Join the facets in the store's order. Other keys are passed over, so a whole record can be given."""
        blocks = []
        for name, width in self._widths.items():
            if name not in vectors:
                raise InputError(f"The query has no vector {name!r}. This index takes these numbers: {self._layout}.")
            block = _as_numbers(vectors[name], name)
            if block.ndim > 2 or block.shape[-1] != width:
                raise InputError(f"A vector of {name!r} has {width} numbers, but the query's shape is {block.shape}.")
            blocks.append(block)
        if len({block.shape[:-1] for block in blocks}) > 1:
            raise InputError(f"Give as many vectors for each of these: {', '.join(self._widths)}.")
        return np.concatenate(blocks, axis=-1)


def _as_numbers(vectors: Any, name: str) -> Array:
    """Make an array of one vector, or of several. A column of a data frame holds each as an object."""
    try:
        return np.array(list(vectors), np.float64)
    except (TypeError, ValueError):
        raise InputError(f"The query's {name!r} is neither a vector of numbers nor several of one length.") from None


def _pixels(item: Any, short_side: int) -> Array:
    """Read a file, or scale a PIL image, as the index's pictures were."""
    if isinstance(item, Image.Image):
        try:
            return shrink(item, short_side)
        except (Undecodable, OSError) as error:
            raise InputError(f"The image cannot be read: {error}.") from None
    name = "The image" if isinstance(item, bytes) else os.fspath(item)
    pixels = picture_of(item if isinstance(item, bytes) else name, short_side)
    if isinstance(pixels, Failure):
        raise InputError(f"{name} cannot be read: {pixels.reason.removeprefix('cannot be read: ')}.")
    return pixels
