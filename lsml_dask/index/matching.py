"""Match the ids in a table to the items of a generation."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from lsml_dask.arrays import Table, spans
from lsml_dask.ids import Lookup
from lsml_dask.index.gathered import of_segments
from lsml_dask.storage import schema
from lsml_dask.storage.generations import Generation
from lsml_dask.tables.matching import Matcher

_BLOCK_ROWS = 1 << 16


def matcher_of(generation: Generation) -> Matcher:
    """Make a matcher that knows a generation's items by their ids, their files and their earlier ids."""
    lookup = Lookup.of(generation[schema.KEYS][:])
    earlier = np.unique(generation.aliases.earlier)
    rows = lookup.exact(generation.aliases.last_bearer(earlier))
    aliases = Lookup(earlier[rows >= 0], rows[rows >= 0])
    root = generation.manifest.root
    return Matcher(lookup, root, lambda: generation[schema.IDS][:1][0], partial(_names, generation), aliases)


def _names(generation: Generation) -> Iterator[tuple[int, list[str]]]:
    manifest = generation.manifest
    tables: list[Table] = [generation[schema.IDS]]
    if manifest.recipe.item_shape is None and manifest.root != manifest.source:  # a catalogue may have its own ids
        tables.append(of_segments(generation, schema.LOCATIONS, cached=False))
    return ((block.start, table[block].tolist()) for table in tables for block in spans(manifest.items, _BLOCK_ROWS))
