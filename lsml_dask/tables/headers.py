"""Which column of a table is which: by the user's word, by its header, or else by its order and the ids it holds."""

import re
import statistics
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import dropwhile, takewhile
from typing import NamedTuple

from lsml_dask.errors import InputError
from lsml_dask.settings import Settings
from lsml_dask.tables.delimited import Extent, Row

SAMPLED_ROWS = 16  # in which ids are looked up, one by one
PATH_NAMES = ("path", "file", "filename", "file name", "filepath", "file path", "image", "image path")
ADDRESS_NAMES = ("url", "image url")

# Gives a number for the item that a cell names, or None if it names none.
ItemOf = Callable[[str], int | None]


@dataclass(frozen=True)
class Column:
    """A column that a reader looks for."""

    names: Sequence[str]  # its usual ones, in order of preference
    named: str | None = None  # what the user called it, which beats all of those
    default: str | None = None  # what every row holds if the column is absent; without one, the column is required
    by_name_only: bool = False  # it is never taken by its place or by what it holds
    holds_ids: bool = False
    may_be_shared: bool = False  # it may be a column that the user has named as something else
    flag: str = ""  # that names it

    @property
    def required(self) -> bool:
        return self.default is None


Columns = Mapping[str, Column]


class Layout(NamedTuple):
    extent: Extent
    positions: dict[str, int]  # of the columns that are present
    header: Row | None
    guessed: Sequence[str] = ()  # the columns that the header calls something else


def id_column(settings: Settings) -> Column:
    """Describe the column of ids in a table of labels or metadata. It is the one that a catalogue would use."""
    paths = [settings.path_column] if settings.path_column else []
    names = ["id", *paths, *PATH_NAMES, *ADDRESS_NAMES, "SourceFile"]
    return Column(names, settings.id_column, holds_ids=True, flag="--id-column")


def plain(name: str) -> str:
    """Return a column's name without the differences of letter case, spaces, hyphens and Unicode form."""
    return "_".join(unicodedata.normalize("NFC", name).casefold().replace("-", " ").split())


def spelt(name: str, present: Sequence[str], where: str) -> str:
    """Return the column that a user's name means, and refuse a name that means none."""
    if places := _places(name, present):
        return present[places[0]]
    raise InputError(f"{where} has no column {name!r}. It has: {', '.join(present) or 'none'}.")


def find_header(head: list[Row], columns: Columns, *, named_only: bool = False) -> Row | None:
    """Find the first row that names every required column; with `named_only`, by the user's names where given."""
    required = {key for key, column in columns.items() if column.required}
    names = [column.named for column in columns.values() if column.named and named_only]
    for row in head:
        if required <= _candidates(row, columns).keys() and all(_places(name, row.cells) for name in names):
            return row
    return None


def layout_of(head: list[Row], columns: Columns, item_of: ItemOf | None, *, has_header: bool = False) -> Layout:
    """Find the columns from the first rows that hold anything. Without `item_of`, the header must name them."""
    if header := find_header(head, columns):
        positions = _positions(header, head, columns, item_of)
        above = _data_above(header, head, {at: columns[key] for key, at in positions.items()}, item_of)
        first_row = above[0].number if above else header.number + 1
        return Layout(Extent(first_row, len(header.cells)), positions, header)
    required = sum(column.required for column in columns.values())
    body = list(dropwhile(lambda row: len(row.filled) < required, head))
    needs_names = any(column.required and column.by_name_only for column in columns.values())
    if item_of is None or needs_names or not body or (has_header and body[0] != head[0]):
        raise _lacking(max(head[:5], key=lambda row: len(row.filled)), columns)
    top = body[:1] if has_header else list(takewhile(lambda row: not _is_like_data(row, body, item_of), body))
    if top and (has_header or len(top) < len(body) or _candidates(top[0], columns)):
        header = max(reversed(top), key=lambda row: (len(_candidates(row, columns)), len(row.filled) >= required))
        return _under_other_names(header, body, columns, item_of)
    return _in_order(body, columns)


def _places(name: str, cells: Sequence[str]) -> list[int]:
    """Find the cells that are spelt exactly as a name, or else those that differ only as `plain` allows."""
    exact = [at for at, cell in enumerate(cells) if cell.strip() == name]
    wanted = plain(name)
    return exact or [at for at, cell in enumerate(cells) if len(cell) < 200 and plain(cell) == wanted]


def _candidates(row: Row, columns: Columns) -> dict[str, list[list[int]]]:
    """For each column that a row names, list where each of its names stands, the best name first.

    A column that the user has named has no other candidate, and is not guessed to be anything else.
    """
    named = {key: _places(column.named, row.cells) for key, column in columns.items() if column.named}
    taken = [at for places in named.values() for at in places]
    present = set(map(plain, row.cells))
    found = {}
    for key, column in columns.items():
        usual = [_places(name, row.cells) for name in column.names if plain(name) in present]
        free = [places for places in usual if column.may_be_shared or places[0] not in taken]
        if candidates := [named[key]] if named.get(key) else free:
            found[key] = candidates
    return found


def _sample(header: Row, head: list[Row]) -> list[Row]:
    return [row for row in head if row.number > header.number][:SAMPLED_ROWS]


def _count_ids(header: Row, head: list[Row], at: int, item_of: ItemOf) -> int:
    return sum(item_of(row.cell(at)) is not None for row in _sample(header, head))


