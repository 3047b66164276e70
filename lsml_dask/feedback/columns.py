"""The columns of label, pair and triplet files, and what their cells mean."""

import math
import re
from collections.abc import Callable
from contextlib import suppress

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from lsml_dask.arrays import Array
from lsml_dask.errors import InputError
from lsml_dask.sources.delimited import ROW
from lsml_dask.sources.sheets import Column

LABEL_COLUMNS = {
    "id": Column(["id", "path", "file", "filename", "file name", "image"]),
    "label": Column(["label", "class", "category"]),
}
PAIR_COLUMNS = {
    "a": Column(["a", "id a", "id1", "image a", "query"]),
    "b": Column(["b", "id b", "id2", "image b", "result"]),
    "similar": Column(["similar", "is similar", "same", "label"], default="1"),
    "weight": Column(["weight"], default="", by_name_only=True),
}
TRIPLET_COLUMNS = {
    "query": Column(["query", "anchor"]),
    "closer": Column(["closer", "nearer", "positive"]),
    "farther": Column(["farther", "further", "negative"]),
}
_VERDICTS = dict.fromkeys(["1", "yes", "y", "true", "similar"], True)
_VERDICTS |= dict.fromkeys(["0", "-1", "−1", "no", "n", "false", "dissimilar"], False)
_THOUSANDS = re.compile(r"[1-9]\d{0,2},\d{3}")


def by_value(cells: pa.ChunkedArray, numbers: Callable[[list[str]], ArrayLike], dtype: type = np.int32) -> Array:
    """A number for each cell, worked out once for each distinct text."""
    coded = cells.combine_chunks().dictionary_encode()
    return np.asarray(numbers(coded.dictionary.to_pylist()), dtype)[coded.indices.to_numpy()]


def verdicts(origin: str, table: pa.Table) -> Array:
    """1 for similar, and 0 for dissimilar."""
    return _parsed(origin, table, "similar", _verdict, "1/0, 1/-1, yes/no, true/false or similar/dissimilar")


def weights(origin: str, table: pa.Table) -> Array:
    """NaN where none is given."""
    return _parsed(origin, table, "weight", _weight, "a number from 0 up, with no separator of thousands")


def _parsed(origin: str, table: pa.Table, column: str, parse: Callable[[str], float], expected: str) -> Array:
    """`parse` gives a negative number for a cell that it cannot read."""
    values = by_value(table[column], lambda cells: [parse(cell.strip().casefold()) for cell in cells], np.float64)
    if len(wrong := table.filter(values < 0)):
        raise InputError(f"{origin}, row {wrong[ROW][0]}: {column} is {wrong[column][0].as_py()!r}. Write {expected}.")
    return values


def _verdict(text: str) -> float:
    with suppress(ValueError):
        text = f"{float(text):g}"
    return _VERDICTS.get(text, -1)


def _weight(text: str) -> float:
    with suppress(ValueError):
        if not _THOUSANDS.fullmatch(text) and math.isfinite(number := float(text.replace(",", "."))):
            return number
    return -1 if text else math.nan
