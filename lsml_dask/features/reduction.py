"""The step from descriptors to features: each facet's principal axes, side by side."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from lsml_dask.arrays import Array, spans_of
from lsml_dask.features.projection import Projection, unit_rows
from lsml_dask.features.steps import StepFacts, StepReader, StepWriter
from lsml_dask.storage import schema

# Features are what search compares before any feedback. A facet that only feedback gives a share is carried in them at
# this scale: too faint to move a float32 distance, and yet exact, so that a linear step can bring it forward.
FAINT = 2.0**-16


@dataclass(frozen=True)
class ReducedFacet:
    """How one facet of a descriptor is reduced."""

    name: str
    columns: slice  # of the descriptor
    projection: Projection
    to_unit: bool = False  # whether its rows are first scaled to unit length
    spread: float = 1.0  # the root-mean-square distance of the reduced rows from their mean
    dim: int | None = None  # the axes that later fits ask for; None while there were too few items to choose by
    scale: float = 1.0  # of its axes in the features, which leave it out if this is 0

    def inputs(self, descriptors: Array) -> Array:
        """Return this facet's columns of some descriptors, as its projection takes them."""
        block = descriptors[:, self.columns]
        return unit_rows(block.astype(np.float64)) if self.to_unit else block

    def reduced(self, descriptors: Array) -> Array:
        return self.projection.apply(self.inputs(descriptors))


@dataclass(frozen=True)
class Reduction:
    parts: tuple[ReducedFacet, ...]

    @property
    def input_width(self) -> int:
        return self.parts[-1].columns.stop

    @property
    def width(self) -> int:
        return sum(part.projection.width for part in self.parts if part.scale)

    def apply(self, block: Array) -> Array:
        """Turn descriptors into features."""
        pieces = [(part.reduced(block), part.scale) for part in self.parts if part.scale]
        scaled = [piece if scale == 1 else piece * scale for piece, scale in pieces]
        return scaled[0] if len(scaled) == 1 else np.hstack(scaled)

    def facets(self, descriptors: Array) -> dict[str, Array]:
        """Reduce every facet, whatever its share, to a scale at which two random items lie about √2 apart."""
        return {part.name: part.reduced(descriptors) / part.spread for part in self.parts}

    def mixed(self, shares: Array, later: Array | None = None) -> "Reduction":
        """Return the reduction whose features weigh the facets by `shares`, and carry those that `later` needs."""
        scales = self._scales(shares)
        if later is not None:
            faint = FAINT * self._scales(np.ones(len(self.parts)), leader=int(shares.argmax()))
            scales = np.where((scales == 0) & (later > 0), faint, scales)
        parts = (replace(part, scale=float(scale)) for part, scale in zip(self.parts, scales, strict=True))
        return Reduction(tuple(parts))

    def remixing(self, shares: Array) -> Projection:
        """Return the step from these features to ones that weigh the facets by `shares`."""
        carried = [(part, scale) for part, scale in zip(self.parts, self._scales(shares), strict=True) if part.scale]
        factors = np.concatenate([np.full(part.projection.width, scale / part.scale) for part, scale in carried])
        return Projection(np.zeros(len(factors)), np.diag(factors)[:, factors > 0])

    def _scales(self, shares: Array, leader: int | None = None) -> Array:
        """Give each facet its share of the squared distance, in the units of the one that has most."""
        spreads = np.array([part.spread for part in self.parts])
        return np.sqrt(shares) * spreads[shares.argmax() if leader is None else leader] / spreads

    def save(self, writer: StepWriter) -> StepFacts:
        for number, part in enumerate(self.parts):
            mean, matrix = _specs(number)
            writer.array(mean, part.projection.mean)
            writer.array(matrix, part.projection.matrix)
        return self.facts

    @property
    def facts(self) -> StepFacts:
        """Return all that is stored of the reduction but its arrays."""
        names = "to_unit", "spread", "dim", "scale"
        return {"facets": [{name: getattr(part, name) for name in names} for part in self.parts]}

    @classmethod
    def load(cls, reader: StepReader, facts: StepFacts, names: Sequence[str]) -> Self:
        """Read it back. `names` are those of the facets."""
        projections = []
        for number in range(len(names)):
            mean, matrix = map(reader.array, _specs(number))
            assert mean is not None
            projections.append(Projection(mean, matrix))
        columns = spans_of(len(projection.mean) for projection in projections)
        parts = zip(names, columns, projections, facts.get("facets", [{}]), strict=True)
        return cls(tuple(ReducedFacet(name, span, projection, **rest) for name, span, projection, rest in parts))


def _specs(number: int) -> list[schema.Spec]:
    """Name a facet's mean and matrix. Each facet after the first has a group of its own."""
    return [spec.under(str(number)) if number else spec for spec in (schema.MEAN, schema.MATRIX)]
