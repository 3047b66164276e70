"""A fitted map from one space to the next that needs no other item: PCA, or a global metric."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from lsml_dask.arrays import Array, block_rows, spans
from lsml_dask.features.steps import StepFacts, StepReader, StepWriter
from lsml_dask.storage import schema

_STORED = schema.MEAN, schema.MATRIX, schema.LANDMARKS


@dataclass(frozen=True)
class Projection:
    """x ↦ (x − mean) @ matrix. With landmarks, x is first replaced by its RBF similarities to them."""

    mean: Array
    matrix: Array | None = None
    landmarks: Array | None = None
    gamma: float = 0.0
    normalize: bool = False

    @property
    def width(self) -> int:
        return len(self.mean) if self.matrix is None else self.matrix.shape[1]

    def apply(self, block: Array) -> Array:
        """In float64. Rounded to float32 only once, equal rows then come out equal in any batch."""
        if len(block) > (rows := block_rows(len(self.mean))):  # a kernel widens the block many times over
            return np.concatenate([self.apply(block[span]) for span in spans(len(block), rows)])
        out = (block if self.landmarks is None else rbf(block, self.landmarks, self.gamma)) - self.mean
        if self.matrix is not None:
            out = out @ self.matrix
        if self.normalize:
            out /= np.maximum(np.linalg.norm(out, axis=1, keepdims=True), np.finfo(float).tiny)
        return out

    def save(self, writer: StepWriter) -> StepFacts:
        for spec, data in zip(_STORED, (self.mean, self.matrix, self.landmarks), strict=True):
            writer.array(spec, data)
        return {"gamma": self.gamma, "normalize": self.normalize}

    @classmethod
    def load(cls, reader: StepReader, facts: StepFacts) -> Self:
        mean, matrix, landmarks = map(reader.array, _STORED)
        assert mean is not None
        return cls(mean, matrix, landmarks, **facts)


def squared_distances(a: Array, b: Array) -> Array:
    """Between all rows of `a` and of `b`, in float64."""
    origin = b.mean(axis=0, dtype=np.float64)
    a, b = a - origin, b - origin
    out = (-2 * a) @ b.T
    out += np.einsum("ij,ij->i", a, a)[:, None]
    out += np.einsum("ij,ij->i", b, b)
    return np.maximum(out, 0, out=out)


def rbf(block: Array, landmarks: Array, gamma: float) -> Array:
    out = squared_distances(block, landmarks)
    out *= -gamma
    return np.exp(out, out=out)
