"""Rows so far from the others that they would take PCA's axes for themselves, as a code for a missing value does."""

from typing import NamedTuple

import numpy as np

from lsml_dask.arrays import Array, Table, sample_rows
from lsml_dask.compute.tables import blocks
from lsml_dask.compute.workspace import Workspace

_SAMPLE = 256
_SWAMPED = 2  # the root-mean-square distance from the centre, over the usual one, at which a few rows outweigh the rest
_FAR = 10


class Outliers(NamedTuple):
    far: int  # how many
    row: int  # the farthest
    column: int  # where that lies farthest out
    times: float  # its distance from the centre, over that within which nine rows in ten lie


def find_outliers(workspace: Workspace, table: Table, variance: float) -> Outliers | None:
    """Find the rows that hold most of the table's `variance`, if a few do. Otherwise only a sample is read."""
    centre, usual = workspace.call("outliers", _usual, table)
    if not 0 < _SWAMPED * usual < np.sqrt(variance):
        return None
    found = workspace.run("outliers", _outliers, workspace.parts(table), table, centre, usual)
    far = sum(part.far for part in found)
    return max(found, key=lambda part: part.times)._replace(far=far) if far else None


def _usual(table: Table) -> tuple[Array, float]:
    """Return the centre of a sample, and the distance from it within which nine rows in ten lie."""
    sample = table[sample_rows(table.shape[0], _SAMPLE, 0)].astype(np.float64)
    centre = np.median(sample, axis=0)
    distances = np.linalg.norm(sample - centre, axis=1)
    return centre, float(np.quantile(distances, 0.9, method="higher"))


def _outliers(part: slice, table: Table, centre: Array, usual: float) -> Outliers:
    times = np.concatenate([np.linalg.norm(block - centre, axis=1) for block in blocks(table, part)]) / usual
    row = part.start + int(times.argmax())
    column = int(np.abs(table[row : row + 1][0] - centre).argmax())
    return Outliers(int((times > _FAR).sum()), row, column, float(times.max()))
