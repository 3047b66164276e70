"""A whole column, held as a small number for each item."""

from collections.abc import Callable
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lsml_dask.arrays import Array
from lsml_dask.metadata.text import folded
from lsml_dask.tables.parquet import is_list


class Coded:
    """An item's code is the place of its value among the distinct `values`, or -1 if it has none.

    A value may be a list. Filters test the distinct `elements`, which are the values themselves where it is not.
    """

    def __init__(self, codes: Array, values: Callable[[], pa.Array], *, has_lists: bool = False) -> None:
        self.codes = codes
        self.has_lists = has_lists
        self._values = values

    @classmethod
    def of(cls, column: pa.ChunkedArray) -> Self:
        if is_list(column.type):
            codes, sets = _distinct_sets(column.combine_chunks())
            return cls(codes, lambda: sets, has_lists=True)
        if pa.types.is_float16(column.type):  # which pyarrow cannot compute with
            column = column.cast(pa.float32())
        if pa.types.is_floating(column.type):  # NaN is no value, and adding 0 makes one value of 0 and -0
            column = pc.if_else(pc.is_nan(column), None, pc.add(column, pa.scalar(0, column.type)))
        coded = column.dictionary_encode().combine_chunks()
        values = coded.dictionary
        return cls(coded.indices.fill_null(-1).to_numpy(), lambda: values)

    @cached_property
    def values(self) -> pa.Array:
        return self._values()

    @cached_property
    def counts(self) -> Array:
        """How many items have each code, and last a 0 for no value."""
        return np.append(np.bincount(self.codes[self.codes >= 0]), 0)

    @cached_property
    def _members(self) -> tuple[pa.Array, Array, Array]:
        """The distinct elements of the lists; and for each place in a list, its element and the list's code."""
        coded = self.values.flatten().dictionary_encode()
        return coded.dictionary, coded.indices.to_numpy(), self.values.value_parent_indices().to_numpy()

    @property
    def elements(self) -> pa.Array:
        return self._members[0] if self.has_lists else self.values

    @cached_property
    def folded_elements(self) -> pa.Array:
        return folded(self.elements)

    @cached_property
    def element_counts(self) -> Array:
        """How many items have each element."""
        counts = np.bincount(self.codes[self.codes >= 0], minlength=len(self.values))
        if not self.has_lists:
            return counts
        elements, members, lists = self._members
        return np.bincount(members, counts[lists], len(elements)).astype(np.int64)

    def codes_having(self, is_chosen: Array) -> Array:
        """Tell for each code, and last for no value, whether it has any of the chosen elements."""
        if not self.has_lists:
            return np.append(is_chosen, False)
        _, members, lists = self._members
        return np.bincount(lists[is_chosen[members]], minlength=len(self.values) + 1) > 0

    def having(self, is_chosen: Array) -> Array:
        """Tell for each item whether it has any of the chosen elements."""
        return self.codes_having(is_chosen)[self.codes]

    def sharing(self, code: int, rows: Array) -> Array:
        """Tell which of these items have the value of a code, or any element of its list. None shares no value."""
        if not self.has_lists:
            return (self.codes[rows] == code) & (code >= 0)
        elements, members, lists = self._members
        is_chosen = np.isin(np.arange(len(elements)), members[lists == code])
        return self.codes_having(is_chosen)[self.codes[rows]]


def _distinct_sets(lists: pa.Array) -> tuple[Array, pa.Array]:
    """Code lists by which elements they hold, in whatever order. An empty list is no value."""
    elements = lists.flatten().dictionary_encode()
    numbers = elements.indices.fill_null(-1).to_numpy().tolist()
    bounds = np.append(0, np.cumsum(lists.value_lengths().fill_null(0))).tolist()
    known: dict[frozenset[int], int] = {}
    codes = np.full(len(lists), -1, np.int32)
    for row in range(len(lists)):
        if members := frozenset(numbers[bounds[row] : bounds[row + 1]]) - {-1}:
            codes[row] = known.setdefault(members, len(known))
    sets = pa.array([sorted(members) for members in known], pa.list_(pa.int32()))
    return codes, pa.ListArray.from_arrays(sets.offsets, elements.dictionary.take(sets.values))
