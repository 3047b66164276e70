"""What tells a forgotten item wherever it is in a store: the ids that it had, and its content."""

from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np

from lsml_dask.arrays import Array
from lsml_dask.errors import DamagedStore, InputError
from lsml_dask.ids import SPELLING_MASK, Lookup, fingerprints, keys_of
from lsml_dask.index.finding import spellings
from lsml_dask.storage import clicks, schema
from lsml_dask.storage.commits import SEGMENTS, Commit, Forgotten, as_hex, from_hex
from lsml_dask.storage.generations import Generation
from lsml_dask.storage.overlap import overlapped
from lsml_dask.storage.segments import Segment
from lsml_dask.storage.store import Store
from lsml_dask.storage.tables import KeptTable

_SHORTEST_UNQUOTED = 5  # an id such as 7 is told in a sentence only by its quotes


@dataclass(frozen=True)
class Traces:
    items: list[Forgotten]  # what the commit records
    prints: Array  # the fingerprint of each id and stamp under which a segment holds them
    names: frozenset[str]  # their ids, as far as those are known as text
    twins: list[str]  # the ids of other items with the same content, which stay

    @property
    def keys(self) -> Array:
        return from_hex(key for item in self.items for key in item.keys)

    def cover(self, keys: Array, stamps: Array) -> Array:
        """Tell which of these stored items are to be erased. One with a stamp of 0 has been erased already."""
        contents = from_hex(content for item in self.items for content in item.contents)
        by_content = np.isin(stamps, contents) | np.isin(fingerprints(keys, stamps), self.prints)
        return (np.isin(keys, self.keys) | by_content) & (stamps != 0)

    def are_named(self, ids: Iterable[str]) -> Array:
        """Tell which of these ids are theirs, in any spelling."""
        return np.isin(keys_of(ids) | SPELLING_MASK, self.keys | SPELLING_MASK)

    def are_mentioned(self, text: str) -> bool:
        return any(repr(name) in text or (len(name) >= _SHORTEST_UNQUOTED and name in text) for name in self.names)


class _Row(NamedTuple):
    """What tells one row of a segment."""

    id: str
    key: int
    stamp: int
    contents: frozenset[int]


class _Store:
    """The parts of a store in which items are looked for."""

    def __init__(self, store: Store, head: Commit) -> None:
        self.store = store
        self.head = head
        self.current = list(store.current_generations(head).values())
        self.generations = [store.at(kept.path) for view in head.all_views.values() for kept in view.kept]
        self.segments = [Segment(store.files, path) for path in store.folders(SEGMENTS)]
        self.in_use = {entry.path for generation in self.generations for entry in generation.manifest.segments}

    def rows_with(self, keys: set[int], contents: set[int]) -> list[_Row]:
        """Return the rows of all segments that have one of these keys or contents."""
        wanted_keys = _array(keys)
        wanted_contents = _array(contents)

        def of(segment: Segment) -> list[_Row]:
            try:
                return _rows_of(segment, wanted_keys, wanted_contents)
            except DamagedStore:
                if segment.path in self.in_use:
                    raise
                return []  # unfinished, and deleted whole

        return list(chain.from_iterable(overlapped(of, self.segments)))

    def aliases(self) -> list[tuple[Array, Array]]:
        return [(generation.aliases.earlier, generation.aliases.present) for generation in self.generations]


def _array(hashes: Iterable[int]) -> Array:
    return np.array(sorted(hashes), np.uint64)


def _rows_of(segment: Segment, keys: Array, contents: Array) -> list[_Row]:
    rows = segment.rows_with(keys, contents)
    if not len(rows):
        return []
    columns = (segment[spec][rows].tolist() for spec in (schema.IDS, schema.KEYS, schema.STAMPS))
    found = zip(*columns, segment.contents()[rows].tolist(), strict=True)
    return [_Row(name, key, stamp, frozenset(filter(None, content))) for name, key, stamp, content in found]


