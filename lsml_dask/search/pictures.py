"""Small JPEGs of indexed items. They are always made anew from pixels, so no file is ever served as it is."""

import io

from PIL import Image

from lsml_dask.arrays import Array
from lsml_dask.errors import LsmlError
from lsml_dask.sources.fetching import picture_of
from lsml_dask.sources.images.isolated import Failure
from lsml_dask.sources.places import resolve
from lsml_dask.storage import schema
from lsml_dask.storage.generations import Generation
from lsml_dask.storage.segments import Segment

DECODE_SECONDS = 20
_TINY_SIDE = 128  # up to this it is enlarged here, since a browser would blur it, and its JPEG blocks too


class Unreadable(LsmlError):
    """An item's file cannot be read now."""


class Pictures:
    """Makes the JPEGs of one generation's items."""

    def __init__(self, generation: Generation) -> None:
        self._generation = generation
        self._members = generation.cached(schema.MEMBERS)
        self.exist = generation.manifest.recipe.has_pictures

    def jpeg(self, row: int, short_side: int) -> bytes:
        """Make an item's JPEG from its original if that can be read, and otherwise from the store's copy."""
        try:
            return self.original(row, short_side)
        except Unreadable:
            return self.copy(row, short_side)

    def original(self, row: int, short_side: int) -> bytes:
        """Make an item's JPEG from its file, or raise `Unreadable`."""
        location = self._stored(row, schema.LOCATIONS)[0]
        if not location:  # an item of an array has no file
            return self.copy(row, short_side)
        address = resolve(self._generation.manifest.root, location)
        pixels = picture_of(address, short_side, DECODE_SECONDS)
        if isinstance(pixels, Failure):
            raise Unreadable(f"{address}: {pixels.reason}")
        return as_jpeg(pixels, short_side)

    def copy(self, row: int, short_side: int) -> bytes:
        """Make an item's JPEG from the small picture that its segment holds."""
        return as_jpeg(self._stored(row, schema.PIXELS)[0].squeeze(), short_side)

    def _stored(self, row: int, spec: schema.Spec) -> Array:
        number, offset = self._members[row : row + 1][0].tolist()
        path = self._generation.manifest.segments[number].path
        segment = Segment(self._generation.files, path, self._generation.owner)
        return segment[spec][offset : offset + 1]


def as_jpeg(pixels: Array, short_side: int) -> bytes:
    """Encode pixels. A tiny picture is first enlarged by a whole factor, to at most `short_side`."""
    image = Image.fromarray(pixels)
    if min(image.size) <= _TINY_SIDE and (zoom := short_side // min(image.size)) > 1:
        image = image.resize((image.width * zoom, image.height * zoom), Image.Resampling.NEAREST)
    file = io.BytesIO()
    image.save(file, "JPEG", quality=85)
    return file.getvalue()
