"""The table of every item's results, computed by tasks."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from lsml_dask.arrays import Array, block_rows, spans
from lsml_dask.compute.workspace import Workspace
from lsml_dask.neighbors.edges import compact
from lsml_dask.search.searcher import Searcher
from lsml_dask.search.stored import StoredIndex
from lsml_dask.storage.generations import Generation

_RESULTS_A_TASK = 700_000
_SCHEMA = pa.schema({"id": pa.string(), "rank": pa.int32(), "neighbor_id": pa.string(), "distance": pa.float32()})


def neighbor_tables(workspace: Workspace, generation: Generation, k: int) -> Iterator[pa.Table]:
    """Every item's results, as `query` gives them by id. Items come by cell, so a task reads few cells."""
    searcher = Searcher(generation)
    searcher.check_k(k)
    width = searcher.space(True).index.vectors.shape[1]
    parts = spans(len(searcher), max(1, min(_RESULTS_A_TASK // min(k, len(searcher)), block_rows(width))))
    return workspace.map("neighbours", _neighbor_table, parts, generation, k)


def _neighbor_table(part: slice, generation: Generation, k: int) -> pa.Table:
    searcher = Searcher(generation)
    space, positions = searcher.space(True), np.arange(part.start, part.stop)
    marked = searcher.marks.touch(rows := space.rows[part])
    tables = [_unmarked(space, positions[~marked], k)]
    for row, name in zip(rows[marked].tolist(), space.names[positions[marked]].tolist(), strict=True):
        results = enumerate(searcher.by_row(row, k), 1)
        entries = [dict(zip(_SCHEMA.names, (name, rank, *result), strict=True)) for rank, result in results]
        tables.append(pa.Table.from_pylist(entries, _SCHEMA))
    return pa.concat_tables(tables).combine_chunks()


def _unmarked(space: StoredIndex, own: Array, k: int) -> pa.Table:
    near = space.index.nearest(space.index.vectors[own], k + 1).without(own)
    count, found = near.rows.shape
    positions, local = compact(near.rows, len(space.index))
    columns = [
        pa.array(space.names[own].tolist(), pa.string()).take(np.arange(count).repeat(found)),
        np.tile(np.arange(1, found + 1, dtype=np.int32), count),
        pa.array(space.names[positions].tolist(), pa.string()).take(local.ravel()),
        np.sqrt(near.distances).ravel(),
    ]
    return pa.table(columns, schema=_SCHEMA)
