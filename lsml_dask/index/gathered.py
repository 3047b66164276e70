"""Read an array of the segments in the order of a generation.

An item's member is one number for where it is kept: its segment in the high 32 bits, and its row there in the low.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from lsml_dask.arrays import Array, Rows, Table, as_slice, groups
from lsml_dask.compute.tables import Derived
from lsml_dask.numbering import Numbering
from lsml_dask.storage import schema
from lsml_dask.storage.files import Files
from lsml_dask.storage.generations import Generation
from lsml_dask.storage.manifests import SegmentEntry
from lsml_dask.storage.segments import Segment


def whole_segments(segments: Iterable[SegmentEntry], first: int = 0) -> Numbering:
    """Return the members of all the rows of these segments, which are numbered from `first`."""
    return Numbering.joined(
        Numbering.counting(segment.rows, number << 32) for number, segment in enumerate(segments, first)
    )


def live_rows(segments: list[SegmentEntry], members: Numbering) -> Array:
    """Count the members that lie in each segment."""
    firsts, lengths = members.numbers().runs.T
    return np.bincount(firsts >> 32, lengths, len(segments))


def pruned(segments: list[SegmentEntry], members: Numbering) -> tuple[list[SegmentEntry], Numbering]:
    """Drop the segments that hold no member, and number the members by those that are left."""
    used = live_rows(segments, members) > 0
    dropped_before = np.append(np.cumsum(~used), 0)[members.firsts >> 32]  # the last entry serves runs of none
    return list(compress(segments, used)), Numbering(members.firsts - (dropped_before << 32), members.bounds)


def as_stored(members: Array) -> Array:
    return np.column_stack([members >> 32, members & 0xFFFFFFFF]).astype(np.int32)


def _from_stored(fields: Array) -> Array:
    return fields[:, 0].astype(np.int64) << 32 | fields[:, 1]


def stored_members(generation: Generation, *, cached: bool = False) -> Table:
    return Derived(_from_stored, generation.cached(schema.MEMBERS) if cached else generation[schema.MEMBERS])


class Segments(NamedTuple):
    """Some segments, by number."""

    files: Files
    paths: Table
    owner: str = ""

    @classmethod
    def of(cls, files: Files, entries: Iterable[SegmentEntry], owner: str = "") -> "Segments":
        return cls(files, np.array([entry.path for entry in entries], "S"), owner)

    def open(self, number: int) -> Segment:
        return Segment(self.files, self.paths[number : number + 1][0].decode(), self.owner)

    def gathered(self, members: Table, spec: schema.Spec) -> Table:
        first = self.open(int(members[:1][0]) >> 32).column(spec)
        return _Gathered(self, members, spec, (members.shape[0], *first.shape[1:]), first.dtype)


def of_segments(generation: Generation, spec: schema.Spec, *, cached: bool = False) -> Table:
    """Return an array of a generation's segments as one table, by its rows."""
    segments = Segments.of(generation.files, generation.manifest.segments, generation.owner)
    return segments.gathered(stored_members(generation, cached=cached), spec)


@dataclass(frozen=True)
class _Gathered:
    segments: Segments
    members: Table
    spec: schema.Spec
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    def __getitem__(self, rows: Rows, /) -> Array:
        segments, offsets = as_stored(self.members[rows]).T
        pieces = [
            (at, self.segments.open(number).column(self.spec)[as_slice(offsets[at])]) for number, at in groups(segments)
        ]
        if len(pieces) == 1:
            return pieces[0][1]
        # Shards may differ in precision, and none should lose any.
        out = np.empty((len(offsets), *self.shape[1:]), np.result_type(self.dtype, *{p.dtype for _, p in pieces}))
        for at, piece in pieces:
            out[as_slice(at)] = piece
        return out
