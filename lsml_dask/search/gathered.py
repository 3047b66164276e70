"""Read an array of the segments in the order of a generation."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from lsml_dask.arrays import Array, Rows, Table, groups
from lsml_dask.storage import schema
from lsml_dask.storage.files import Files
from lsml_dask.storage.segments import Segment


@dataclass(frozen=True)
class Gathered:
    """One array of the segments, as a table in the order of `members`: each item's segment, and its row there."""

    segment: Callable[[int], Segment]
    members: Table
    spec: schema.Spec
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    @classmethod
    def of(cls, files: Files, paths: Sequence[str], members: Table, spec: schema.Spec, owner: str = "") -> "Gathered":
        segment = partial(_segment, files, paths, owner)
        first = segment(int(members[:1][0, 0]))[spec]
        return cls(segment, members, spec, (members.shape[0], *first.shape[1:]), first.dtype)

    def __getitem__(self, rows: Rows, /) -> Array:
        segments, offsets = self.members[rows].T
        pieces = [(at, self.segment(number)[self.spec][offsets[at]]) for number, at in groups(segments)]
        if len(pieces) == 1:
            return pieces[0][1]
        # Shards may differ in precision, and none should lose any.
        out = np.empty((len(offsets), *self.shape[1:]), np.result_type(self.dtype, *{p.dtype for _, p in pieces}))
        for at, piece in pieces:
            out[at] = piece
        return out


def _segment(files: Files, paths: Sequence[str], owner: str, number: int) -> Segment:
    return Segment(files, paths[number], owner)
