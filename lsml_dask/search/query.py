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
    obey: bool = True  # the marks on an item, in the learned space
    # Marks that the generation was not built with, by the partner's id. None takes one back.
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
        return cls(k, texts(like), texts(unlike), texts(where), texts(same), texts(different), group_by, learned)


def texts(given: Texts) -> tuple[str, ...]:
    """One, several or none."""
    if given is None:
        return ()
    return tuple(map(str, given)) if isinstance(given, Iterable) and not isinstance(given, str) else (str(given),)


class Result(NamedTuple):
    id: str
    distance: float


@dataclass(frozen=True, slots=True)
class Ranking:
    """Items in order, for one query or in a row for each. A place that is not filled has the row -1."""

    rows: Array
    distances: Array
    positions: Array  # in the space that was searched; -1 for an item that no search found

    @classmethod
    def empty(cls, *shape: int) -> Self:
        return cls(np.full(shape, -1, np.int32), np.zeros(shape, np.float32), np.full(shape, -1, np.int32))

    @classmethod
    def joined(cls, *pieces: "Ranking") -> Self:
        return cls(*(np.concatenate([getattr(own, name) for own in pieces]) for name in cls.__slots__))

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, at: Rows | int | tuple[Rows | int, Rows]) -> "Ranking":
        return Ranking(self.rows[at], self.distances[at], self.positions[at])

    def __setitem__(self, at: tuple[Rows | int, Rows], other: "Ranking") -> None:
        self.rows[at], self.distances[at], self.positions[at] = other.rows, other.distances, other.positions

    def sorted(self) -> "Ranking":
        return self[np.argsort(self.distances, kind="stable")]

    def capped(self) -> "Ranking":
        """With no distance above the next, for an order that is not that of the distances."""
        return Ranking(self.rows, np.minimum.accumulate(self.distances[::-1])[::-1], self.positions)
