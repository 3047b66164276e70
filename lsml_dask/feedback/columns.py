"""The columns of label, pair and triplet files, and what their cells mean."""

import math
import re
import shlex
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from decimal import Decimal
from typing import cast

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from lsml_dask.arrays import Array
from lsml_dask.errors import InputError
from lsml_dask.ids import cell_text
from lsml_dask.settings import Settings
from lsml_dask.tables.delimited import ROW
from lsml_dask.tables.headers import Column, Columns, id_column, plain
from lsml_dask.tables.readings import values_of
from lsml_dask.tables.sheets import Sheet

TRIPLET_COLUMNS = {
    "query": Column(["query", "anchor"], holds_ids=True),
    "closer": Column(["closer", "nearer", "positive", "pos"], holds_ids=True),
    "farther": Column(["farther", "further", "negative", "neg"], holds_ids=True),
}
_VERDICTS = dict.fromkeys(["1", "yes", "y", "true", "similar"], True)
_VERDICTS |= dict.fromkeys(["0", "-1", "−1", "no", "n", "false", "dissimilar"], False)
# Never read as verdicts, but a column of them must not pass unnoticed.
_LIKE_YES = re.compile(
    r"[tx+✓✔]|same|match|relevant|pos(itive)?|good|(accept|like|click)(e?d)?|correct|ja|oui|wahr|vrai"
)
_LIKE_NO = re.compile(
    r"[f✕✗✘]|different|(not?|non|mis|ir|in|un|dis)_?(match|relevant|similar|same|correct|liked?|clicked)"
    r"|neg(ative)?|bad|wrong|reject(ed)?|skip(ped)?|nein|non|falsch|faux"
)
_VERDICT_NAMES = re.compile(
    r"(^|_)(click(ed)?|verdict|judge?ment|relevan(t|ce)|match(es)?|(dis)?similar|different|negative|rejected|rating)$"
)


def label_columns(settings: Settings) -> Columns:
    return {
        "id": id_column(settings),
        "label": Column(["label", "class", "category"], settings.label_column, flag="--label-column"),
    }


def pair_columns(settings: Settings) -> Columns:
    verdicts = ["similar", "is similar", "same", "label"]
    return {
        "a": Column(["a", "id a", "id1", "image a", "query"], holds_ids=True),
        "b": Column(["b", "id b", "id2", "image b", "result"], holds_ids=True),
        "similar": Column(verdicts, settings.similar_column, default="1", flag="--similar-column"),
        "weight": Column(["weight"], default="", by_name_only=True),
    }


def pair_tables(origin: str, sheet: Sheet) -> Iterator[pa.Table]:
    """Yield the rows of a pair file. With no column of verdicts all are similar, so none other may look like one."""
    if "similar" in sheet.layout.positions:
        yield from sheet.tables()
        return
    tallies = {at: Counter[float | None]() for at in sheet.others}  # of what `_likely_verdict` says
    rows = 0
    for table in sheet.tables(others=tallies):
        for at, tally in tallies.items():
            if rows or not _is_frame_index(table[str(at)]):
                for found in table[str(at)].value_counts().to_pylist():
                    tally[_likely_verdict(found["values"])] += found["counts"]
        rows += len(table)
        yield table
    for at, tally in tallies.items():
        name = sheet.others[at]
        holds_verdicts = tally[0] + tally[1] > tally[-1] and tally[1] < rows
        is_named_so = _VERDICT_NAMES.search(plain(name)) and tally[None] < rows
        if holds_verdicts or is_named_so:
            flag = f"--similar-column {shlex.quote(name)}" if name else "--similar-column, once it has a name"
            raise InputError(
                f"{origin}: column {repr(name) if name else at + 1} looks like a verdict, but every pair would be "
                f"taken as similar. If it is one, give {flag}. If not, add a column 'similar' of ones."
            )


def _is_frame_index(cells: pa.ChunkedArray) -> bool:
    """Tell whether a column counts 0, 1, 2, as the index of a saved data frame does."""
    return len(cells) > 1 and cells[:3].to_pylist() == ["0", "1", "2"][: len(cells)]


def are_verdicts(cells: pa.ChunkedArray) -> bool:
    """Tell whether a column of any type holds nothing but what looks like verdicts."""
    return all(_likely_verdict(cell_text(value)) != -1 for value in cells.to_pylist())


def by_value(cells: pa.ChunkedArray, numbers: Callable[[list[str]], ArrayLike], dtype: type = np.int32) -> Array:
    """Give each cell a number, which is worked out once for each distinct text."""
    coded = cells.combine_chunks().dictionary_encode()
    return np.asarray(numbers(coded.dictionary.to_pylist()), dtype)[coded.indices.to_numpy()]


def verdicts(origin: str, table: pa.Table) -> Array:
    """Read the verdicts, as 1 for similar and 0 for dissimilar."""
    return _parsed(origin, table, "similar", _verdict, "1/0, 1/-1, yes/no, true/false or similar/dissimilar")


def weights(origin: str, table: pa.Table) -> Array:
    """Read the weights, with NaN where none is given."""
    return _parsed(origin, table, "weight", _weight, "a number from 0 up, with no separator of thousands")


def _parsed(origin: str, table: pa.Table, column: str, parse: Callable[[str], float], expected: str) -> Array:
    """Parse a column, and refuse the first cell for which `parse` gives a negative number."""
    values = by_value(table[column], lambda cells: [parse(cell.strip().casefold()) for cell in cells], np.float64)
    if len(wrong := table.filter(values < 0)):
        raise InputError(f"{origin}, row {wrong[ROW][0]}: {column} is {wrong[column][0].as_py()!r}. Write {expected}.")
    return values


def _verdict(text: str) -> float:
    with suppress(ValueError):
        text = f"{float(text):g}"
    return _VERDICTS.get(text, -1)


def _likely_verdict(cell: str) -> float | None:
    """Return 1 or 0 for a cell that looks like a verdict, -1 for any other, and None for an empty one."""
    if not (words := plain(cell)):
        return None
    if _LIKE_YES.fullmatch(words):
        return 1
    return 0 if _LIKE_NO.fullmatch(words) else _verdict(cell.strip().casefold())


def _weight(text: str) -> float:
    with suppress(ValueError):
        if math.isfinite(number := float(text)):
            return number
    if len(meanings := values_of(text, "number")) == 1:
        return float(cast(Decimal, meanings.pop()))
    return -1 if text else math.nan
