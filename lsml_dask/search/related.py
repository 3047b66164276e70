"""The table of every item's results, computed by tasks."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lsml_dask.arrays import Array, block_rows, spans
from lsml_dask.compute.workspace import Workspace
from lsml_dask.neighbors.edges import compact
from lsml_dask.search.export import removed_ids
from lsml_dask.search.searcher import Searcher
from lsml_dask.search.stored import StoredIndex
from lsml_dask.storage import schema
from lsml_dask.storage.generations import Generation

_RESULTS_A_TASK = 700_000
_SCHEMA = pa.schema({"id": pa.string(), "rank": pa.int32(), "neighbor_id": pa.string(), "distance": pa.float32()})


def neighbor_tables(
    workspace: Workspace, generation: Generation, k: int, since: Generation | None = None
) -> Iterator[pa.Table]:
    """Every item's results, as `query` gives them by id. Items come by cell, so a task reads few cells.

    With `since`, only the lists that differ from its own. An item whose list is no more has one row, of rank 0.
    """
    searcher = Searcher(generation)
    searcher.check_k(k)
    width = searcher.space(True).index.vectors.shape[1]
    parts = spans(len(searcher), max(1, min(_RESULTS_A_TASK // min(k, len(searcher)), block_rows(width))))
    yield from workspace.map("neighbours", _neighbor_table, parts, generation, k, since)
    yield from map(_withdrawn, removed_ids(generation, since) if since else [])


def _neighbor_table(part: slice, generation: Generation, k: int, since: Generation | None) -> pa.Table:
    searcher = Searcher(generation)
    space = searcher.space(True)
    names = pa.array(space.names[part].tolist(), pa.string())
    lists = _lists(searcher, space.rows[part], names, space.index.vectors[part], k)
    if since is None:
        return lists
    rows = since.rows_of(generation[schema.KEYS][space.rows[part]])
    rows, known = rows[rows >= 0], names.filter(rows >= 0)
    earlier = _lists(Searcher(since), rows, known, since[schema.EMBEDDINGS][rows], k)
    sides = (lists, earlier), (earlier, lists)
    unmatched = (one.join(other, _SCHEMA.names, join_type="left anti", use_threads=False)["id"] for one, other in sides)
    differing = pc.unique(pa.concat_arrays([column.combine_chunks() for column in unmatched]))
    emptied = differing.filter(pc.invert(pc.is_in(differing, pc.unique(lists["id"]))))
    return pa.concat_tables([lists.filter(pc.is_in(lists["id"], differing)), _withdrawn(emptied.to_pylist())])


def _withdrawn(ids: list[str]) -> pa.Table:
    return pa.Table.from_pylist([{"id": name, "rank": 0} for name in ids], _SCHEMA)


def _lists(searcher: Searcher, rows: Array, names: pa.Array, vectors: Array, k: int) -> pa.Table:
    marked = searcher.marks.touch(rows)
    tables = [_unmarked(searcher.space(True), rows[~marked], names.filter(~marked), vectors[~marked], k)]
    for row, name in zip(rows[marked].tolist(), names.filter(marked).to_pylist(), strict=True):
        results = enumerate(searcher.by_row(row, k), 1)
        entries = [dict(zip(_SCHEMA.names, (name, rank, *result), strict=True)) for rank, result in results]
        tables.append(pa.Table.from_pylist(entries, _SCHEMA))
    return pa.concat_tables(tables).combine_chunks()


def _unmarked(space: StoredIndex, rows: Array, names: pa.Array, vectors: Array, k: int) -> pa.Table:
    near = space.others(vectors, rows, k)
    count, found = near.rows.shape
    positions, local = compact(near.rows)
    columns = [
        names.take(np.arange(count).repeat(found)),
        np.tile(np.arange(1, found + 1, dtype=np.int32), count),
        pa.array(space.names[positions].tolist(), pa.string()).take(local.ravel()),
        np.sqrt(near.distances).ravel(),
    ]
    return pa.table(columns, schema=_SCHEMA)
