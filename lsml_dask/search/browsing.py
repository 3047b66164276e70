"""List the items that have some words in their names or metadata, pass some filters, or lead their groups."""

import threading
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lsml_dask.arrays import Array, Table, spans
from lsml_dask.index.built_in import BUILT_IN
from lsml_dask.index.gathered import of_segments
from lsml_dask.metadata.kinds import column_named
from lsml_dask.metadata.text import folded
from lsml_dask.numbering import Numbering
from lsml_dask.search.grouping import first_of_each
from lsml_dask.search.searcher import Searcher
from lsml_dask.storage import schema
from lsml_dask.storage.cache import ChunkCache

_BLOCK_ROWS = 1 << 16
_CELL_BYTES = 32
_FILE_NAME_BYTES = 64
_CACHED_LISTS = 4  # so that turning a page costs no search
_SEARCHED = "text", "number", "date"
_OPENING = "\"'«‹([,;:¿¡"  # punctuation that may be typed around a word, and is no part of it
_CLOSING = "\"'»›)],;:.!?"


def _words(text: str) -> list[str]:
    """Split what was typed into the words to look for. `"Bonheur, Rosa"` gives bonheur and rosa."""
    typed = folded(pa.array([text]))[0].as_py().split()
    words = [word.lstrip(_OPENING).rstrip(_CLOSING) for word in typed]
    return [word for word in words if word] or typed


def _holds(texts: pa.Array, word: str, *, whole: bool = False) -> Array:
    match = pc.equal if whole else pc.match_substring
    return match(texts, word).fill_null(False).to_numpy(zero_copy_only=False)


class Browser:
    """Finds items by a scan of their texts, which it caches within the budget that all chunks share.

    It is safe to share between threads.
    """

    def __init__(self, searcher: Searcher) -> None:
        self._searcher = searcher
        self._metadata = searcher.metadata
        self._columns = list(self._metadata.kinds)
        self._blocks = spans(len(searcher), _BLOCK_ROWS)
        self._scanning = threading.Lock()  # or each letter that is typed during the first scan would start another
        longest_id = max(segment.longest_id for segment in searcher.generation.manifest.segments)
        self._names: Callable[[int], Any] = ChunkCache(self._read_names, _BLOCK_ROWS * (longest_id + _FILE_NAME_BYTES))
        self._values: Callable[[int], Any] = ChunkCache(self._read_values, len(searcher) * _CELL_BYTES)
        self.rows = lru_cache(_CACHED_LISTS)(self._rows)

    def _read_names(self, block: int) -> Any:
        """Fold the ids of a block of rows. An item of a catalogue also goes by the name of its file."""
        generation = self._searcher.generation
        manifest = generation.manifest
        rows = self._blocks[block]
        names = pa.array(generation[schema.IDS][rows].tolist(), pa.string())
        if manifest.recipe.has_pictures and manifest.recipe.item_shape is None and manifest.root != manifest.source:
            locations = pa.array(of_segments(generation, schema.LOCATIONS)[rows].tolist(), pa.string())
            file_names = pc.replace_substring_regex(locations, r"^[^?]*/", "")
            names = pc.binary_join_element_wise(names, file_names, " ")
        return folded(names)

    def _read_values(self, column: int) -> Any:
        """Fold the distinct values of a column, or the distinct elements of its lists."""
        return folded(self._metadata.coded(self._columns[column]).elements.cast(pa.string()))

    def _rows(self, text: str, where: tuple[str, ...], group_by: str | None) -> Table:
        """List the rows in the index's order, except that an item whose id is the very text comes first."""
        searcher = self._searcher
        words = _words(text)
        if not (words or where or group_by):
            return Numbering.counting(len(searcher))
        passing = self._metadata.passing(where)
        chosen = passing
        for word in words:
            with self._scanning:
                chosen = chosen & self._having(word)
        rows = np.flatnonzero(chosen).astype(np.int32)
        if words and text in searcher and passing[named := searcher.row(text)]:
            rows = np.concatenate([np.array([named], np.int32), rows[rows != named]])
        return rows[first_of_each(self._metadata.coded(group_by).codes[rows])] if group_by else rows

    def _having(self, word: str) -> Array:
        """Tell which items have the word in their name or in a value. A number must be the whole word."""
        found = np.concatenate([_holds(self._names(block), word) for block in range(len(self._blocks))])
        for column, (name, kind) in enumerate(self._metadata.kinds.items()):
            if kind.endswith(_SEARCHED) and (name in self._metadata.supplied or BUILT_IN[name].has_words):
                hits = _holds(self._values(column), word, whole=kind.endswith("number"))
                if hits.any():
                    found |= self._metadata.coded(name).having(hits)
        return found

    def values(self, column: str, text: str, limit: int) -> list[str]:
        """List the commonest values of a column that have these words, as a filter would name them."""
        name = column_named(column, self._metadata.schema)
        coded = self._metadata.coded(name)
        counts = coded.element_counts
        used = np.flatnonzero(counts)
        for word in _words(text):
            used = used[_holds(self._values(self._columns.index(name)), word)[used]]
        commonest = used[np.argsort(-counts[used], kind="stable")[:limit]]
        return coded.elements.take(commonest).cast(pa.string()).to_pylist()
