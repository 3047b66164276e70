"""A column of row numbers, kept as its runs, so that it takes space and time by what changed and not by its length."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from lsml_dask.arrays import Array, Rows, Table, spans

_BLOCK_ROWS = 1 << 18


@dataclass(frozen=True, eq=False)
class Numbering:
    """A table of int64, where -1 stands for none. Each run counts up from its first number, or is all -1."""

    firsts: Array
    bounds: Array  # where each run starts, and where the last one ends

    @staticmethod
    def of_runs(firsts: Any, lengths: Any) -> "Numbering":
        """Make a numbering from runs. Empty ones are dropped, and those that continue each other are joined."""
        is_filled = np.asarray(lengths) > 0
        firsts = np.asarray(firsts, np.int64)[is_filled]
        lengths = np.asarray(lengths, np.int64)[is_filled]
        begins = np.ones(len(firsts), bool)
        begins[1:] = firsts[1:] != np.where(firsts < 0, -1, firsts + lengths)[:-1]
        bounds = np.append(0, np.cumsum(lengths))
        return Numbering(firsts[begins], bounds[np.append(begins, True)])

    @staticmethod
    def of(numbers: Table) -> "Numbering":
        def runs(block: Array) -> Numbering:
            starts = np.append(0, np.flatnonzero(block[1:] != block[:-1] + (block[:-1] >= 0)) + 1)
            return Numbering(block[starts].astype(np.int64), np.append(starts, len(block)))

        return Numbering.joined(runs(numbers[span]) for span in spans(numbers.shape[0], _BLOCK_ROWS))

    @staticmethod
    def counting(length: int, first: int = 0) -> "Numbering":
        return Numbering.of_runs([first], [length])

    @staticmethod
    def none(length: int) -> "Numbering":
        return Numbering.counting(length, -1)

    @staticmethod
    def joined(pieces: Iterable["Numbering"]) -> "Numbering":
        runs = np.concatenate([np.empty((0, 2), np.int64), *(piece.runs for piece in pieces)])
        return Numbering.of_runs(*runs.T)

    @property
    def runs(self) -> Array:
        """Return the first number and the length of each run."""
        return np.column_stack([self.firsts, np.diff(self.bounds)])

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self),)

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(np.int64)

    def __len__(self) -> int:
        return int(self.bounds[-1])

    def equals(self, other: "Numbering") -> bool:
        return np.array_equal(self.runs, other.runs)

    def __getitem__(self, rows: Rows, /) -> Array:
        if isinstance(rows, slice):
            piece = self.cut(rows)
            return np.where((piece.firsts < 0).repeat(np.diff(piece.bounds)), -1, piece._expanded())
        run = np.searchsorted(self.bounds, rows, "right") - 1
        return np.where(self.firsts[run] < 0, -1, self.firsts[run] + rows - self.bounds[run])

    def cut(self, span: slice) -> "Numbering":
        start, stop, _ = span.indices(len(self))
        return self.take(Numbering.counting(stop - start, start))

    def split(self, at: Array) -> list["Numbering"]:
        """Cut it into pieces that start at these sorted rows."""
        bounds = np.union1d(self.bounds, at)
        firsts = self[bounds[:-1]]
        cuts = np.searchsorted(bounds, np.append(at, len(self))).tolist()
        return [Numbering(firsts[a:b], bounds[a : b + 1] - bounds[a]) for a, b in pairwise(cuts)]

    def batches(self, size: int) -> list["Numbering"]:
        return self.split(np.arange(0, len(self), size))

    def rank(self, numbers: Array) -> Array:
        """Count its numbers that are below each of these. It must be sorted, with none missing."""
        if not len(self):
            return np.zeros(len(numbers), np.int64)
        run = (np.searchsorted(self.firsts, numbers, "right") - 1).clip(0)
        return self.bounds[run] + (numbers - self.firsts[run]).clip(0, np.diff(self.bounds)[run])

    def take(self, rows: "Numbering") -> "Numbering":
        """Return `self[rows]` as a numbering, with none where a row is none."""
        low = np.searchsorted(self.bounds, rows.firsts, "right")
        high = np.searchsorted(self.bounds, rows.firsts + np.diff(rows.bounds))
        counts = np.where(rows.firsts >= 0, high - low, 0)  # of its bounds that lie inside each run of `rows`
        inner = self.bounds[Numbering.of_runs(low, counts)._expanded()]
        starts = np.sort(np.append(rows.bounds[:-1], inner + (rows.bounds[:-1] - rows.firsts).repeat(counts)))
        numbers = rows[starts]
        numbers[numbers >= 0] = self[numbers[numbers >= 0]]
        return Numbering.of_runs(numbers, np.diff(starts, append=len(rows)))

    def _expanded(self) -> Array:
        return np.arange(len(self)) + (self.firsts - self.bounds[:-1]).repeat(np.diff(self.bounds))

    def present(self) -> "Numbering":
        """Return the rows that have a number."""
        return Numbering.of_runs(self.bounds[:-1], np.diff(self.bounds) * (self.firsts >= 0))

    def missing(self) -> "Numbering":
        """Return the rows that have no number."""
        return Numbering.of_runs(self.bounds[:-1], np.diff(self.bounds) * (self.firsts < 0))

    def numbers(self) -> "Numbering":
        """Return its numbers, leaving out the rows that have none."""
        return self.take(self.present())

    def repeats(self) -> bool:
        firsts, lengths = self.runs[np.argsort(self.firsts)].T
        return bool(((firsts[:-1] >= 0) & (firsts[:-1] + lengths[:-1] > firsts[1:])).any())

    def inverse(self, length: int) -> "Numbering":
        """Return the row that holds each number below `length`. No number may repeat."""
        order = np.argsort(self.firsts)[np.count_nonzero(self.firsts < 0) :]
        firsts, lengths = self.runs[order].T
        gaps = np.append(firsts, length) - np.append(0, firsts + lengths)
        between = np.arange(1, len(gaps))
        return Numbering.of_runs(
            np.insert(np.full(len(gaps), -1), between, self.bounds[order]), np.insert(gaps, between, lengths)
        )

    def _beside(self, other: "Numbering") -> tuple[Array, Array, Array]:
        """Find the stretches in which neither breaks. Return their first numbers in both, and their lengths."""
        bounds = np.union1d(self.bounds, other.bounds)
        return self[bounds[:-1]], other[bounds[:-1]], np.diff(bounds)

    def put(self, rows: "Numbering", numbers: "Numbering") -> "Numbering":
        """Return a copy that has `numbers` in `rows`. No row may repeat."""
        where = rows.inverse(len(self))
        old, new, lengths = Numbering.counting(len(self), len(numbers))._beside(where)
        sources = Numbering.of_runs(np.where(new < 0, old, new), lengths)
        return Numbering.joined([numbers, self]).take(sources)

    def without(self, rows: "Numbering") -> "Numbering":
        return self.put(rows, Numbering.none(len(rows)))

    def differences(self, other: "Numbering") -> "Numbering":
        """Return the rows in which another of the same length has another number."""
        ours, theirs, lengths = self._beside(other)
        return Numbering.of_runs(np.cumsum(lengths) - lengths, lengths * (ours != theirs))