def _surely_ids(header: Row, head: list[Row], at: int, item_of: ItemOf) -> bool:
    """Tell whether every sampled cell names an item. Numbers may do so by chance, as an export's own do."""
    cells = [row.cell(at).strip() for row in _sample(header, head)]
    return not all(map(str.isdigit, cells)) and all(item_of(cell) is not None for cell in cells)


def _positions(header: Row, head: list[Row], columns: Columns, item_of: ItemOf | None) -> dict[str, int]:
    """Place the columns that a header names. Of several usual names for ids, the one that holds the most wins."""
    positions = {}
    for key, candidates in _candidates(header, columns).items():
        has_rivals = columns[key].holds_ids and len(candidates) > 1
        if item_of and has_rivals and not _surely_ids(header, head, candidates[0][0], item_of):
            candidates.sort(key=lambda places: -_count_ids(header, head, places[0], item_of))
            _check_agreement(header, head, [places[0] for places in candidates], item_of)
        first, *others = candidates[0]
        if others:
            name = header.cells[first].strip()
            raise InputError(f"has two columns called {name!r}, numbers {first + 1} and {others[0] + 1}. Rename one.")
        positions[key] = first
    return positions


def _check_agreement(header: Row, head: list[Row], places: list[int], item_of: ItemOf) -> None:
    """Refuse a table in which the two likeliest columns of ids mostly name different items."""
    first, second = places[:2]
    sample = _sample(header, head)
    items = [{item_of(row.cell(first)), item_of(row.cell(second))} - {None} for row in sample]
    if 2 * sum(len(named) == 2 for named in items) > len(sample):
        raise InputError(
            f"has the columns {header.cells[first].strip()!r} and {header.cells[second].strip()!r}, which name "
            "different items. Say which holds the ids with --id-column, or rename the other."
        )


def _likeness(cell: str) -> str:
    """Return what the ids of one column tend to share: a file's suffix, or all but the digits."""
    cell = cell.strip().casefold()
    suffix = re.search(r"\.[a-z]\w{1,3}$", cell)
    return suffix[0] if suffix else re.sub(r"\d+", "0", cell)


def _data_above(header: Row, head: list[Row], columns: dict[int, Column], item_of: ItemOf | None) -> list[Row]:
    """Find the rows that sorting has moved above the header: by their ids, or else by the suffixes of their files."""
    required = [at for at, column in columns.items() if column.required]
    above = [row for row in head if row.number < header.number and set(required) <= set(row.filled)]
    if item_of:
        of_ids = [at for at in required if columns[at].holds_ids]
        return [row for row in above if all(item_of(row.cells[at]) is not None for at in of_ids)]
    below = {_likeness(row.cell(at)) for row in head if row.number > header.number for at in required}
    suffixes = {likeness for likeness in below if likeness.startswith(".")}
    return [row for row in above if any(_likeness(row.cells[at]) in suffixes for at in required)]


def _is_like_data(row: Row, body: list[Row], item_of: ItemOf) -> bool:
    """Tell data from a header. An item may have been deleted, so a row is also compared with the rows below it."""
    below = [other for other in body if other.number > row.number and other.cells != row.cells]
    first = row.filled[0]
    return (
        any(item_of(row.cells[at]) is not None for at in row.filled)
        or any(row.cells[at] == other.cell(at) for at in row.filled for other in below)
        or any(_likeness(row.cells[first]) == _likeness(other.cell(first)) for other in below)
    )


def _under_other_names(header: Row, body: list[Row], columns: Columns, item_of: ItemOf) -> Layout:
    """Take the required columns that the header does not name by their ids and in order, if that leaves no choice."""
    positions = _positions(header, body, columns, item_of)
    missing = [key for key, column in columns.items() if column.required and key not in positions]
    free = [at for at in header.filled if at not in positions.values()]
    if len(free) != len(missing):
        with_ids = [at for at in free if 2 * _count_ids(header, body, at, item_of) > len(_sample(header, body))]
        of_ids = [key for key in missing if columns[key].holds_ids]
        if len(with_ids) == len(of_ids):
            positions |= zip(of_ids, with_ids, strict=True)
    unplaced = [key for key in missing if key not in positions]
    free = [at for at in free if at not in positions.values()]
    if unplaced and len(free) != len(unplaced):
        raise _lacking(header, {key: column for key, column in columns.items() if key not in positions})
    positions |= zip(unplaced, free, strict=False)
    return Layout(Extent(header.number + 1, len(header.cells)), positions, header, missing)


def _in_order(body: list[Row], columns: Columns) -> Layout:
    """Take the columns of a table with no header in their order."""
    used = {at for row in body for at in row.filled}
    positions = {}
    for at, (key, column) in enumerate(columns.items(), body[0].filled[0]):
        if column.required or (at in used and not column.by_name_only):
            positions[key] = at
    width = max(statistics.mode(len(row.cells) for row in body), max(positions.values()) + 1)
    return Layout(Extent(body[0].number, width), positions, None)


def _lacking(row: Row, columns: Columns) -> InputError:
    """Say which columns a would-be header lacks, and which flags name them."""
    found = _candidates(row, columns)
    missing = [column for key, column in columns.items() if key not in found]
    is_wide = len(row.filled) > sum(column.required for column in columns.values())
    names = " and ".join(repr(column.named or column.names[0]) for column in missing if column.required)
    flags = " and ".join(column.flag for column in missing if column.flag and (column.required or is_wide))
    cells = ", ".join(row.cells[at].strip() for at in row.filled)[:300]
    remedy = f"Rename the columns, or say which is meant with {flags}" if flags else "Rename the columns"
    return InputError(f"has no column {names}. It has: {cells}. {remedy}.")
