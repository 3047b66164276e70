"""Two passes over a table: taking its moments, and sending it through a step."""

from collections.abc import Callable
from functools import reduce
from operator import add

import numpy as np
from numpy.typing import DTypeLike

from lsml_dask.arrays import Array, Table, WritableTable, spans
from lsml_dask.compute.tables import blocks
from lsml_dask.compute.workspace import Workspace
from lsml_dask.features.pca import Moments
from lsml_dask.features.reduction import Reduction
from lsml_dask.features.steps import Step


def moment_parts(workspace: Workspace, table: Table) -> list[slice]:
    """Cut a table into parts whose tasks each return a d×d matrix, and take enough rows to be worth that."""
    return spans(table.shape[0], max(workspace.part_rows(table.shape), 16 * table.shape[1]))


def moments(workspace: Workspace, table: Table, *, full: bool = True) -> Moments:
    """Return the moments of a table's rows. Without `full`, only the diagonal of their scatter is taken."""
    return reduce(add, workspace.map("moments", _moments, moment_parts(workspace, table), table, full))


def project(workspace: Workspace, table: Table, step: Step | Reduction, dtype: DTypeLike = np.float32) -> Table:
    """Send every row of a table through a step, into a new table."""
    out = workspace.table((table.shape[0], step.width), dtype)
    workspace.run("project", _project, workspace.parts(out), table, step.apply, out)
    return out


def _moments(part: slice, table: Table, full: bool) -> Moments:
    return reduce(add, (Moments.of(block, full=full) for block in blocks(table, part)))


def _project(part: slice, table: Table, function: Callable[[Array], Array], out: WritableTable) -> None:
    out[part] = np.concatenate([function(block).astype(out.dtype) for block in blocks(table, part)])
