"""Find the items that the ids in a table name, however a person or another program has written them."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from xxhash import xxh3_64_intdigest

from lsml_dask.arrays import Array
from lsml_dask.errors import InputError, plural
from lsml_dask.ids import Lookup, keys_of, plain_id, respelt

# In place of a row:
UNKNOWN = -1
SEVERAL = -2  # the name could mean more than one item
FORGOTTEN = -3

NO_KEYS = np.empty(0, np.uint64)

_ABSOLUTE = re.compile(r"/|~/|\w+:/")
FILE_SUFFIX = re.compile(r"\.[A-Za-z]\w{1,4}$")
_EXAMPLES = 3

# Yields the ids of all items and the paths of their files, in batches, each with its first row.
Names = Callable[[], Iterable[tuple[int, list[str]]]]


class Match(NamedTuple):
    rows: Array  # for each name: its item's row, or UNKNOWN, SEVERAL or FORGOTTEN
    keys: Array = NO_KEYS  # of the names as they are written
    is_loose: bool = False  # some were matched in a way that depends on which items there are
    guess: str = ""  # the boldest way in which one was, for a warning
    may_hide_forgotten: bool = False  # a name that matched no item could be a forgotten one's, whose file is gone


@dataclass(frozen=True)
class Matcher:
    """Tries an id as it is written, then without the folders in front of it, and then as the end of an item's path."""

    items: Lookup | Callable[[], Lookup]  # sorting their keys may wait until a table is read
    root: str  # what a relative id is relative to
    example: Callable[[], str]  # gives an id of the collection, to show beside one that does not match
    names: Names = tuple
    aliases: Lookup | None = None  # the rows of items by the ids that they had before
    forgotten: Array = field(default_factory=NO_KEYS.copy)  # keys

    @cached_property
    def lookup(self) -> Lookup:
        return self.items() if callable(self.items) else self.items

    def __reduce__(self) -> tuple[object, ...]:
        """Send a task the sorted keys, and neither the listing nor what is cached."""
        return Matcher, (self.lookup, self.root, self.example, self.names, self.aliases, self.forgotten)

    def match(self, names: Sequence[str], *, stems: bool = True) -> Match:
        """Match ids that stand together in a table, where each is evidence of how the others are meant.

        With `stems`, they may all be the names of files without their suffixes.
        """
        keys = keys_of(names)
        rows = self.lookup.meant(keys)
        is_current = rows >= 0
        rows = self._marking_forgotten(rows)
        if is_current.all():
            return Match(rows, keys)
        others = np.flatnonzero(~is_current)
        rows[others] = self._by_key(keys[others])
        paths = list(map(plain_id, names))
        for at in others.tolist():
            paths[at] = respelt(paths[at], self.root)
        unknown = np.flatnonzero(rows == UNKNOWN)
        respelt_keys = keys_of(paths[at] for at in unknown)
        rows[unknown] = self._by_key(respelt_keys)
        is_current[unknown] = self.lookup.meant(respelt_keys) >= 0
        guess = self._match_loosely(rows, names, paths, stems) if (rows == UNKNOWN).any() else ""
        is_loose = bool(((rows >= 0) & ~is_current).any())
        return Match(rows, keys, is_loose, guess, is_loose and len(self.forgotten) > 0)

    def exact(self, ids: Sequence[str]) -> Array:
        """Return the rows of ids that the store itself wrote down, which may be earlier ones."""
        return self._by_key(keys_of(ids)) if ids else np.empty(0, np.int32)

    def _by_key(self, keys: Array) -> Array:
        rows = self.lookup.meant(keys)
        missing = rows < 0
        if self.aliases is not None:
            rows[missing] = self.aliases.meant(keys[missing])
        rows[missing & (Lookup.of(self.forgotten).meant(keys) >= 0)] = FORGOTTEN
        return self._marking_forgotten(rows)

    def item_of(self, cell: str) -> int | None:
        """Return the row that one cell names, to tell a column of ids from the others."""
        row = int(self.match([cell], stems=False).rows[0])
        return None if row == UNKNOWN else row

    def keys_of_rows(self, rows: Array) -> Array:
        return self._keys[rows] if len(rows) else NO_KEYS

    @cached_property
    def _keys(self) -> Array:
        keys = np.empty(self.lookup.keys.shape, np.uint64)
        keys[self.lookup.rows[:]] = self.lookup.keys[:]
        return keys

    def _marking_forgotten(self, rows: Array) -> Array:
        """Mark the rows of forgotten items, which the source may still hold."""
        return np.where((rows >= 0) & np.isin(rows, self._forgotten_rows), FORGOTTEN, rows).astype(np.int32)

    @cached_property
    def _forgotten_rows(self) -> Array:
        return self.lookup.exact(self.forgotten)

    def _match_loosely(self, rows: Array, names: Sequence[str], paths: list[str], stems: bool) -> str:
        """Fill in the unknown rows as far as it is safe. A deleted `a/1.jpg` must not pass for `1.jpg`, or back."""
        may_be_elsewhere = np.array([not name.startswith(f"{self.root}/") or not self.root for name in names])
        guess = _match_below_folders(rows, paths, self.exact, self.root, may_be_elsewhere)
        has_folder = np.array(["/" in path for path in paths])
        is_found = rows != UNKNOWN
        if not (is_found & has_folder).any():
            _fill(rows, paths, self._by_ending, has_folder)
            is_absolute = np.array([bool(_ABSOLUTE.match(path)) for path in paths])
            guess = guess or _match_below_folders(rows, paths, self._by_ending, self.root, is_absolute)
        if not ((is_found & has_folder).any() and (is_found & ~has_folder).any()):  # or bare names are whole ids
            is_file_name = np.array([bool(FILE_SUFFIX.search(path)) for path in paths])
            _fill(rows, paths, self._by_ending, is_file_name & ~has_folder)
        if stems and (rows == UNKNOWN).all():
            _fill(rows, paths, self._by_ending)
            return "as the names of files without their suffixes" if (rows >= 0).any() else ""
        return guess

    def _by_ending(self, paths: Sequence[str]) -> Array:
        hashes, rows = self._endings
        wanted = np.array([_hash(path) for path in paths], np.uint64)
        first = np.searchsorted(hashes, wanted)
        stop = np.searchsorted(hashes, wanted, "right")
        found = np.where(stop > first, SEVERAL, UNKNOWN)
        is_one = stop > first
        is_one[is_one] = rows[first[is_one]] == rows[stop[is_one] - 1]
        found[is_one] = rows[first[is_one]]
        return self._marking_forgotten(found)

    @cached_property
    def _endings(self) -> tuple[Array, Array]:
        """The sorted hashes of every ending of every item's names, and their rows. `a/1.jpg` ends in `1.jpg` or `1`."""
        entry = np.dtype([("hash", np.uint64), ("row", np.int32)])
        blocks = [np.empty(0, entry)]
        for first, names in self.names():
            endings = ((_hash(end), row) for row, name in enumerate(names, first) for end in _endings_of(name))
            blocks.append(np.fromiter(endings, entry))
        entries = np.concatenate(blocks)
        order = np.lexsort([entries["row"], entries["hash"]])
        return entries["hash"][order], entries["row"][order]


