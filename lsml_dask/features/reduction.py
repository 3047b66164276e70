"""Take a table's moments, and send a table through a step."""

from collections.abc import Callable
from functools import reduce
from operator import add

import numpy as np
from numpy.typing import DTypeLike

from lsml_dask.arrays import Array, Table, WritableTable, spans
from lsml_dask.compute.tables import blocks
from lsml_dask.compute.workspace import Workspace
from lsml_dask.features.pca import Moments, check_pca, pca, recentring
from lsml_dask.features.projection import Projection
from lsml_dask.features.steps import Step


def moments(workspace: Workspace, table: Table, *, full: bool = True) -> Moments:
    # A task returns a d×d matrix, so it takes enough rows to be worth that.
    parts = spans(table.shape[0], max(workspace.part_rows(table.shape), 16 * table.shape[1]))
    return reduce(add, workspace.map("moments", _moments, parts, table, full))


def fit_reduction(
    workspace: Workspace, table: Table, dim: int, check: Callable[[float], None] | None = None
) -> Projection:
    """PCA to `dim` axes; with 0, only what float32 needs. `check` is first given the table's variance."""
    if dim:
        check_pca(table.shape[1])
    spread = moments(workspace, table, full=bool(dim))
    if check:
        check(spread.variance)
    return pca(spread, dim) if dim else recentring(spread)


def project(workspace: Workspace, table: Table, step: Step, dtype: DTypeLike = np.float32) -> Table:
    out = workspace.table((table.shape[0], step.width), dtype)
    workspace.run("project", _project, workspace.parts(out), table, step.apply, out)
    return out


def _moments(part: slice, table: Table, full: bool) -> Moments:
    return reduce(add, (Moments.of(block, full=full) for block in blocks(table, part)))


def _project(part: slice, table: Table, function: Callable[[Array], Array], out: WritableTable) -> None:
    out[part] = np.concatenate([function(block).astype(out.dtype) for block in blocks(table, part)])
