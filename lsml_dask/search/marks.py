"""Look up an item's marks. A dissimilar partner is never among its results, and a similar one always is."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from lsml_dask.arrays import Array
from lsml_dask.feedback.feedback import Feedback


@dataclass(frozen=True)
class Marks:
    """Pairs of rows in both directions, sorted by the first."""

    items: Array
    partners: Array
    similar: Array

    @classmethod
    def of(cls, feedback: Feedback) -> Self:
        pairs = np.concatenate([feedback.similar, feedback.dissimilar])
        is_similar = np.arange(len(pairs)) < len(feedback.similar)
        items, partners = np.concatenate([pairs, pairs[:, ::-1]]).T
        order = np.argsort(items, kind="stable")
        return cls(items[order], partners[order], np.tile(is_similar, 2)[order])

    def on(self, row: int) -> dict[int, bool]:
        """Return each partner of an item, and whether it was marked similar."""
        span = slice(*self.items.searchsorted(np.array([row, row + 1], self.items.dtype)))
        return dict(zip(self.partners[span].tolist(), self.similar[span].tolist(), strict=True))

    def touch(self, rows: Array) -> Array:
        """Tell which of these items have any mark."""
        return self.items.searchsorted(rows, "right") > self.items.searchsorted(rows)
