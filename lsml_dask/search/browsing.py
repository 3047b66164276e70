"""List the items that have some words in their ids or metadata, pass some filters, or lead their groups."""

import threading
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lsml_dask.arrays import Array, Table, spans
from lsml_dask.index.columns import DUPLICATE
from lsml_dask.metadata.conditions import column_named, kind_of
from lsml_dask.numbering import Numbering
from lsml_dask.search.answering import first_of_each
from lsml_dask.search.searcher import Searcher
from lsml_dask.storage import schema
from lsml_dask.storage.cache import ChunkCache

_BLOCK_ROWS = 1 << 16
_CELL_BYTES = 32
_LISTS_KEPT = 4  # so that turning a page costs no search
_SEARCHED = "text", "number", "date"


def _folded(values: pa.Array) -> pa.Array:
    """As text, without letter case and accents."""
    texts = values.cast(pa.string())
    if pc.all(pc.string_is_ascii(texts)).as_py():
        return pc.ascii_lower(texts)
    return pc.replace_substring_regex(pc.utf8_lower(pc.utf8_normalize(texts, "NFKD")), r"\p{Mn}", "")


def _words(text: str) -> list[str]:
    return _folded(pa.array([text]))[0].as_py().split()


def _holds(texts: pa.Array, word: str, *, whole: bool = False) -> Array:
    return (pc.equal if whole else pc.match_substring)(texts, word).to_numpy(zero_copy_only=False)


class _Column(NamedTuple):
    texts: pa.Array  # its distinct values, folded
    codes: Array


class Browser:
    """Safe to share between threads. It keeps the folded texts within the budget that all cached chunks share."""

    def __init__(self, searcher: Searcher) -> None:
        self._searcher, self._blocks = searcher, spans(len(searcher), _BLOCK_ROWS)
        self._schema, self._scanning = searcher.metadata.schema, threading.Lock()
        longest = max(segment.longest_id for segment in searcher.generation.manifest.segments)
        self._ids: Callable[[int], Any] = ChunkCache(self._read_ids, _BLOCK_ROWS * (longest + 4))
        self._columns: Callable[[int], Any] = ChunkCache(self._read_column, len(searcher) * _CELL_BYTES)
        self.rows = lru_cache(_LISTS_KEPT)(self._rows)

    def _read_ids(self, block: int) -> Any:
        return _folded(pa.array(self._searcher.generation[schema.IDS][self._blocks[block]].tolist(), pa.string()))

    def _read_column(self, number: int) -> Any:
        coded = self._searcher.metadata.coded(self._schema.names[number])
        return _Column(_folded(coded.values), coded.codes)

    def _rows(self, text: str, where: tuple[str, ...], group_by: str | None) -> Table:
        """In the index's order, except that an item whose id is the very text comes first."""
        searcher, words = self._searcher, _words(text)
        if not (words or where or group_by):
            return Numbering.counting(len(searcher))
        chosen = searcher.metadata.passing(where)
        named = searcher.row(text) if words and text in searcher else -1
        first = np.array([named] if named >= 0 and chosen[named] else [], np.int32)
        for word in words:
            with self._scanning:  # or each letter that is typed during the first scan would read everything again
                chosen = chosen & self._holding(word)
        rows = np.flatnonzero(chosen).astype(np.int32)
        rows = np.concatenate([first, rows[rows != named]])
        return rows[first_of_each(searcher.metadata.coded(group_by).codes[rows])] if group_by else rows

    def _holding(self, word: str) -> Array:
        """Which items have the word in their id or in a value. A number must be the whole word."""
        found = np.concatenate([_holds(self._ids(block), word) for block in range(len(self._blocks))])
        for number, field in enumerate(self._schema):
            if field.name != DUPLICATE and (kind := kind_of(field.type)) in _SEARCHED:
                column = self._columns(number)
                if (hits := _holds(column.texts, word, whole=kind == "number")).any():
                    found |= np.append(hits, False)[column.codes]
        return found

    def values(self, column: str, text: str, limit: int) -> list[str]:
        """The commonest values of a column that have these words, as a filter would name them."""
        coded = self._searcher.metadata.coded(column)
        used = np.flatnonzero(coded.counts)
        for word in _words(text):
            texts = self._columns(self._schema.names.index(column_named(column, self._schema))).texts
            used = used[_holds(texts, word)[used]]
        commonest = used[np.argsort(-coded.counts[used], kind="stable")[:limit]]
        return coded.values.take(commonest).cast(pa.string()).to_pylist()
