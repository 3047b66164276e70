"""How an item is known by its content, whatever it is called."""

from collections.abc import Iterable

import numpy as np
from xxhash import xxh3_64_intdigest

from lsml_dask.arrays import Array
from lsml_dask.storage import schema
from lsml_dask.storage.manifests import Recipe


def picture_hashes(pixels: Iterable[Array]) -> Array:
    """Hash each small picture. A file whose tags were edited has another digest, and still the same hash."""
    return np.array([xxh3_64_intdigest(picture.tobytes()) for picture in pixels], np.uint64)


def content_columns(recipe: Recipe) -> tuple[schema.Spec, ...]:
    """Name the arrays that tell a segment's items by content. The stamp of an array's row hashes its values."""
    return (schema.STAMPS,) if recipe.item_shape else (schema.DIGESTS, schema.CONTENTS)
