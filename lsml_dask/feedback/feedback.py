"""Feedback by row number: what the papers call side information."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import Flag, auto
from functools import reduce
from operator import or_
from typing import Self

import numpy as np
import scipy

from lsml_dask.arrays import Array, groups
from lsml_dask.errors import check_limit

MAX_EXPANDED_PAIRS = 1_000_000


NO_ROWS = np.empty(0, np.int32)
NO_PAIRS = np.empty((0, 2), np.int32)
NO_TRIPLETS = np.empty((0, 3), np.int32)


class Kind(Flag):
    """A kind of feedback. Not every method can learn from every kind."""

    SIMILAR = auto()  # labels and similar pairs
    DISSIMILAR = auto()
    WEIGHTS = auto()
    TRIPLETS = auto()


def tidy_pairs(pairs: Array, weights: Array | None = None) -> tuple[Array, Array]:
    """Return each pair once, sorted and with its lower row first, and its weight. Drop self-pairs and rows of -1."""
    low, high = np.sort(pairs.reshape(-1, 2).astype(np.int64), axis=1).T
    real = (low >= 0) & (low != high)
    codes, first = np.unique((low << 32 | high)[real], return_index=True)
    weights = np.ones(len(codes)) if weights is None else weights[real][first]
    return np.column_stack([codes >> 32, codes & 0xFFFFFFFF]).astype(np.int32), weights


def _tidy_triplets(triplets: Array) -> Array:
    ordered = np.sort(triplets, axis=1)
    real = (ordered[:, 0] >= 0) & (np.diff(ordered, axis=1) > 0).all(axis=1)
    return np.unique(triplets[real], axis=0).astype(np.int32)


@dataclass(frozen=True)
class Feedback:
    """Labels, pairs and triplets. Make one with `of`."""

    labelled: Array
    classes: Array
    similar: Array
    similar_weights: Array  # 1 for a typical pair
    dissimilar: Array
    dissimilar_weights: Array
    triplets: Array  # a query, an item that should be closer to it, and one that should be farther
    names: tuple[str, ...] = ()  # of the classes, by number; none if they came as numbers

    @classmethod
    def of(
        cls,
        labelled: Array = NO_ROWS,
        classes: Array = NO_ROWS,
        similar: Array = NO_PAIRS,
        dissimilar: Array = NO_PAIRS,
        triplets: Array = NO_TRIPLETS,
        similar_weights: Array | None = None,
        dissimilar_weights: Array | None = None,
        *,
        names: Sequence[str] = (),
    ) -> Self:
        """Put feedback in one form, so that the order in which it came changes nothing. Rows of -1 are dropped."""
        order = np.argsort(labelled)[np.count_nonzero(labelled < 0) :]
        used, first, codes = np.unique(classes[order], return_index=True, return_inverse=True)
        return cls(
            labelled[order].astype(np.int32),
            np.argsort(np.argsort(first))[codes].astype(np.int32),
            *tidy_pairs(similar, similar_weights),
            *tidy_pairs(dissimilar, dissimilar_weights),
            _tidy_triplets(triplets),
            tuple(names[number] for number in used[np.argsort(first)].tolist()) if len(names) else (),
        )

    def renumbered(self, new_rows: Callable[[Array], Array]) -> "Feedback":
        """Return it for another order or a subset of the items. `new_rows` gives -1 for an item that is gone."""
        labelled, similar, dissimilar, triplets = map(
            new_rows, (self.labelled, self.similar, self.dissimilar, self.triplets)
        )
        weights = self.similar_weights, self.dissimilar_weights
        return Feedback.of(labelled, self.classes, similar, dissimilar, triplets, *weights, names=self.names)

    def without(self, rows: Array) -> "Feedback":
        """Return the feedback that touches none of these items."""
        return self.renumbered(lambda taught: np.where(np.isin(taught, rows), -1, taught))

    def with_labels(self, chosen: Array) -> "Feedback":
        """Return it with only the chosen labels, and all its pairs and triplets."""
        labels = Feedback.of(self.labelled[chosen], self.classes[chosen], names=self.names)
        return replace(self, labelled=labels.labelled, classes=labels.classes, names=labels.names)

    def with_similar(self, chosen: Array) -> "Feedback":
        return replace(self, similar=self.similar[chosen], similar_weights=self.similar_weights[chosen])

    def with_dissimilar(self, chosen: Array | slice) -> "Feedback":
        return replace(self, dissimilar=self.dissimilar[chosen], dissimilar_weights=self.dissimilar_weights[chosen])

    @property
    def size(self) -> int:
        """How many labels, pairs and triplets there are."""
        return len(self.labelled) + len(self.similar) + len(self.dissimilar) + len(self.triplets)

    @property
    def kinds(self) -> Kind:
        present = {
            Kind.SIMILAR: len(self.labelled) + len(self.similar),
            Kind.DISSIMILAR: len(self.dissimilar),
            Kind.WEIGHTS: (self.similar_weights != 1).any() or (self.dissimilar_weights != 1).any(),
            Kind.TRIPLETS: len(self.triplets),
        }
        return reduce(or_, (kind for kind, found in present.items() if found), Kind(0))

    @property
    def anchors(self) -> Array:
        """The rows that have a label or a similar pair."""
        return np.union1d(self.labelled, self.similar)

    @property
    def taught(self) -> Array:
        """The rows that any feedback touches."""
        return np.union1d(np.union1d(self.anchors, self.dissimilar), self.triplets)

    @property
    def has_similar(self) -> bool:
        """Whether any two items are known to belong together."""
        return len(self.similar) > 0 or len(self.classes) > len(np.unique(self.classes))

    def groups(self) -> Array:
        """Return for each anchor the number of its class or connected group of pairs."""
        anchors = self.anchors
        heads = np.searchsorted(anchors, np.concatenate([self.similar[:, 0], self.labelled]))
        tails = np.concatenate([np.searchsorted(anchors, self.similar[:, 1]), len(anchors) + self.classes])
        size = len(anchors) + len(np.unique(self.classes))
        graph = scipy.sparse.coo_array((np.ones(len(heads), bool), (heads, tails)), shape=(size, size))
        return scipy.sparse.csgraph.connected_components(graph, directed=False)[1][: len(anchors)]

    def count_all_similar(self) -> int:
        """Count the pairs that `all_similar` would list, and refuse too many."""
        sizes = np.bincount(self.classes).astype(np.int64)
        count = int((sizes * (sizes - 1) // 2).sum()) + len(self.similar)
        check_limit(count, MAX_EXPANDED_PAIRS, "similar pairs, counting those within each label,", "Use lrml or rca.")
        return count

    def all_similar(self) -> tuple[Array, Array]:
        """Return the similar pairs, with every pair that shares a label, and their weights."""
        count = self.count_all_similar()
        classes = (self.labelled[members] for _, members in groups(self.classes))
        within = [rows[np.column_stack(np.triu_indices(len(rows), 1))] for rows in classes]
        weights = np.append(self.similar_weights, np.ones(count - len(self.similar)))
        return tidy_pairs(np.concatenate([self.similar, *within]), weights)
