"""Improve one search from a few examples of what is wanted and what is not. Nothing is learned or stored."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from lsml_dask.arrays import Array, Table
from lsml_dask.search.examples import Examples
from lsml_dask.search.query import Ranking
from lsml_dask.search.retrieving import Candidates

if TYPE_CHECKING:
    from lsml_dask.search.blending import Aspects, Blend

POOL = 500  # the candidates that are ranked anew


@dataclass(frozen=True)
class Refinement:
    """How the examples rank items for one subject."""

    centre: Array  # where to search in the index
    examples: Examples  # in the blend, if there is one, and otherwise in the index's space
    blend: "Blend | None" = None

    def ahead_of(self, others: Ranking, candidates: Candidates, row: Array) -> Ranking:
        """Rank the pool of the nearest candidates by the examples, and put any other results after it."""
        pool = candidates.nearest(self.centre[None], row, POOL)[0].filled()
        if self.blend is None:
            vectors = candidates.within.space.index.vectors[pool.positions]
        else:
            pool, vectors = self._blended_pool(self.blend, pool.rows, candidates, row)
        rest = others[~np.isin(others.rows, pool.rows)]
        if self.blend is not None:  # these distances are of another space
            rest = Ranking(rest.rows, rest.distances.clip(pool.distances.max(initial=0)), rest.positions)
        return Ranking.joined(pool[self.examples.order(vectors)], rest).capped()

    def _blended_pool(self, blend: "Blend", near: Array, candidates: Candidates, row: Array) -> tuple[Ranking, Array]:
        """Find the nearest in the blend, and their vectors. It has no index, so the sample adds to the index's."""
        centre = self.examples.centre
        sampled = blend.sample_by_distance(centre)
        rows = np.union1d(near, sampled[candidates.admit(sampled, row)][:POOL])
        vectors = blend.of_rows(rows)
        distances = np.linalg.norm(vectors - centre, axis=1)
        nearest = np.argsort(distances, kind="stable")[:POOL]
        return Ranking.of(rows, distances)[nearest], vectors[nearest]


@dataclass(frozen=True)
class Refiner:
    """The examples of a query."""

    vectors: Table  # of the space that is searched, by row
    liked: Array  # rows
    unliked: Array
    aspects: "Aspects | None" = None  # if the items have several facets

    def adds_to(self, row: int) -> bool:
        """Tell whether there is any example but this item itself."""
        return bool(len(self.unliked) or (self.liked != row).any())

    def order(self, rows: Array, subject: int) -> Array:
        """Order some items for an indexed subject, best first."""
        refinement = self.of(self.vectors[np.array([subject])][0], subject)
        return refinement.examples.order(refinement.blend.of_rows(rows) if refinement.blend else self.vectors[rows])

    def of(self, point: Array, row: int, descriptor: Array | None = None) -> Refinement:
        """Prepare to rank for one subject, which counts as liked. One that is not indexed comes with its descriptor."""
        liked = self.liked[self.liked != row]
        examples = Examples(np.vstack([point, self.vectors[liked]]), self.vectors[self.unliked])
        if self.aspects is None:
            return Refinement(examples.centre, examples)

        facets = self.aspects.facets
        its_facets = facets.of_rows(np.array([row])) if descriptor is None else facets.of_descriptors(descriptor)
        wanted = list(map(np.vstack, zip([point, *its_facets], self.aspects.of_rows(liked), strict=True)))
        unwanted = self.aspects.of_rows(self.unliked)
        if (blend := self.aspects.blend(wanted, unwanted)) is None:
            return Refinement(examples.centre, examples)
        return Refinement(examples.centre, Examples(blend.mixed(wanted), blend.mixed(unwanted)), blend)
