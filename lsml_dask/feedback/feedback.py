"""Feedback by row number: what the papers call side information."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
import scipy

from lsml_dask.arrays import Array, groups
from lsml_dask.errors import check_limit

MAX_EXPANDED_PAIRS = 1_000_000


def _no_rows() -> Array:
    return np.empty(0, np.int32)


def _no_pairs() -> Array:
    return np.empty((0, 2), np.int32)


def tidy_pairs(pairs: Array) -> Array:
    """Each pair once, lower row first, sorted; no item with itself, and no row of -1."""
    low, high = np.sort(pairs.reshape(-1, 2).astype(np.int64), axis=1).T
    codes = np.unique((low << 32 | high)[(low >= 0) & (low != high)])
    return np.column_stack([codes >> 32, codes & 0xFFFFFFFF]).astype(np.int32)


@dataclass(frozen=True)
class Feedback:
    labelled: Array = field(default_factory=_no_rows)
    classes: Array = field(default_factory=_no_rows)
    similar: Array = field(default_factory=_no_pairs)
    dissimilar: Array = field(default_factory=_no_pairs)

    @classmethod
    def of(cls, labelled: Array, classes: Array, similar: Array, dissimilar: Array) -> Self:
        """In a canonical form, so that the order in which it was given changes nothing. Rows of -1 are dropped."""
        order = np.argsort(labelled)[np.count_nonzero(labelled < 0) :]
        _, first, codes = np.unique(classes[order], return_index=True, return_inverse=True)
        numbered = np.argsort(np.argsort(first))[codes].astype(np.int32)
        return cls(labelled[order].astype(np.int32), numbered, tidy_pairs(similar), tidy_pairs(dissimilar))

    def renumbered(self, new_row: Array) -> "Feedback":
        """For another order or a subset of the items, in which -1 marks an item that is gone."""
        return Feedback.of(new_row[self.labelled], self.classes, new_row[self.similar], new_row[self.dissimilar])

    @property
    def anchors(self) -> Array:
        return np.union1d(self.labelled, self.similar)

    @property
    def taught(self) -> Array:
        return np.union1d(self.anchors, self.dissimilar)

    @property
    def has_similar(self) -> bool:
        """Whether any two items are known to belong together."""
        return len(self.similar) > 0 or len(self.classes) > len(np.unique(self.classes))

    def groups(self) -> Array:
        """For each anchor, the number of its class or connected group of pairs."""
        anchors = self.anchors
        heads = np.searchsorted(anchors, np.concatenate([self.similar[:, 0], self.labelled]))
        tails = np.concatenate([np.searchsorted(anchors, self.similar[:, 1]), len(anchors) + self.classes])
        size = len(anchors) + len(np.unique(self.classes))
        graph = scipy.sparse.coo_array((np.ones(len(heads), bool), (heads, tails)), shape=(size, size))
        return scipy.sparse.csgraph.connected_components(graph, directed=False)[1][: len(anchors)]

    def all_similar(self) -> Array:
        """The similar pairs, with every pair that shares a label."""
        sizes = np.bincount(self.classes).astype(np.int64)
        count = int((sizes * (sizes - 1) // 2).sum()) + len(self.similar)
        check_limit(count, MAX_EXPANDED_PAIRS, "similar pairs, counting those within each label,", "Use lrml or rca.")
        within = [self.labelled[m][np.column_stack(np.triu_indices(len(m), 1))] for _, m in groups(self.classes)]
        return tidy_pairs(np.concatenate([self.similar, *within]))
