"""Bring a dask array into a workspace, and its results back out, without gathering either."""

import math
import tempfile
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from lsml_dask.arrays import Array, Table, WritableTable, block_rows, check_finite, spans
from lsml_dask.compute.dispatch import Cluster
from lsml_dask.compute.scratch import Scratch
from lsml_dask.compute.workspace import Executor, Threads, Workspace
from lsml_dask.storage.locations import open_files


def is_dask(array: object) -> bool:
    return type(array).__module__.startswith("dask.array")


def with_sizes(array: Any) -> Any:
    return array.compute_chunk_sizes() if np.isnan(array.shape).any() else array


def by_rows(array: Any) -> Any:
    """Return the array as floats, with known sizes, and with whole rows in each block."""
    return with_sizes(array).astype(np.float32 if array.dtype == np.float32 else np.float64).rechunk({1: -1})


def spill(array: Any) -> tuple[Workspace, Table]:
    """Write the array under dask's `temporary-directory`, which all the workers of the current client must share."""
    import dask
    from distributed import get_client

    executor: Executor
    try:
        executor = Cluster(get_client())
    except ValueError:
        executor = Threads()
    folder = dask.config.get("temporary-directory", None) or tempfile.gettempdir()
    workspace = Workspace(executor, Scratch(open_files(folder), "lsml-dask"))
    return workspace, written(workspace, array)


def written(workspace: Workspace, array: Any) -> Table:
    """Write a dask array to a new table, on whichever scheduler dask would use for it."""
    import dask

    size = workspace.part_rows((array.shape[0], math.prod(array.shape[1:])))
    parts = spans(array.shape[0], size)
    table = workspace.table(array.shape, array.dtype, parts)
    pieces = array.rechunk((size, *[-1] * (array.ndim - 1))).to_delayed().ravel()
    dask.compute([dask.delayed(partial(_write, table, part))(rows) for part, rows in zip(parts, pieces, strict=True)])
    return table


def _write(table: WritableTable, part: slice, block: Array) -> None:
    check_finite(block, "X", np.arange(part.start, part.stop))
    table[part] = block


def from_table(table: Table) -> Any:
    import dask
    import dask.array as da

    def piece(span: slice) -> Any:
        shape = span.stop - span.start, table.shape[1]
        return da.from_delayed(dask.delayed(partial(table.__getitem__, span))(), shape, table.dtype)

    return da.concatenate([piece(span) for span in spans(table.shape[0], block_rows(table.shape[1]))])


def map_rows(function: Callable[[Array], Array], array: Any, width: int) -> Any:
    meta = np.empty((0, 0), array.dtype)
    return array.map_blocks(partial(_checked, function), chunks=(array.chunks[0], (width,)), meta=meta)


def _checked(function: Callable[[Array], Array], block: Array, block_info: Any = None) -> Array:
    check_finite(block, "X", np.arange(*block_info[0]["array-location"][0]))
    return function(block)
