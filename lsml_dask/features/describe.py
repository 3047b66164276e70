"""From a batch of a source to the rows of a segment."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import islice

import numpy as np

from lsml_dask.arrays import Array
from lsml_dask.features.extractor import Extractor
from lsml_dask.features.pixels import preview
from lsml_dask.sources.images.isolated import Failure
from lsml_dask.sources.listing import Batch
from lsml_dask.storage.generations import Skip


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
    kept, skips, previews = [], [], []

    def readable() -> Iterator[Array]:
        for at, content in enumerate(loaded.contents):
            if isinstance(content, Failure):
                skips.append(Skip(loaded.ids[at], content.reason, int(loaded.stamps[at]) if content.lasting else 0))
            else:
                kept.append(at)
                previews.append(preview(content))
                yield content

    blocks = list(_blocks(extractor, readable()))
    rows, descriptors = np.array(kept, int), np.concatenate(blocks or [np.empty((0, 0), np.float32)])
    ids, locations = ([column[at] for at in kept] for column in (loaded.ids, loaded.locations))
    return Described(
        rows, ids, loaded.keys[rows], locations, loaded.stamps[rows], descriptors, np.array(previews), skips
    )


def _blocks(extractor: Extractor, images: Iterator[Array]) -> Iterator[Array]:
    """The decoder runs only a socket's buffer ahead, so a slow extractor works on one group while the next is read."""
    groups = iter(lambda: list(islice(images, extractor.together)), [])
    if not extractor.is_slow:
        yield from map(extractor.describe, groups)
        return
    with ThreadPoolExecutor(1) as pool:
        running = None
        for group in groups:
            earlier, running = running, pool.submit(extractor.describe, group)
            if earlier:
                yield earlier.result()
        if running:
            yield running.result()
