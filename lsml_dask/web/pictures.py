"""Small JPEGs of indexed items. They are always made anew from pixels, so no file is ever served as it is."""

import io

import numpy as np
from PIL import Image

from lsml_dask.sources.files import fetch, resolve
from lsml_dask.sources.images.isolated import Failure, decode_all
from lsml_dask.storage import schema
from lsml_dask.storage.generations import Generation
from lsml_dask.storage.segments import Segment

DECODE_SECONDS = 20


class Pictures:
    def __init__(self, generation: Generation) -> None:
        self._generation, self._segments = generation, generation.manifest.segments
        self._members = generation.cached(schema.MEMBERS)
        self.exist = generation.manifest.recipe.name != "vectors"

    def jpeg(self, row: int, short_side: int) -> bytes:
        """From the original if it can be read, and otherwise from the small picture in its segment."""
        number, offset = self._members[row : row + 1][0].tolist()
        segment = Segment(self._generation.files, self._segments[number].path, self._generation.owner)
        pixels = None
        if location := segment[schema.LOCATIONS][offset : offset + 1][0]:
            content = fetch(resolve(self._generation.manifest.root, location))
            if not isinstance(content, Failure):
                (pixels,) = decode_all([content], short_side, DECODE_SECONDS)
        if not isinstance(pixels, np.ndarray):
            pixels = segment[schema.PIXELS][offset : offset + 1][0].squeeze()
        image, file = Image.fromarray(pixels), io.BytesIO()
        if (zoom := short_side // min(image.size)) > 1:  # a browser would blur a tiny picture, and its JPEG blocks too
            image = image.resize((image.width * zoom, image.height * zoom), Image.Resampling.NEAREST)
        image.save(file, "JPEG", quality=85)
        return file.getvalue()
