"""The table of every item's results, computed by tasks."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from lsml_dask.arrays import block_rows, spans
from lsml_dask.compute.workspace import Workspace
from lsml_dask.neighbors.edges import compact
from lsml_dask.search.searcher import Searcher
from lsml_dask.search.stored import StoredIndex
from lsml_dask.storage.generations import Generation

_RESULTS_A_TASK = 700_000


def neighbor_tables(workspace: Workspace, generation: Generation, k: int) -> Iterator[pa.Table]:
    """Every item's results, as `query` gives them by id. Items come by cell, so a task reads few cells."""
    searcher = Searcher(generation)
    searcher.check_k(k)
    width = searcher.space(True).index.vectors.shape[1]
    parts = spans(len(searcher), max(1, min(_RESULTS_A_TASK // min(k, len(searcher)), block_rows(width))))
    return workspace.map("neighbours", _neighbor_table, parts, generation, k)


def _neighbor_table(part: slice, generation: Generation, k: int) -> pa.Table:
    space = StoredIndex(generation, len(generation.manifest.steps))
    near = space.index.nearest(space.index.vectors[part], k + 1).without(np.arange(part.start, part.stop))
    count, found = near.rows.shape
    positions, local = compact(near.rows, len(space.index))
    return pa.table(
        {
            "id": pa.array(space.names[part].tolist(), pa.string()).take(np.arange(count).repeat(found)),
            "rank": np.tile(np.arange(1, found + 1, dtype=np.int32), count),
            "neighbor_id": pa.array(space.names[positions].tolist(), pa.string()).take(local.ravel()),
            "distance": np.sqrt(near.distances).ravel(),
        }
    )
