"""What the command, the table, the page and Python all ask of a search, and what comes back."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from lsml_dask.arrays import Array, Rows

Texts = str | int | Iterable[str | int] | None


@dataclass(frozen=True)
class Query:
    """How to search. What to search for is given beside it, so that one query serves a batch."""

    k: int = 20
    like: tuple[str, ...] = ()  # ids of examples
    unlike: tuple[str, ...] = ()
    where: tuple[str, ...] = ()  # conditions, such as "year>=1900"
    same: tuple[str, ...] = ()  # columns, compared with the value of the item that is searched for
    different: tuple[str, ...] = ()
    group_by: str | None = None
    learned: bool = True
    obey: bool = True  # whether results in the learned space obey the marks on the item
    # Marks made since the generation was published, by the partner's id. None takes one back.
    later: Mapping[str, bool | None] | None = None

    @classmethod
    def of(
        cls,
        k: int,
        like: Texts = None,
        unlike: Texts = None,
        where: Texts = None,
        same: Texts = None,
        different: Texts = None,
        group_by: str | None = None,
        learned: bool = True,
    ) -> Self:
        """Make a query from arguments that may each be one text, several or none."""
        return cls(k, texts(like), texts(unlike), texts(where), texts(same), texts(different), group_by, learned)


def texts(given: Texts) -> tuple[str, ...]:
    """Turn one value, several or None into a tuple of texts."""
    if given is None:
        return ()
    if isinstance(given, Iterable) and not isinstance(given, str):
        return tuple(map(str, given))
    return (str(given),)


class Result(NamedTuple):
    id: str
    distance: float


@dataclass(frozen=True, slots=True)
class Ranking:
    """Items in order, for one query or in a row for each. A place that is not filled has the row -1."""

    rows: Array
    distances: Array
    positions: Array  # in the space that was searched; -1 for an item that was not found through its index

    @classmethod
    def empty(cls, *shape: int) -> Self:
        return cls(np.full(shape, -1, np.int32), np.zeros(shape, np.float32), np.full(shape, -1, np.int32))

    @classmethod
    def of(cls, rows: Array, distances: Array) -> Self:
        """Rank items whose positions in the index are not known."""
        return cls(rows, distances, np.full(rows.shape, -1, np.int32))

    @classmethod
    def joined(cls, *pieces: "Ranking") -> Self:
        """Put the pieces one after another, for each query."""
        return cls(*(np.concatenate([getattr(piece, name) for piece in pieces], axis=-1) for name in cls.__slots__))

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, at: Rows | int | tuple[Rows | int, Rows]) -> "Ranking":
        return Ranking(self.rows[at], self.distances[at], self.positions[at])

    def __setitem__(self, at: tuple[Rows | int, Rows], other: "Ranking") -> None:
        self.rows[at] = other.rows
        self.distances[at] = other.distances
        self.positions[at] = other.positions

    def first(self, count: int, among: Array) -> "Ranking":
        """For each of several queries, keep the first `count` items for which `among` is true."""
        places = np.arange(len(self))[:, None], np.argsort(~among, axis=1, kind="stable")[:, :count]
        return Ranking(np.where(among, self.rows, -1)[places], self.distances[places], self.positions[places])

    def filled(self) -> "Ranking":
        """Drop the places of one query's ranking that are not filled."""
        return self[self.rows >= 0]

    def sorted(self) -> "Ranking":
        """Order one query's items by their distances."""
        return self[np.argsort(self.distances, kind="stable")]

    def capped(self) -> "Ranking":
        """Lower each distance to at most the next one, so that an order chosen otherwise still reads as sorted."""
        return Ranking(self.rows, np.minimum.accumulate(self.distances[::-1])[::-1], self.positions)