def _hash(text: str) -> int:
    return xxh3_64_intdigest(text.encode(errors="surrogatepass"))


def _cuts(path: str) -> list[int]:
    """Return the positions at which a path could lose its leading folders."""
    return [slash.end() for slash in re.finditer("/", path)]


def _endings_of(name: str) -> list[str]:
    path = plain_id(name)
    endings = [path[cut:] for cut in (0, *_cuts(path))]
    if suffix := FILE_SUFFIX.search(path):
        endings += [ending.removesuffix(suffix[0]) for ending in {endings[0], endings[-1]}]
    return endings


def _fill(rows: Array, paths: list[str], find: Callable[[list[str]], Array], among: Array | bool = True) -> None:
    """Look up the paths whose rows are still unknown."""
    if len(unknown := np.flatnonzero((rows == UNKNOWN) & among)):
        rows[unknown] = find([paths[at] for at in unknown])


def _match_below_folders(
    rows: Array, paths: list[str], find: Callable[[list[str]], Array], root: str, among: Array
) -> str:
    """Fill in the rows of paths such as `D:/work/photos/a/1.jpg`, which start with the place where the source lay.

    Returns a warning's words if that place has another name than the source's folder.
    """
    tries = [(at, cut) for at in np.flatnonzero((rows == UNKNOWN) & among).tolist() for cut in _cuts(paths[at])]
    if not tries:
        return ""
    found: dict[int, tuple[str, int]] = {}  # by position: the fewest folders that it must lose, and its row then
    for (at, cut), row in zip(tries, find([paths[at][cut:] for at, cut in tries]).tolist(), strict=True):
        if row != UNKNOWN:
            found.setdefault(at, (paths[at][:cut], row))
    dropped = {paths[at]: "" for at in np.flatnonzero(rows != UNKNOWN)}
    dropped |= {paths[at]: place for at, (place, _) in found.items()}
    named, others = _trusted_places(dropped, paths, root)
    claims = Counter(row for place, row in set(found.values()) if place in others)
    for at, (place, row) in found.items():
        if place in named or place in others:
            rows[at] = SEVERAL if row >= 0 and place in others and claims[row] > 1 else row
    return f"without the leading {min(others)!r}" if others else ""


