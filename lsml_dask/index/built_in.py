"""The columns that every index has without a table of metadata. To add one, add its class to `BUILT_IN`."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import ClassVar

import numpy as np
import pyarrow as pa

from lsml_dask.arrays import Array, Table, spans
from lsml_dask.index.chain import stored_features
from lsml_dask.index.copies import copy_groups
from lsml_dask.index.gathered import of_segments
from lsml_dask.index.oddness import oddness, oddness_of_all
from lsml_dask.index.stored import StoredIndex
from lsml_dask.metadata.folders import shared_folder, top_folders
from lsml_dask.storage import schema
from lsml_dask.storage.generations import Generation

FOLDER = "folder"
DUPLICATE = "duplicate"
OUTLIER = "outlier"

_BLOCK_ROWS = 1 << 18
_FEW_ROWS = 1024


class BuiltIn(ABC):
    """One column of one generation. Making it reads nothing."""

    type: ClassVar[pa.DataType]
    has_words: ClassVar[bool] = False  # whether finding items by words looks in it

    def __init__(self, generation: Generation) -> None:
        self.generation = generation
        self.blocks = spans(generation.manifest.items, _BLOCK_ROWS)

    @abstractmethod
    def take(self, rows: Array) -> pa.Array:
        """Return the values of these rows."""

    def coded(self) -> tuple[Array, Callable[[], pa.Array]]:
        """Return a code for each row, or -1 where it has no value, and a function that gives the codes' values."""
        column = pa.chunked_array([self.take(np.arange(block.start, block.stop)) for block in self.blocks], self.type)
        coded = column.dictionary_encode().combine_chunks()
        values = coded.dictionary
        return coded.indices.fill_null(-1).to_numpy(), lambda: values


class Folder(BuiltIn):
    """The top folder of the item's file; or, in a catalogue, the first folder in which the paths differ."""

    type = pa.string()
    has_words = True

    def take(self, rows: Array) -> pa.Array:
        manifest = self.generation.manifest
        if manifest.recipe.item_shape is not None or manifest.root == manifest.source:
            return top_folders(self.generation.cached(schema.IDS)[rows])
        return top_folders(self._paths[rows], manifest.root, self._shared if len(rows) else "")

    @cached_property
    def _paths(self) -> Table:
        """Read the paths from the segments, since a catalogue's ids need not be its paths."""
        return of_segments(self.generation, schema.LOCATIONS, cached=True)

    @cached_property
    def _shared(self) -> str:
        return shared_folder((self._paths[block] for block in self.blocks), self.generation.manifest.root)


class Duplicate(BuiltIn):
    """The id of the first among the item and its copies."""

    type = pa.string()

    def take(self, rows: Array) -> pa.Array:
        return pa.array(self._ids[self._firsts[rows]].tolist(), pa.string())

    def coded(self) -> tuple[Array, Callable[[], pa.Array]]:
        """Use rows for codes, so that grouping by this column reads no id."""
        ids = self._ids
        blocks = self.blocks
        return self._firsts, lambda: pa.concat_arrays([pa.array(ids[block].tolist(), pa.string()) for block in blocks])

    @cached_property
    def _firsts(self) -> Array:
        return copy_groups(self.generation)

    @cached_property
    def _ids(self) -> Table:
        return self.generation.cached(schema.IDS)


class Outlier(BuiltIn):
    """A number that is larger for an item that is far from all others."""

    type = pa.float64()

    def take(self, rows: Array) -> pa.Array:
        """Score a page of results by itself. For more rows it is quicker to go through all the items in order."""
        if 0 < len(rows) <= _FEW_ROWS < self.generation.manifest.items:
            scores = oddness(self._search.index, stored_features(self.generation)[rows])
        else:
            scores = self._all[rows] if len(rows) else np.empty(0)
        return pa.array(scores, self.type)

    @cached_property
    def _search(self) -> StoredIndex:
        return StoredIndex(self.generation, 0)

    @cached_property
    def _all(self) -> Array:
        column = np.empty(self.generation.manifest.items, np.float32)
        for rows, scores in oddness_of_all(self.generation):
            column[rows] = scores
        return column


BUILT_IN: dict[str, type[BuiltIn]] = {FOLDER: Folder, DUPLICATE: Duplicate, OUTLIER: Outlier}
