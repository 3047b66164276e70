"""Small operations on NumPy arrays and row numbers, which every layer uses."""

from collections.abc import Iterable, Iterator
from itertools import accumulate, pairwise
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from lsml_dask.errors import InputError

Array = NDArray[Any]
Rows = slice | Array

BLOCK_BYTES = 16 << 20
_SEARCH_ROWS = 1 << 16
_FEW_KEYS = 48
MAX_MAGNITUDE = 1e15  # squared distances must fit float32


class Table(Protocol):
    """Rows that can be read by slice or by number, wherever they live. A NumPy array is one."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype[Any]: ...

    def __getitem__(self, rows: Rows, /) -> Array: ...


class WritableTable(Table, Protocol):
    def __setitem__(self, part: slice, block: Array, /) -> None: ...


def spans(stop: int, size: int, start: int = 0) -> list[slice]:
    """Cut a range of rows into consecutive slices of `size` rows."""
    return [slice(first, min(first + size, stop)) for first in range(start, stop, size)]


def spans_of(sizes: Iterable[int]) -> list[slice]:
    """Return consecutive slices of these sizes."""
    return [slice(start, stop) for start, stop in pairwise(accumulate(map(int, sizes), initial=0))]


def block_rows(width: int) -> int:
    """Return how many rows of this width make a block that is cheap to hold, even in float64."""
    return max(1, BLOCK_BYTES // (8 * max(width, 1)))


def row_numbers(rows: Rows, length: int) -> Array:
    return np.arange(*rows.indices(length)) if isinstance(rows, slice) else np.asarray(rows)


def as_slice(rows: Array) -> Rows:
    """Turn consecutive rows into a slice, which is quicker to read by. Other rows stay as they are."""
    is_run = rows.ndim == 1 and len(rows) and rows[-1] - rows[0] == len(rows) - 1 and (np.diff(rows) == 1).all()
    return slice(int(rows[0]), int(rows[-1]) + 1) if is_run else rows


def stable_order(keys: Array) -> Array:
    """Argsort keys that are not negative. NumPy sorts narrow integers by radix, several times faster."""
    return np.argsort(keys.astype(np.min_scalar_type(keys.max(initial=0))), kind="stable")


def groups(keys: Array) -> Iterator[tuple[int, Array]]:
    """Yield each distinct key, in rising order, with the positions that hold it."""
    if len(keys) <= _FEW_KEYS:  # one query groups a handful of keys several times over
        found: dict[int, list[int]] = {}
        for at, key in enumerate(keys.tolist()):
            found.setdefault(key, []).append(at)
        yield from ((key, np.array(found[key])) for key in sorted(found))
        return
    order = stable_order(keys)
    ordered = keys[order]
    bounds = [0, *(np.flatnonzero(ordered[1:] != ordered[:-1]) + 1).tolist(), len(keys)]
    for start, stop in pairwise(bounds):
        yield int(ordered[start]), order[start:stop]


def insertion_points(table: Table, values: Array) -> Array:
    """Do as `np.searchsorted` does in a sorted table, reading only the blocks on the way to the values."""
    points = np.empty(len(values), np.int64)

    def search(first: int, stop: int, sought: Array) -> None:
        if first >= stop or not len(sought):
            points[sought] = min(first * _SEARCH_ROWS, table.shape[0])
            return
        middle = (first + stop) // 2
        block = table[middle * _SEARCH_ROWS : (middle + 1) * _SEARCH_ROWS]
        at = np.searchsorted(block, values[sought])
        points[sought] = middle * _SEARCH_ROWS + at
        search(first, middle, sought[at == 0])
        search(middle + 1, stop, sought[at == len(block)])

    search(0, -(-table.shape[0] // _SEARCH_ROWS), np.argsort(values))  # in order, the search stays in the cache
    return points


def sample_rows(length: int, count: int, seed: int) -> Array:
    return np.sort(np.random.default_rng(seed).choice(length, min(count, length), replace=False))


def check_finite(block: Array, name: str, rows: Array | None = None) -> None:
    """Refuse NaN, infinity and absurd magnitudes, naming the first such row. `rows` numbers those of the block."""
    if block.size and not max(-float(block.min()), float(block.max())) <= MAX_MAGNITUDE:
        at = np.argwhere(~(np.abs(block.astype(np.float64)) <= MAX_MAGNITUDE))[0]
        raise InputError(
            f"{name}: row {at[0] if rows is None else rows[at[0]]} holds {block[tuple(at)]}. Remove or mend the rows "
            f"with NaN, infinity or a value beyond ±{MAX_MAGNITUDE:g}."
        )
