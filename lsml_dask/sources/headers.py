"""Which column of a table is which: by its header, and failing that by its order and by the ids that it holds."""

import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import dropwhile, takewhile
from typing import NamedTuple

from lsml_dask.errors import InputError
from lsml_dask.sources.delimited import Extent, Row, likeness

SAMPLED_ROWS = 16  # in which ids are looked up, one by one

IsId = Callable[[str], bool]


@dataclass(frozen=True)
class Column:
    names: Sequence[str]  # in order of preference
    default: str | None = None  # what every row holds if the column is absent; without one, the column is required
    by_name_only: bool = False  # a file with no header is never taken to have it
    holds_ids: bool = False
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


def plain(name: str) -> str:
    return "_".join(name.casefold().replace("-", " ").split())


def find_header(head: list[Row], columns: Columns) -> Row | None:
    """The first row that names every required column."""
    required = {key for key, column in columns.items() if column.required}
    return next((row for row in head if required <= _named(row, columns).keys()), None)


def layout_of(head: list[Row], columns: Columns, is_id: IsId | None, *, has_header: bool = False) -> Layout:
    """From the first rows that hold anything. Unless ids can be told by `is_id`, the header must name the columns."""
    if header := find_header(head, columns):
        positions = _positions(header, columns)
        above = [row.number for row in _data_above(header, head, columns, is_id)]
        return Layout(Extent(min(above, default=header.number + 1), len(header.cells)), positions, header)
    required = [key for key, column in columns.items() if column.required]
    body = list(dropwhile(lambda row: len(row.filled) < len(required), head))
    if is_id is None or not body or (has_header and body[0] != head[0]):
        raise _lacking(max(head[:5], key=lambda row: len(row.filled)), columns)
    top = body[:1] if has_header else list(takewhile(lambda row: not _is_like_data(row, body, is_id), body))
    if top and (has_header or len(top) < len(body) or _named(top[0], columns)):
        header = max(reversed(top), key=lambda row: (len(_named(row, columns)), len(row.filled) >= len(required)))
        return _under_other_names(header, [row for row in body if row.number > header.number], columns, is_id)
    return _in_order(body, columns)


def _named(row: Row, columns: Columns) -> dict[str, list[int]]:
    """Where each column's best name stands. A name that is spelt exactly comes first."""
    found: dict[str, list[int]] = {}
    exact, loose = [cell.strip() for cell in row.cells], list(map(plain, row.cells))
    for key, column in columns.items():
        spellings = (own for name in column.names for own in ((name, exact), (plain(name), loose)))
        if match := next(((name, cells) for name, cells in spellings if name in cells), None):
            found[key] = [at for at, cell in enumerate(match[1]) if cell == match[0]]
    return found


def _positions(header: Row, columns: Columns) -> dict[str, int]:
    named = _named(header, columns)
    for first, *others in named.values():
        if others:
            name = header.cells[first].strip()
            raise InputError(f"has two columns called {name!r}, numbers {first + 1} and {others[0] + 1}. Rename one.")
    return {key: places[0] for key, places in named.items()}


def _data_above(header: Row, head: list[Row], columns: Columns, is_id: IsId | None) -> list[Row]:
    """Sorting a sheet can move its header down. Without `is_id`, its rows are told by the suffixes of their files."""
    places = {at: columns[key] for key, at in _positions(header, columns).items() if columns[key].required}
    above, below = head[: head.index(header)], head[head.index(header) + 1 :]
    above = [row for row in above if places.keys() <= set(row.filled)]
    if is_id:
        return [row for row in above if all(is_id(row.cells[at]) for at in places if places[at].holds_ids)]
    suffixes = {own for row in below for at in places if (own := likeness(row.cell(at))).startswith(".")}
    return [row for row in above if any(likeness(row.cells[at]) in suffixes for at in places)]


def _is_like_data(row: Row, body: list[Row], is_id: IsId) -> bool:
    """An item may have been deleted, so a row with no known id is also compared with the rows below."""
    below, first = [other for other in body if other.number > row.number and other.cells != row.cells], row.filled[0]
    return (
        any(is_id(row.cells[at]) for at in row.filled)
        or any(row.cells[at] == other.cell(at) for at in row.filled for other in below)
        or any(likeness(row.cells[first]) == likeness(other.cell(first)) for other in below)
    )


def _under_other_names(header: Row, rows: list[Row], columns: Columns, is_id: IsId) -> Layout:
    """The required columns that the header does not name are taken in order, if that leaves no choice."""
    positions = _positions(header, columns)
    missing = [key for key, column in columns.items() if column.required and key not in positions]
    free = [at for at in header.filled if at not in positions.values()]
    if len(free) != len(missing):
        of_ids = [key for key in missing if columns[key].holds_ids]
        sample = rows[:SAMPLED_ROWS]
        with_ids = [at for at in free if 2 * sum(is_id(row.cell(at)) for row in sample) > len(sample)]
        if len(with_ids) == len(of_ids):
            positions |= zip(of_ids, with_ids, strict=True)
    keys, free = [key for key in missing if key not in positions], [at for at in free if at not in positions.values()]
    if keys and len(free) != len(keys):
        raise _lacking(header, {key: column for key, column in columns.items() if key not in positions})
    positions |= zip(keys, free, strict=False)
    return Layout(Extent(header.number + 1, len(header.cells)), positions, header, missing)


def _in_order(body: list[Row], columns: Columns) -> Layout:
    width = statistics.mode(len(row.cells) for row in body)
    used = {at for row in body for at in row.filled}
    in_order = enumerate(columns.items(), body[0].filled[0])
    positions = {key: at for at, (key, c) in in_order if c.required or (at in used and not c.by_name_only)}
    return Layout(Extent(body[0].number, max(width, max(positions.values()) + 1)), positions, None)


def _lacking(row: Row, columns: Columns) -> InputError:
    named = _named(row, columns)
    missing = [column for key, column in columns.items() if key not in named]
    is_wide = len(row.filled) > sum(column.required for column in columns.values())
    names = " and ".join(repr(column.names[0]) for column in missing if column.required)
    flags = " and ".join(column.flag for column in missing if column.flag and (column.required or is_wide))
    cells = ", ".join(row.cells[at].strip() for at in row.filled)[:300]
    remedy = f"Rename the columns, or say which is meant with {flags}" if flags else "Rename the columns"
    return InputError(f"has no column {names}. It has: {cells}. {remedy}.")
