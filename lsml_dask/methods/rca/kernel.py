"""The step of kernel RCA."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from lsml_dask.arrays import Array, block_rows, spans
from lsml_dask.features.projection import Projection, squared_distances, unit_rows
from lsml_dask.features.steps import StepFacts, StepReader, StepWriter
from lsml_dask.storage import schema


@dataclass(frozen=True)
class KernelMap:
    """A projection of a row's RBF similarities to landmarks.

    Far from every landmark the similarities are all 0, which would be the middle of the data. So a row that is more
    than `reach` from its nearest landmark goes on outwards, past that landmark, by `stretch` times the excess.
    """

    landmarks: Array
    gamma: float
    projection: Projection
    reach: float = 0.0
    stretch: float = 0.0

    @property
    def width(self) -> int:
        return self.projection.width

    def apply(self, block: Array) -> Array:
        pieces = spans(len(block), block_rows(len(self.landmarks)))  # the kernel widens a block many times over
        return np.concatenate([np.empty((0, self.width)), *(self._apply(block[span]) for span in pieces)])

    def _apply(self, block: Array) -> Array:
        distances = squared_distances(block, self.landmarks)
        nearest = distances.argmin(axis=1)
        excess = np.sqrt(distances.min(axis=1)) - self.reach
        out = self.projection.apply(np.exp(-self.gamma * distances, out=distances))
        if self.stretch and (far := excess > 0).any():
            outwards = self.projection.apply(rbf(self.landmarks[nearest[far]], self.landmarks, self.gamma))
            out[far] += self.stretch * excess[far, None] * unit_rows(outwards)
        return out

    def save(self, writer: StepWriter) -> StepFacts:
        writer.array(schema.LANDMARKS, self.landmarks)
        return self.projection.save(writer) | {"gamma": self.gamma, "reach": self.reach, "stretch": self.stretch}

    @classmethod
    def load(cls, reader: StepReader, facts: StepFacts) -> Self:
        landmarks = reader.array(schema.LANDMARKS)
        assert landmarks is not None
        projection = Projection.load(reader, facts)
        return cls(landmarks, facts["gamma"], projection, facts.get("reach", 0.0), facts.get("stretch", 0.0))


def rbf(block: Array, landmarks: Array, gamma: float) -> Array:
    out = squared_distances(block, landmarks)
    out *= -gamma
    return np.exp(out, out=out)
