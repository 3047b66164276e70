"""The columns of label, pair and triplet files, and what their cells mean."""

import math
import re
import shlex
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from lsml_dask.arrays import Array
from lsml_dask.errors import InputError
from lsml_dask.sources.delimited import ROW
from lsml_dask.sources.headers import Column, Columns, plain
from lsml_dask.sources.sheets import Sheet

LABEL_COLUMNS = {
    "id": Column(["id", "path", "file", "filename", "file name", "image"], holds_ids=True),
    "label": Column(["label", "class", "category"], flag="--label-column"),
}
PAIR_COLUMNS = {
    "a": Column(["a", "id a", "id1", "image a", "query"], holds_ids=True),
    "b": Column(["b", "id b", "id2", "image b", "result"], holds_ids=True),
    "similar": Column(["similar", "is similar", "same", "label"], default="1", flag="--similar-column"),
    "weight": Column(["weight"], default="", by_name_only=True),
}
TRIPLET_COLUMNS = {
    "query": Column(["query", "anchor"], holds_ids=True),
    "closer": Column(["closer", "nearer", "positive", "pos"], holds_ids=True),
    "farther": Column(["farther", "further", "negative", "neg"], holds_ids=True),
}
SPREADSHEET_ERRORS = frozenset({"#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!", "#NULL!", "#SPILL!"})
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
_THOUSANDS = re.compile(r"[1-9]\d{0,2},\d{3}")


def also_named(columns: Columns, **names: str | None) -> Columns:
    """With the names that the user gave some columns in front of their usual ones."""
    given = {key: replace(columns[key], names=[name, *columns[key].names]) for key, name in names.items() if name}
    return {**columns, **given}


def pair_tables(origin: str, sheet: Sheet) -> Iterator[pa.Table]:
    """With no column of verdicts every pair is similar, so the file is refused if another column might be one."""
    if "similar" in sheet.layout.positions:
        yield from sheet.tables()
        return
    tallies, rows = {at: Counter[float | None]() for at in sheet.others}, 0
    for table in sheet.tables(others=True):
        for at, tally in tallies.items():
            if rows or table[str(at)][:3].to_pylist() != ["0", "1", "2"][: max(len(table), 2)]:  # a data frame's index
                for found in table[str(at)].value_counts().to_pylist():
                    tally[_likely_verdict(found["values"])] += found["counts"]
        rows += len(table)
        yield table
    for at, tally in tallies.items():
        name, is_mostly_verdicts = sheet.others[at], tally[0] + tally[1] > tally[-1]
        if (is_mostly_verdicts and tally[1] < rows) or (_VERDICT_NAMES.search(plain(name)) and tally[None] < rows):
            flag = f"--similar-column {shlex.quote(name)}" if name else "--similar-column, once it has a name"
            raise InputError(
                f"{origin}: column {repr(name) if name else at + 1} looks like a verdict, but every pair would be "
                f"taken as similar. If it is one, give {flag}. If not, add a column 'similar' of ones."
            )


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


def _likely_verdict(cell: str) -> float | None:
    if not (words := plain(cell)):
        return None
    return 1 if _LIKE_YES.fullmatch(words) else 0 if _LIKE_NO.fullmatch(words) else _verdict(cell.strip().casefold())


def _weight(text: str) -> float:
    with suppress(ValueError):
        if not _THOUSANDS.fullmatch(text) and math.isfinite(number := float(text.replace(",", "."))):
            return number
    return -1 if text else math.nan