def find_traces(store: Store, head: Commit, names: Sequence[str]) -> Traces:
    """Find all that tells the named items. An id that the store has never heard of is refused."""
    parts = _Store(store, head)
    named = _keys_meant(parts, names)
    if unknown := [name for name in names if name not in named]:
        raise InputError(f"No view or generation holds an item with the id {unknown[0]!r}. Nothing was erased.")
    earlier = [item for item in head.forgotten if set(item.keys) & set(as_hex(named.values()))]
    keys = set(named.values()) | set(from_hex(key for item in earlier for key in item.keys).tolist())
    keys = _with_other_ids(parts, keys)

    contents = set(from_hex(content for item in earlier for content in item.contents).tolist())
    rows = parts.rows_with(keys, contents)
    while more := {content for row in rows for content in row.contents} - contents:  # each recipe has its own hash
        contents |= more
        rows = parts.rows_with(keys, contents)

    twins = _twins(parts, [row for row in rows if row.key not in keys], rows, _array(keys))
    shared = {content for twin in twins for content in twin.contents}
    shared |= {content for row in rows if row.contents & shared for content in row.contents}
    erased = [row for row in rows if row.key in keys or not row.contents & shared]
    other_keys = _array({row.key for row in erased} - keys)
    keys |= set(other_keys[~_is_anothers(parts, other_keys, erased)].tolist())
    keys = _with_other_ids(parts, keys)

    prints = fingerprints(*np.array([(row.key, row.stamp) for row in erased], np.uint64).reshape(-1, 2).T)
    items = _by_item(parts, keys, [row._replace(contents=row.contents - shared) for row in erased], earlier)
    texts = frozenset([*names, *(row.id for row in erased if row.key in keys)])
    return Traces(items, prints, texts, sorted({twin.id for twin in twins}))


def _keys_meant(parts: _Store, names: Sequence[str]) -> dict[str, int]:
    """Return the key of each id that is or was an item's, or stands in a table, a click or the skipped list."""
    roots = sorted({generation.manifest.root for generation in parts.current})
    meant = {name: [spelling for root in roots for spelling in spellings(name, root)] for name in names}
    alike = keys_of(chain.from_iterable(meant.values())) | SPELLING_MASK

    def candidates(keys: Array) -> Array:
        return keys[np.isin(keys | SPELLING_MASK, alike)]

    layers = {layer.path: layer for each in parts.generations for layer in (each.fitted, *each.layers)}.values()
    of_items = [parts.head.forgotten_keys, *(earlier for earlier, _ in parts.aliases())]
    of_items += overlapped(lambda layer: candidates(layer[schema.LOOKUP_KEYS][:]), layers)
    of_items += overlapped(lambda segment: candidates(_keys_if_whole(segment)), parts.segments)
    found = _among(meant, of_items)
    if len(found) < len(meant):
        found = _among(meant, list(map(candidates, _other_keys(parts)))) | found
    return found


def _keys_if_whole(segment: Segment) -> Array:
    with suppress(DamagedStore):
        return segment[schema.KEYS][:]
    return _array([])


def _other_keys(parts: _Store) -> Iterable[Array]:
    for generation in parts.generations:
        yield _array(skip.key for skip in generation.skips())
    manifests = [generation.manifest for generation in parts.generations]
    for path in {path for manifest in manifests for path in (*manifest.metadata, *manifest.given_tables)}:
        yield KeptTable(parts.store.files, path).lookup.keys[:]
    for view in parts.head.all_views:
        store = Store(parts.store.files, view)
        yield keys_of(
            name for entry in clicks.read_batches(store, 1, clicks.count_batches(store)) for name in entry.ids
        )


def _among(meant: dict[str, list[str]], keys: list[Array]) -> dict[str, int]:
    lookup = Lookup.of(np.unique(np.concatenate([_array([]), *keys])))
    rows = {name: lookup.find(spelt) for name, spelt in meant.items()}
    return {name: int(lookup.keys[found[found >= 0]][0]) for name, found in rows.items() if (found >= 0).any()}


