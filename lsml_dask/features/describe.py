"""From a batch of a source to the rows of a segment."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from lsml_dask.arrays import Array
from lsml_dask.features.extractor import Extractor
from lsml_dask.features.pixels import previews
from lsml_dask.sources.images.isolated import Failure
from lsml_dask.sources.listing import Batch, IsKnown, Loaded
from lsml_dask.storage.contents import picture_hashes
from lsml_dask.storage.generations import Skip


@dataclass(frozen=True)
class Described:
    """What came of the items of a batch. Each was described, recognised or skipped."""

    loaded: Loaded
    positions: Array  # in the batch, of the items that were described
    descriptors: Array
    pixels: Array | None = None
    recognised: list[int] = field(default_factory=list)  # the positions of the files that needed no decoding
    skips: list[Skip] = field(default_factory=list)
    picture_hashes: Array | None = None

    @property
    def ids(self) -> list[str]:
        """The ids of the items that were described."""
        return [self.loaded.ids[position] for position in self.positions.tolist()]


def describe(batch: Batch, extractor: Extractor | None, timeout: float, is_known: IsKnown | None = None) -> Described:
    """Read and describe a batch's items, but for files whose digest `is_known`. Vectors describe themselves."""
    loaded = batch.load(extractor.short_side if extractor else 0, timeout, is_known)
    if extractor is None:
        vectors = np.asarray(loaded.contents)
        descriptors = vectors.astype(np.result_type(vectors.dtype, np.float16), copy=False)
        return Described(loaded, np.arange(len(vectors)), descriptors)
    positions = []
    recognised = []
    skips = []
    small_pictures = []
    hashed = []

    def decoded() -> Iterator[Array]:
        for position, content in enumerate(loaded.contents):
            if content is None:
                recognised.append(position)
            elif isinstance(content, Failure):
                stamp = int(loaded.stamps[position]) if content.lasting else 0
                skips.append(Skip(loaded.ids[position], content.reason, stamp))
            else:
                positions.append(position)
                small_picture, to_hash = previews(content)
                small_pictures.append(small_picture)
                hashed.append(to_hash)
                yield content

    descriptors = extractor.describe(decoded())
    hashes = picture_hashes(hashed)
    return Described(loaded, np.array(positions, int), descriptors, np.array(small_pictures), recognised, skips, hashes)
