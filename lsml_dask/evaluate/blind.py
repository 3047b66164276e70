"""The statistics of a blind check, which stay valid however often the judge looks, and whenever they stop.

For each query the judge marks one result of each side. Only the queries where just one is right say which side is
better: between equally good sides, those fall like a fair coin. The intervals are Robbins's confidence sequences for a
coin (Statistical methods related to the law of the iterated logarithm, 1970). Each holds at all moments at once.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.special import betaln, xlog1py, xlogy

from lsml_dask.arrays import Array

RISK = 0.05  # that an interval ever misses the truth, and so that a difference is ever claimed where there is none
LEVEL = 0.1  # two sides whose shares surely differ by less than this are equally good
MOST_QUERIES = 2000  # a check that would need more is not worth going on with
_PRIOR = 1.0  # of the Beta(a, a) over which the likelihood is mixed
_CHANCES = np.linspace(0, 1, 2001)


class Share(NamedTuple):
    """The share of a side's results that were right, with its interval."""

    share: float
    low: float
    high: float


def share_of(hits: float, count: float) -> Share:
    """Estimate a coin's chance. The interval holds every chance that the throws have not refuted."""
    if not count:
        return Share(0.5, 0.0, 1.0)
    misses = count - hits
    mixture = betaln(_PRIOR + hits, _PRIOR + misses) - betaln(_PRIOR, _PRIOR)
    likelihoods = xlogy(hits, _CHANCES) + xlog1py(misses, -_CHANCES)
    possible = _CHANCES[mixture - likelihoods < np.log(1 / RISK)]  # Ville's inequality
    return Share(hits / count, float(possible[0]), float(possible[-1]))


@dataclass(frozen=True)
class Tally:
    """How many queries had a right result from both sides, from one alone, and from neither."""

    both: float = 0
    first_only: float = 0
    second_only: float = 0
    neither: float = 0

    @classmethod
    def of(cls, answers: Array) -> Self:
        """Count answers of shape (queries, 2), which say whether each side's result was right."""
        first, second = answers.reshape(-1, 2).astype(bool).T
        kinds = (first & second, first & ~second, ~first & second, ~first & ~second)
        return cls(*(int(kind.sum()) for kind in kinds))

    @property
    def queries(self) -> float:
        return self.both + self.first_only + self.second_only + self.neither

    @property
    def shares(self) -> tuple[Share, Share]:
        return share_of(self.both + self.first_only, self.queries), share_of(self.both + self.second_only, self.queries)

    @property
    def better(self) -> int | None:
        """Return the side that is surely better, 0 or 1, if there is one."""
        wins = self._first_wins
        if wins.low > 0.5:
            return 0
        return 1 if wins.high < 0.5 else None

    @property
    def is_level(self) -> bool:
        """Tell whether any difference between the sides is surely too small to matter."""
        wins = self._first_wins
        telling = share_of(self.first_only + self.second_only, self.queries)
        return telling.high * max(2 * wins.high - 1, 1 - 2 * wins.low) < LEVEL

    @property
    def is_settled(self) -> bool:
        return self.better is not None or self.is_level

    def queries_to_settle(self) -> int | None:
        """Estimate how many more queries would settle it, if they fell as these did. None stands for too many."""
        if self.is_settled:
            return 0
        if not self.queries:
            return None
        more = 5
        while self.queries + more <= MOST_QUERIES:
            growth = 1 + more / self.queries
            if Tally(*(growth * count for count in vars(self).values())).is_settled:
                return more
            more += max(5, more // 25 * 5)
        return None

    @property
    def _first_wins(self) -> Share:
        return share_of(self.first_only, self.first_only + self.second_only)
