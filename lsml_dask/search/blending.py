"""Let the examples of one search choose which facets it is about. Nothing is learned or stored."""

from dataclasses import dataclass

import numpy as np

from lsml_dask.arrays import Array, Table, sample_rows
from lsml_dask.methods.shares import fit_shares
from lsml_dask.search.facets import Facets, pair_distances, squared_lengths

_MOST_EXAMPLES = 32  # of each kind, since every two of them make a pair
_LEAST_UNLIKED = 5  # random items make up for those that are lacking
_PATIENCE = 4  # so that a cross or two do not yet turn a search to other facets


class Aspects:
    """The ways in which two items can be alike: in the view's learned space, and under each facet."""

    def __init__(self, embeddings: Table, facets: Facets) -> None:
        self.facets = facets
        self._embeddings = embeddings
        self.sample_rows = facets.sample.rows
        sampled = embeddings[self.sample_rows]
        self._spread = float(np.sqrt(sampled.var(axis=0, dtype=np.float64).sum())) or 1.0
        self.sample = [sampled, *facets.sample.facets]
        # What each aspect is multiplied by, to be in the units of the learned space.
        self._units = np.array([1.0, *[self._spread] * len(facets)])

    def of_rows(self, rows: Array) -> list[Array]:
        """Return a block of vectors for each aspect."""
        return [self._embeddings[rows], *self.facets.of_rows(rows)]

    def blend(self, liked: list[Array], unliked: list[Array]) -> "Blend | None":
        """Weigh each aspect by how well it explains the examples. Return None if the learned space does well enough.

        Where most examples are crosses, few pairs are similar and little can be fitted. But the learned space is then
        the wrong place to look, so the facets get a part of the shares, equally.
        """
        likes = len(liked[0])
        unlikes = len(unliked[0])
        learned_only = np.eye(len(self._units))[0]
        shares = fit_shares(*self._pairs(liked, unliked), learned_only)
        if np.array_equal(shares, learned_only):
            if unlikes <= likes:
                return None
            doubt = (unlikes - likes) / (unlikes + likes + _PATIENCE)
            shares = (1 - doubt) * learned_only + doubt * (1 - learned_only) / len(self.facets)
        return Blend(self, np.sqrt(shares) * self._units)

    def _pairs(self, liked: list[Array], unliked: list[Array]) -> tuple[Array, Array]:
        """Pair each liked example with every other example. Return the squared distances, and which are similar."""
        random = sample_rows(len(self.sample_rows), max(0, _LEAST_UNLIKED - len(unliked[0])), 0)
        blocks = [
            np.concatenate([wanted[:_MOST_EXAMPLES], unwanted[:_MOST_EXAMPLES], sampled[random]])
            for wanted, unwanted, sampled in zip(liked, unliked, self.sample, strict=True)
        ]
        likes = min(len(liked[0]), _MOST_EXAMPLES)
        pairs = np.column_stack(np.triu_indices(likes, 1, len(blocks[0])))
        return pair_distances(blocks, pairs) * (self._units / self._spread) ** 2, pairs[:, 1] < likes


@dataclass(frozen=True)
class Blend:
    """A space for one search: the aspects side by side, each weighed by its share."""

    aspects: Aspects
    scales: Array

    def mixed(self, blocks: list[Array]) -> Array:
        """Turn a block for each aspect into vectors of this space."""
        return np.hstack([block * scale for block, scale in zip(blocks, self.scales.tolist(), strict=True) if scale])

    def of_rows(self, rows: Array) -> Array:
        return self.mixed(self.aspects.of_rows(rows))

    def sample_by_distance(self, point: Array) -> Array:
        """Return the rows of the sample, with the nearest to a point first."""
        order = np.argsort(squared_lengths(self.mixed(self.aspects.sample) - point), kind="stable")
        return self.aspects.sample_rows[order]