def _with_other_ids(parts: _Store, keys: set[int]) -> set[int]:
    """Add the ids that these items were renamed from or to, but for one that another item has taken since."""
    while True:
        known = _array(keys)
        more: set[int] = set()
        for generation in parts.generations:
            earlier = generation.aliases.earlier
            present = generation.aliases.present
            touched = np.isin(earlier, known) | np.isin(present, known)
            earlier = earlier[touched]
            present = present[touched]
            is_given_up = generation.rows_of(earlier) < 0
            is_given_up &= ~np.any(
                [(each.rows_of(earlier) >= 0) & (each.rows_of(present) >= 0) for each in parts.current], axis=0
            )
            more |= {*earlier[is_given_up].tolist(), *present[is_given_up].tolist()}
        if more <= keys:
            return keys
        keys = keys | more


def _held_by(generation: Generation, rows: list[_Row]) -> list[_Row]:
    """Return those of these rows that are items of the generation, each once."""
    rows = list({(row.key, row.stamp): row for row in rows}.values())
    found = generation.rows_of(np.array([row.key for row in rows], np.uint64))
    stamps = generation[schema.STAMPS][found.clip(0)].tolist()
    return [row for row, at, stamp in zip(rows, found.tolist(), stamps, strict=True) if at >= 0 and stamp == row.stamp]


def _twins(parts: _Store, others: list[_Row], rows: list[_Row], keys: Array) -> list[_Row]:
    """Return the current items that have the content under another id, and are not just the item renamed.

    That shows in a generation that has the content twice, or that has both ids.
    """
    twice: set[int] = set()
    for generation in parts.generations if others else []:
        counts = Counter(content for row in _held_by(generation, rows) for content in row.contents)
        twice |= {content for content, count in counts.items() if count > 1}
    twins = []
    for generation in parts.current if others else []:
        has_named = (generation.rows_of(keys) >= 0).any()
        twins += [row for row in _held_by(generation, others) if has_named or row.contents & twice]
    return twins


def _is_anothers(parts: _Store, keys: Array, erased: list[_Row]) -> Array:
    """Tell which of these ids, under which the content once stood, a current item with other content has now."""
    is_taken = np.zeros(len(keys), bool)
    for generation in parts.current if len(keys) else []:
        going = _array(row.key for row in _held_by(generation, erased))
        is_taken |= (generation.rows_of(keys) >= 0) & ~np.isin(keys, going)
    return is_taken


def _by_item(parts: _Store, keys: set[int], rows: list[_Row], earlier: list[Forgotten]) -> list[Forgotten]:
    """Group the keys and contents by item, so that each item's erasure can be undone by itself."""
    links = [{key} for key in keys]
    links += [{*row.contents, *({row.key} & keys)} for row in rows]
    links += [set(from_hex([*item.keys, *item.contents]).tolist()) for item in earlier]
    for before, after in parts.aliases():
        both = np.isin(before, _array(keys)) & np.isin(after, _array(keys))
        links += map(set, zip(before[both].tolist(), after[both].tolist(), strict=True))
    group_of: dict[int, frozenset[int]] = {}
    for link in links:
        group = frozenset(link).union(*(group_of.get(number, ()) for number in link))
        group_of |= dict.fromkeys(group, group)
    groups = sorted(set(group_of.values()), key=min)
    return [Forgotten(keys=as_hex(group & keys), contents=as_hex(group - keys)) for group in groups if group & keys]


def forgotten_items(store: Store, head: Commit, names: Sequence[str]) -> list[Forgotten]:
    """Return the records of these forgotten items, by any id that each had."""
    roots = sorted({generation.manifest.root for generation in store.current_generations(head).values()})
    found = _among(
        {name: [spelt for root in roots for spelt in spellings(name, root)] for name in names}, [head.forgotten_keys]
    )
    if unknown := [name for name in names if name not in found]:
        raise InputError(f"No item with the id {unknown[0]!r} is forgotten.")
    return [item for item in head.forgotten if set(item.keys) & set(as_hex(found.values()))]
