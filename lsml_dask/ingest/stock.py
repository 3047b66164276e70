"""The stock: what the store holds already, and could use again in place of describing an item.

It lies in the segments of other views, of older generations and of killed runs, and in rows that fell out of use.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from lsml_dask.arrays import Array, Table, spans
from lsml_dask.compute.keys import matched, sort_keys
from lsml_dask.compute.tables import Derived
from lsml_dask.compute.workspace import Workspace
from lsml_dask.errors import DamagedStore
from lsml_dask.ids import Lookup, fingerprints
from lsml_dask.index.gathered import Segments, live_rows, whole_segments
from lsml_dask.ingest.facets import lacking_facets, same_facets
from lsml_dask.numbering import Numbering
from lsml_dask.storage import schema
from lsml_dask.storage.commits import SEGMENTS, Commit
from lsml_dask.storage.locations import is_url
from lsml_dask.storage.manifests import Recipe, SegmentEntry
from lsml_dask.storage.overlap import overlapped
from lsml_dask.storage.segments import Segment
from lsml_dask.storage.store import Store

_SEGMENTS_A_TASK = 32
_DIGESTS_IN_MEMORY = 1 << 22


class Shelved(NamedTuple):
    """A segment of the stock."""

    entry: SegmentEntry
    lacking: tuple[int, ...]  # which of the wanted facets it does not have
    is_exact: bool  # whether it has just those facets, in their order, so that its rows serve as they are
    created: float = 0.0


class KnownFiles(NamedTuple):
    """The rows of the stock that have every facet, by the digests of their files."""

    lookup: Lookup
    members: Table

    def in_memory(self) -> "KnownFiles":
        """Read the whole lookup, unless it is huge, since a task asks for one file at a time."""
        if self.members.shape[0] > _DIGESTS_IN_MEMORY:
            return self
        return KnownFiles(Lookup(self.lookup.keys[:], self.lookup.rows[:]), self.members)

    def has(self, digest: int) -> bool:
        return bool(self.lookup.exact(np.array([digest], np.uint64))[0] >= 0)

    def members_of(self, digests: Array) -> Array:
        return self.members[self.lookup.exact(digests)]


@dataclass(frozen=True)
class Stock:
    workspace: Workspace
    store: Store
    shelved: list[Shelved]  # those in use come first, numbered as their generation does; then the most useful
    in_use: int  # how many those are. A commit vouches for them, and for no other.
    members: Numbering  # the rows that are on offer

    @classmethod
    def of(
        cls,
        workspace: Workspace,
        store: Store,
        head: Commit,
        recipe: Recipe,
        used: list[SegmentEntry],
        taken: Numbering,
    ) -> "Stock":
        """Take stock for a run that has the rows `taken` of the segments `used`, and needs more."""
        passed_over = {*head.condemned, *(entry.path for entry in used)}
        paths = [path for path in store.folders(SEGMENTS) if path not in passed_over]
        forgotten = head.forgotten_keys, head.forgotten_contents
        others = filter(None, _each(workspace, store, _shelved, paths, recipe, *forgotten))
        # An item that was decoded anew is in two segments, and the later one counts.
        ranked = sorted(others, key=lambda found: (not found.is_exact, len(found.lacking), -found.created))
        shelved = [*(Shelved(entry, (), True) for entry in used), *ranked]
        rows_in_use = whole_segments(used)
        places_taken = Numbering.of_runs(rows_in_use.rank(taken.firsts), np.diff(taken.bounds))
        unused = rows_in_use.without(places_taken).numbers()
        offered = Numbering.joined([whole_segments((found.entry for found in ranked), len(used)), unused])
        return cls(workspace, store, shelved, len(used), offered)

    @property
    def entries(self) -> list[SegmentEntry]:
        return [found.entry for found in self.shelved]

    @property
    def segments(self) -> Segments:
        return Segments.of(self.store.files, self.entries)

    def within(self, members: Numbering, is_wanted: Callable[[Shelved], bool]) -> Numbering:
        """Return the places of those of these members that lie in a wanted segment."""
        wanted = np.array([*map(is_wanted, self.shelved), False])  # the last entry serves runs of none
        return Numbering.of_runs(members.bounds[:-1], np.diff(members.bounds) * wanted[members.firsts >> 32])

    def same_items(self, hashes: Table) -> Numbering:
        """Return the member that has the id and the stamp of each of these items, in a segment that is whole."""
        offered = self.members
        if not len(offered):
            return Numbering.none(hashes.shape[0])
        sought = sort_keys(self.workspace, Derived(_fingerprints, hashes)).lookup
        while len(offered):
            columns = (self.segments.gathered(offered, spec) for spec in (schema.KEYS, schema.STAMPS))
            held = sort_keys(self.workspace, Derived(fingerprints, *columns)).lookup
            found = offered.take(Numbering.of(matched(self.workspace, sought, held.exact)))
            if not (damaged := self._damaged(found)):
                return found
            offered = offered.without(self.within(offered, damaged.__contains__)).numbers()
        return Numbering.none(hashes.shape[0])

    def _damaged(self, members: Numbering) -> list[Shelved]:
        numbers = np.flatnonzero(live_rows(self.entries, members))
        doubted = [self.shelved[number] for number in numbers[numbers >= self.in_use].tolist()]
        is_whole = _each(self.workspace, self.store, _is_whole, [found.entry.path for found in doubted])
        return [found for found, whole in zip(doubted, is_whole, strict=True) if not whole]

    def known_files(self) -> KnownFiles | None:
        """Return what a task needs to recognise a file that was moved or touched, if the stock has any."""
        complete = self.members.take(self.within(self.members, lambda found: not found.lacking))
        if not len(complete):
            return None
        digests = self.segments.gathered(complete, schema.DIGESTS)
        return KnownFiles(sort_keys(self.workspace, digests).lookup, self.workspace.share(complete))


def _fingerprints(hashes: Array) -> Array:
    return fingerprints(hashes["key"], hashes["stamp"])


def _each(
    workspace: Workspace, store: Store, function: Callable[..., Any], paths: list[str], *shared: Any
) -> list[Any]:
    """Call `function(segment, *shared)` for each of these segments, in tasks."""
    jobs = [[Segment(store.files, path) for path in paths[span]] for span in spans(len(paths), _SEGMENTS_A_TASK)]
    return list(chain.from_iterable(workspace.map("resume", _each_segment, jobs, function, *shared)))


def _each_segment(segments: list[Segment], function: Callable[..., Any], *shared: Any) -> list[Any]:
    return overlapped(lambda segment: function(segment, *shared), segments, is_url(segments[0].files.url))


def _shelved(segment: Segment, wanted: Recipe, forgotten_keys: Array, forgotten_contents: Array) -> Shelved | None:
    """Describe a segment as stock, if it has any of the wanted facets and no forgotten item.

    A run that lost its commit to `forget` may have left such an item behind, under an id that nothing else knows.
    """
    with suppress(DamagedStore):  # unfinished, half deleted, or damaged: its items are simply described again
        recipe = segment.manifest.recipe
        lacking = lacking_facets(recipe, wanted)
        is_outdated = recipe.item_shape is None and recipe.decoder < wanted.decoder
        if len(lacking) == len(wanted.facets) or is_outdated:
            return None
        for spec in segment.columns:  # those that the stock is searched by must be readable
            if spec.dtype == "uint64" and spec in segment:
                segment[spec][:]
        if not len(segment.rows_with(forgotten_keys, forgotten_contents)):
            return Shelved(segment.entry, lacking, same_facets(recipe, wanted), segment.manifest.created)
    return None


def _is_whole(segment: Segment) -> bool:
    return not any(segment.faults())
