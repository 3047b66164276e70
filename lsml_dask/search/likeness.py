"""Score every item against a text's vector, from the facet whose model knows words.

A text lies far from all pictures, so neither the index's cells nor its few axes serve it. All the descriptors are
scanned instead, a block at a time, from a rounded copy that is cached as far as it fits.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np

from lsml_dask.arrays import Array, Table, spans
from lsml_dask.features.projection import unit_rows
from lsml_dask.storage.cache import BUDGET_BYTES, ChunkCache

_BLOCK_ROWS = 2048
_PRODUCT_ROWS = 128  # so many rows, widened to float32, stay in the processor's cache


@dataclass(frozen=True)
class _Rounded:
    """A block of vectors as whole numbers: a vector is about `middles + steps * codes`."""

    codes: Array
    middles: Array
    steps: Array

    @classmethod
    def of(cls, vectors: Array, dtype: type[np.signedinteger[Any]]) -> Self:
        low = vectors.min(axis=0)
        high = vectors.max(axis=0)
        middles = (low + high) / 2
        steps = np.where(high > low, (high - low) / (2 * np.iinfo(dtype).max), 1)
        return cls(np.rint((vectors - middles) / steps).astype(dtype), middles, steps)

    def products(self, vector: Array) -> Array:
        scaled = self.steps * vector
        pieces = [self.codes[span].astype(np.float32) @ scaled for span in spans(len(self.codes), _PRODUCT_ROWS)]
        return np.concatenate(pieces) + self.middles @ vector


class Likeness:
    """Scans the descriptors. It caches at most `budget` bytes, and reads the rest anew. Threads may share it."""

    def __init__(self, descriptors: Table, columns: slice, budget: int = BUDGET_BYTES // 2) -> None:
        count, total_width = descriptors.shape
        width = len(range(total_width)[columns])
        dtype = np.int16 if 2 * count * width <= budget // 4 else np.int8
        block_bytes = min(count, _BLOCK_ROWS) * width * np.dtype(dtype).itemsize
        self._blocks = spans(count, _BLOCK_ROWS)
        self._read = partial(_read_block, descriptors, columns, self._blocks, dtype)
        self._cached: Callable[[int], Any] = ChunkCache(self._read, block_bytes)
        self._cached_blocks = budget // block_bytes

    def to(self, vector: Array) -> Array:
        """Return the cosine of every item to a unit vector, by row."""
        vector = vector.astype(np.float32)
        scores = np.empty(self._blocks[-1].stop, np.float32)
        for number, span in enumerate(self._blocks):
            block = self._cached(number) if number < self._cached_blocks else self._read(number)
            scores[span] = block.products(vector)
        return scores


def _read_block(
    descriptors: Table, columns: slice, blocks: list[slice], dtype: type[np.signedinteger[Any]], number: int
) -> Any:
    return _Rounded.of(unit_rows(descriptors[blocks[number]][:, columns].astype(np.float32)), dtype)
