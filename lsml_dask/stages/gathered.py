"""Read an array of the segments in the order of a generation."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from lsml_dask.arrays import Array, Rows, groups
from lsml_dask.compute.tables import Table
from lsml_dask.storage import schema
from lsml_dask.storage.files import Files
from lsml_dask.storage.segments import Segment


@dataclass(frozen=True)
class Gathered:
    """One array of the segments, as a table in the order of `members`: each item's segment, and its row there."""

    files: Files
    paths: Sequence[str]
    members: Table
    spec: schema.Spec
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    @classmethod
    def of(cls, files: Files, paths: Sequence[str], members: Table, spec: schema.Spec) -> "Gathered":
        first = Segment(files, paths[0])[spec]
        return cls(files, paths, members, spec, (members.shape[0], *first.shape[1:]), first.dtype)

    def __getitem__(self, rows: Rows, /) -> Array:
        segments, offsets = self.members[rows].T
        pieces = [(at, Segment(self.files, self.paths[n])[self.spec][offsets[at]]) for n, at in groups(segments)]
        if len(pieces) == 1:
            return pieces[0][1]
        # Shards may differ in precision, and none should lose any.
        out = np.empty(
            (len(offsets), *self.shape[1:]), np.result_type(self.dtype, *{piece.dtype for _, piece in pieces})
        )
        for at, piece in pieces:
            out[at] = piece
        return out
