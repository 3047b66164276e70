"""Each kind of step in ONNX's operators. Every function mirrors a step's `apply`, on float64 rows."""

from functools import singledispatch

import numpy as np

from lsml_dask.arrays import Array, spans
from lsml_dask.errors import InputError
from lsml_dask.features.projection import Projection, unit_rows
from lsml_dask.features.reduction import Reduction
from lsml_dask.methods.interpolation import COPY_RATIO, NEIGHBORS, Interpolation
from lsml_dask.methods.rca.kernel import KernelMap, rbf
from lsml_dask.neighbors.index import CellIndex
from lsml_dask.search.portable.graph import Value

_TINY = float(np.finfo(float).tiny)
_SHORTLIST = 32  # a float32 product finds so many, and exact differences then put them in order


@singledispatch
def translated(step: object, rows: Value) -> Value:
    """Add a step's nodes to the graph of `rows`, and return the rows that it gives."""
    raise InputError(f"This index has a step of the kind {type(step).__name__}, which cannot be written as ONNX.")


@translated.register
def _reduction(step: Reduction, rows: Value) -> Value:
    pieces = []
    for part in step.parts:
        if part.scale:
            facet = rows.columns(part.columns.start, part.columns.stop)
            pieces.append(translated(part.projection, _unit_rows(facet) if part.to_unit else facet) * float(part.scale))
    return pieces[0].op("Concat", *pieces[1:], axis=1)


@translated.register
def _projection(step: Projection, rows: Value) -> Value:
    rows = rows - step.mean.astype(float)
    if step.matrix is not None:
        rows = rows @ step.matrix.astype(float)
    return _unit_rows(rows, step.radius) if step.normalize else rows


def _unit_rows(rows: Value, most: float | None = None) -> Value:
    lengths = (rows * rows).total(1, keepdims=True).op("Sqrt").op("Max", _TINY)
    return rows / (lengths if most is None else lengths.op("Min", float(most)))


@translated.register
def _kernel_map(step: KernelMap, rows: Value) -> Value:
    origin = np.median(step.landmarks, axis=0).astype(float)
    landmarks = step.landmarks - origin
    rows = rows - origin
    distances = rows @ (-2 * landmarks.T) + (rows * rows).total(1, keepdims=True) + (landmarks**2).sum(axis=1)
    distances = distances.op("Max", 0.0)
    mapped = translated(step.projection, (distances * -float(step.gamma)).op("Exp"))
    if not step.stretch:
        return mapped
    pieces = (rbf(step.landmarks[span], step.landmarks, step.gamma) for span in spans(len(landmarks), 1024))
    outwards = rows.graph.constant(np.concatenate([unit_rows(step.projection.apply(piece)) for piece in pieces]))
    least, nearest = distances.smallest(1)
    excess = (least.op("Sqrt") - float(step.reach)).op("Max", 0.0)
    return mapped + outwards.op("Gather", nearest.op("Squeeze", [1])) * excess * float(step.stretch)


@translated.register
def _interpolation(step: Interpolation, rows: Value) -> Value:
    fitted = step.fitted
    inputs = rows.graph.constant(fitted.inputs.vectors[:])
    outputs = rows.graph.constant(fitted.outputs[fitted.rows[:]])
    count = min(NEIGHBORS, len(fitted.inputs))
    distances, near = _nearest(fitted.inputs, inputs, rows, count)

    weights = ((distances.columns(0, 1) + _TINY) / (distances + _TINY)).op("Pow", 3.0)
    weights = (weights / weights.total(1, keepdims=True)).op("Unsqueeze", [2])
    moved = outputs.op("Gather", near).double()
    mixed = (weights * moved).total(1)
    if step.residual:
        explained = (weights * inputs.op("Gather", near).double()).total(1)
        mixed = mixed + (rows - explained) * float(step.residual)

    # A row is a copy if it lies on its nearest item, or if a gap parts some of its nearest from the others.
    before = rows.graph.constant([0, *range(count - 1)])
    is_gap = distances.op("Gather", before, axis=1).op("Less", distances * COPY_RATIO**2)
    is_copy = is_gap.op("Or", distances.op("LessOrEqual", 0.0)).double().total(1, keepdims=True).op("Greater", 0.0)
    return is_copy.op("Where", moved.op("Gather", 0, axis=1), mixed)


def _nearest(index: CellIndex, vectors: Value, rows: Value, count: int) -> tuple[Value, Value]:
    """Return the squared distances to each row's nearest vectors, and their positions, as the index would find them."""
    points = index.vectors[:]
    origin = points.mean(axis=0, dtype=float)
    # ‖p − x‖² = ‖p − o‖² − 2 p·(x − o), but for a term that is the same for all points p.
    lengths = ((points - origin) ** 2).sum(axis=1).astype(np.float32)
    scores = ((rows - origin) * -2.0).single().op("Gemm", vectors, lengths, transB=1)
    if index.centroids is not None and index.probes < len(index.centroids):
        scores = _in_probed_cells(index, index.centroids, rows).op("Where", scores, np.float32(np.inf))
    shortlist = scores.smallest(min(_SHORTLIST, len(index)))[1]
    differences = vectors.op("Gather", shortlist).double() - rows.op("Unsqueeze", [1])
    distances, places = (differences * differences).total(2).smallest(count)
    return distances, shortlist.op("GatherElements", places, axis=1)


def _in_probed_cells(index: CellIndex, centroids: CellIndex, rows: Value) -> Value:
    """Return, for each row and each vector, whether the store would look at that vector."""
    centres: Array = centroids.vectors[:].astype(float)
    scores = rows @ (-2 * centres.T) + (centres**2).sum(axis=1)
    farthest = scores.smallest(index.probes)[0].columns(index.probes - 1, index.probes)
    cells = np.repeat(np.arange(len(centres), dtype=np.int32), np.diff(index.starts))
    return scores.op("LessOrEqual", farthest).op("Gather", cells, axis=1)
