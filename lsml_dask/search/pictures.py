"""Small JPEGs of indexed items. They are always made anew from pixels, so no file is ever served as it is."""

import io

from PIL import Image

from lsml_dask.arrays import Array
from lsml_dask.errors import LsmlError
from lsml_dask.sources.files import fetch, resolve
from lsml_dask.sources.images.isolated import Failure, decode_all
from lsml_dask.storage import schema
from lsml_dask.storage.generations import Generation
from lsml_dask.storage.segments import Segment

DECODE_SECONDS = 20
_TINY_SIDE = 128  # up to this it is enlarged here, since a browser would blur it, and its JPEG blocks too


class Unreadable(LsmlError):
    """An item's file cannot be read now."""


class Pictures:
    def __init__(self, generation: Generation) -> None:
        self._generation, self._segments = generation, generation.manifest.segments
        self._members = generation.cached(schema.MEMBERS)
        self.exist = generation.manifest.recipe.has_pictures

    def jpeg(self, row: int, short_side: int) -> bytes:
        """From the original if it can be read, and otherwise from the store's copy."""
        try:
            return self.original(row, short_side)
        except Unreadable:
            return self.copy(row, short_side)

    def original(self, row: int, short_side: int) -> bytes:
        """An item of an array has no file, so its copy is all that there is."""
        if not (location := self._stored(row, schema.LOCATIONS)[0]):
            return self.copy(row, short_side)
        content = fetch(address := resolve(self._generation.manifest.root, location))
        (pixels,) = [content] if isinstance(content, Failure) else decode_all([content], short_side, DECODE_SECONDS)
        if isinstance(pixels, Failure):
            raise Unreadable(f"{address}: {pixels.reason}")
        return as_jpeg(pixels, short_side)

    def copy(self, row: int, short_side: int) -> bytes:
        """From the small picture in the item's segment."""
        return as_jpeg(self._stored(row, schema.PIXELS)[0].squeeze(), short_side)

    def _stored(self, row: int, spec: schema.Spec) -> Array:
        number, offset = self._members[row : row + 1][0].tolist()
        segment = Segment(self._generation.files, self._segments[number].path, self._generation.owner)
        return segment[spec][offset : offset + 1]


def as_jpeg(pixels: Array, short_side: int) -> bytes:
    image, file = Image.fromarray(pixels), io.BytesIO()
    if min(image.size) <= _TINY_SIDE and (zoom := short_side // min(image.size)) > 1:
        image = image.resize((image.width * zoom, image.height * zoom), Image.Resampling.NEAREST)
    image.save(file, "JPEG", quality=85)
    return file.getvalue()
