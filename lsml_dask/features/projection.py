"""A fitted map from one space to the next that needs no other item: PCA, or a global metric."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from lsml_dask.arrays import Array
from lsml_dask.features.steps import StepFacts, StepReader, StepWriter
from lsml_dask.storage import schema

_RADIUS = 5  # a new row may be much longer than those that a metric was fitted to, and still be one of their kind
_UNIT_TOLERANCE = 0.005


@dataclass(frozen=True)
class Projection:
    """x ↦ (x − mean) @ matrix, which `normalize` scales to unit length.

    That would put a row from far outside the data among the others. So one that is longer than `radius` is divided
    by `radius`, and stays outside.
    """

    mean: Array
    matrix: Array | None = None
    normalize: bool = False
    radius: float | None = None

    @property
    def width(self) -> int:
        return len(self.mean) if self.matrix is None else self.matrix.shape[1]

    def apply(self, block: Array) -> Array:
        """Map rows, in float64. They are rounded to float32 only once, so equal rows come out equal in any batch."""
        out = block - self.mean if self.matrix is None else (block - self.mean) @ self.matrix
        return unit_rows(out, self.radius) if self.normalize else out

    def normalized(self, sample: Array) -> "Projection":
        """Return this map with `normalize`, and a radius that nearly no row like those of the sample reaches."""
        typical = float(np.quantile(np.linalg.norm(self.apply(sample), axis=1), 0.99))
        return replace(self, normalize=True, radius=_RADIUS * typical or None)

    def save(self, writer: StepWriter) -> StepFacts:
        writer.array(schema.MEAN, self.mean)
        writer.array(schema.MATRIX, self.matrix)
        return {"normalize": self.normalize, "radius": self.radius}

    @classmethod
    def load(cls, reader: StepReader, facts: StepFacts) -> Self:
        mean = reader.array(schema.MEAN)
        assert mean is not None
        return cls(mean, reader.array(schema.MATRIX), facts.get("normalize", False), facts.get("radius"))


def unit_rows(rows: Array, most: float | None = None) -> Array:
    """Divide each row by its length, or by `most` if it is longer. A zero row stays zero."""
    return rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(np.finfo(rows.dtype).tiny, most)


def has_unit_rows(rows: Array) -> bool:
    """Tell whether every row has unit length, as nearly as half precision can hold one."""
    for block in (rows[:1], rows):  # the first row settles it for most other data
        if not (np.abs(np.linalg.norm(block.astype(np.float32), axis=1) - 1) < _UNIT_TOLERANCE).all():
            return False
    return True


def squared_distances(a: Array, b: Array) -> Array:
    """Return the squared distance from each row of `a` to each row of `b`, in float64."""
    origin = b.mean(axis=0, dtype=np.float64)
    a = a - origin
    b = b - origin
    out = (-2 * a) @ b.T
    out += np.einsum("ij,ij->i", a, a)[:, None]
    out += np.einsum("ij,ij->i", b, b)
    return np.maximum(out, 0, out=out)
