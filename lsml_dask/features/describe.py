"""From a batch of a source to the rows of a segment."""

from dataclasses import dataclass, field
from itertools import islice

import numpy as np

from lsml_dask.arrays import Array
from lsml_dask.features.extractor import Extractor
from lsml_dask.features.pixels import preview
from lsml_dask.sources.images.isolated import Failure
from lsml_dask.sources.listing import Batch
from lsml_dask.storage.generations import Skip

_TOGETHER = 32  # images that are held, and handed to the extractor, at once


@dataclass(frozen=True)
class Described:
    """The items of a batch that could be read."""

    kept: Array  # their positions in the batch
    ids: list[str]
    keys: Array
    locations: list[str]
    stamps: Array
    descriptors: Array
    pixels: Array | None = None
    skips: list[Skip] = field(default_factory=list)


def describe(batch: Batch, extractor: Extractor | None, timeout: float) -> Described:
    """With no extractor the items are vectors, and describe themselves."""
    loaded = batch.load(extractor.short_side if extractor else 0, timeout)
    if extractor is None:
        vectors = np.asarray(loaded.contents)
        descriptors = vectors.astype(np.result_type(vectors.dtype, np.float16), copy=False)
        return Described(np.arange(len(vectors)), loaded.ids, loaded.keys, loaded.locations, loaded.stamps, descriptors)
    kept, skips, blocks, contents = [], [], [], enumerate(loaded.contents)
    previews: list[Array] = []
    while group := list(islice(contents, _TOGETHER)):
        images = []
        for at, content in group:
            if isinstance(content, Failure):
                skips.append(Skip(loaded.ids[at], content.reason, int(loaded.stamps[at]) if content.lasting else 0))
            else:
                kept.append(at)
                images.append(content)
        if images:
            blocks.append(extractor.describe(images))
            previews += map(preview, images)
    rows, descriptors = np.array(kept, int), np.concatenate(blocks or [np.empty((0, 0), np.float32)])
    ids, locations = ([column[at] for at in kept] for column in (loaded.ids, loaded.locations))
    return Described(
        rows, ids, loaded.keys[rows], locations, loaded.stamps[rows], descriptors, np.array(previews), skips
    )