def _trusted_places(dropped: dict[str, str], paths: list[str], root: str) -> tuple[set[str], set[str]]:
    """Choose the leading folders that may be dropped: those that end in the source's name, and the others.

    `dropped` gives those that each path must lose to match.
    """
    source = os.path.basename(root)
    counts = Counter(dropped.values())
    below = Counter(path[:cut] for path in set(paths) for cut in _cuts(path))
    inside_source = {path[:cut] for path, place in dropped.items() for cut in _cuts(path) if cut > len(place)}
    named = {place for place in counts if f"/{place}".endswith(f"/{source}/")} - inside_source
    beside_source = {place.removesuffix(f"{source}/") for place in named}

    def is_plausible(place: str) -> bool:
        outer = [place[:cut] for cut in _cuts(place)[:-1]]
        if not _ABSOLUTE.match(place):
            outer.append("")
        is_other_folder = any(folder in counts or folder in beside_source - {"/"} for folder in outer)
        is_other_folder |= os.path.isdir(os.path.join(root, place))
        return not is_other_folder and 2 * counts[place] >= below[place]

    return named, {place for place in counts.keys() - named if place and is_plausible(place)}


@dataclass
class Tally:
    """Counts how the ids of one table have matched, to tell the user. It never quotes a forgotten item's."""

    origin: str
    known: int = 0
    missed: Counter[int] = field(default_factory=Counter)  # by UNKNOWN or SEVERAL
    examples: dict[int, list[str]] = field(default_factory=lambda: {UNKNOWN: [], SEVERAL: []})
    guess: str = ""

    def add(self, names: Sequence[str], match: Match) -> None:
        self.guess = self.guess or match.guess
        self.known += int(np.count_nonzero((match.rows >= 0) | (match.rows == FORGOTTEN)))
        for outcome, examples in self.examples.items():
            missed = np.flatnonzero(match.rows == outcome)
            self.missed[outcome] += len(missed)
            if not match.may_hide_forgotten:
                examples += [names[at] for at in missed[:_EXAMPLES] if names[at] not in examples]

    def _shown(self, outcome: int) -> str:
        return ", ".join(map(repr, self.examples[outcome][:_EXAMPLES]))

    def _such_as(self, outcome: int) -> str:
        return f", such as {self._shown(outcome)}" if self.examples[outcome] else ""

    def check(self, matcher: Matcher) -> None:
        """Refuse a table in which no id matches."""
        if self.known or not self.missed.total():
            return
        if self.missed[SEVERAL]:
            has = f"ids like {self._shown(SEVERAL)}, which could each be several items"
        else:
            has = f"ids like {self._shown(UNKNOWN)}"
        example = matcher.example()
        items = f", and the items have ids like {example!r}" if matcher.exact([example])[0] != FORGOTTEN else ""
        raise InputError(f"No id in {self.origin} matches an item. It has {has}{items}.")

    def warnings(self) -> Iterator[str]:
        if self.guess:
            yield f"{self.origin}: its ids were matched {self.guess}."
        if count := self.missed[UNKNOWN]:
            yield f"{self.origin}: {plural(count, 'unknown id')} ignored{self._such_as(UNKNOWN)}."
        if count := self.missed[SEVERAL]:
            yield (
                f"{self.origin}: {plural(count, 'id')} could be several items{self._such_as(SEVERAL)}. "
                "Write each with its folder; until then it is ignored."
            )
