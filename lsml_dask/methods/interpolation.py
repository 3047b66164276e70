"""Place new items among those that a local method has moved."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from lsml_dask.arrays import Array, block_rows, spans
from lsml_dask.features.steps import FittedRows, StepFacts, StepReader, StepWriter

NEIGHBORS = 10
RESIDUAL = 0.5
COPY_RATIO = 0.5  # an item this much nearer than the next is taken for the query's original


def count_originals(distances: Array) -> Array:
    """Count each query's nearest items that are much nearer than all the others. Usually there are none."""
    gap = distances[:, :-1] < COPY_RATIO**2 * distances[:, 1:]
    gap = np.hstack([np.zeros((len(gap), 1), bool), gap])
    return np.where(gap.any(axis=1), gap.argmax(axis=1), (distances == 0).sum(axis=1))


@dataclass(frozen=True)
class Interpolation:
    """The step of a local method, which moved each row by itself. A new row goes where its neighbours went."""

    fitted: FittedRows
    residual: float = RESIDUAL  # the share kept of what the neighbours do not explain; 0 if the two spaces differ

    @property
    def width(self) -> int:
        return self.fitted.outputs.shape[1]

    def apply(self, block: Array) -> Array:
        """Interpolate with weights ∝ 1/d⁶. An indexed item, or a near copy of one, lands exactly on it."""
        fitted = self.fitted
        near = fitted.inputs.nearest(block, NEIGHBORS)
        distances = near.distances.astype(np.float64) + np.finfo(float).tiny
        weights = (distances[:, :1] / distances) ** 3
        weights /= weights.sum(axis=1, keepdims=True)
        is_copy = count_originals(near.distances) > 0
        placed = np.empty((len(block), self.width), fitted.outputs.dtype)
        for span in spans(len(block), block_rows(NEIGHBORS * max(self.width, block.shape[1]))):
            outputs = fitted.outputs[fitted.rows[near.rows[span]]]
            mixed = np.einsum("ik,ikd->id", weights[span], outputs)
            if self.residual:
                explained = np.einsum("ik,ikd->id", weights[span], fitted.inputs.vectors[near.rows[span]])
                mixed += self.residual * (block[span] - explained)
            placed[span] = np.where(is_copy[span, None], outputs[:, 0], mixed)
        return placed

    def save(self, writer: StepWriter) -> StepFacts:
        writer.fitted_rows()
        return {"residual": self.residual}

    @classmethod
    def load(cls, reader: StepReader, facts: StepFacts) -> Self:
        return cls(reader.fitted_rows(), **facts)
