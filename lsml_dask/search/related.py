"""The table of every item's results, computed by tasks."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lsml_dask.arrays import Array, block_rows, spans
from lsml_dask.compute.workspace import Workspace
from lsml_dask.neighbors.edges import compact
from lsml_dask.search.export import as_texts, beside, removed_ids
from lsml_dask.search.query import Query
from lsml_dask.search.searcher import Searcher
from lsml_dask.storage import schema
from lsml_dask.storage.generations import Generation

_RESULTS_A_TASK = 700_000
_SCHEMA = pa.schema({"id": pa.string(), "rank": pa.int32(), "neighbor_id": pa.string(), "distance": pa.float32()})


def neighbor_tables(
    workspace: Workspace,
    generation: Generation,
    query: Query,
    columns: Sequence[str] = (),
    since: Generation | None = None,
) -> Iterator[pa.Table]:
    """Every item's results, as `query` gives them by id. Items come by cell, or by the value to share.

    With `since`, only the lists that differ from its own. An item whose list is no more has one row, of rank 0.
    """
    searcher = Searcher(generation)
    searcher.check(query)
    fields = beside(_SCHEMA.empty_table(), searcher.metadata, np.empty(0, int), columns).schema
    width = searcher.space(True).index.vectors.shape[1]
    parts = spans(len(searcher), max(1, min(_RESULTS_A_TASK // min(query.k, len(searcher)), block_rows(width))))
    yield from workspace.map("neighbours", _neighbor_table, parts, generation, query, columns, since)
    yield from (_withdrawn(ids, fields) for ids in (removed_ids(generation, since) if since else []))


def _neighbor_table(
    part: slice, generation: Generation, query: Query, columns: Sequence[str], since: Generation | None
) -> pa.Table:
    searcher = Searcher(generation)
    space = searcher.space(True)
    own = searcher.searchable(True).filters.by_value(query.same[0])[0][part] if query.same else part
    names = pa.array(space.names[own].tolist(), pa.string())
    lists = _lists(searcher, space.rows[own], names, space.index.vectors[own], query, columns)
    if since is None:
        return lists
    rows = since.rows_of(generation[schema.KEYS][space.rows[own]])
    rows, known = rows[rows >= 0], names.filter(rows >= 0)
    earlier = _lists(Searcher(since), rows, known, since[schema.EMBEDDINGS][rows], query, columns)
    now, then = map(_comparable, (lists, earlier))
    sides = (now, then), (then, now)
    unmatched = (one.join(other, now.column_names, join_type="left anti", use_threads=False) for one, other in sides)
    differing = pc.unique(pa.concat_arrays([table["id"].combine_chunks() for table in unmatched]))
    emptied = differing.filter(pc.invert(pc.is_in(differing, pc.unique(lists["id"]))))
    changed = lists.filter(pc.is_in(lists["id"], differing))
    return pa.concat_tables([changed, _withdrawn(emptied.to_pylist(), lists.schema)])


def _comparable(lists: pa.Table) -> pa.Table:
    """A join matches no null, and takes no list."""
    own, others = lists.select(_SCHEMA.names), lists.drop_columns(_SCHEMA.names)
    return own.append_column("values", as_texts(others)) if others.num_columns else own


def _withdrawn(ids: list[str], fields: pa.Schema) -> pa.Table:
    return pa.Table.from_pylist([{"id": name, "rank": 0} for name in ids], fields)


def _lists(
    searcher: Searcher, rows: Array, names: pa.Array, vectors: Array, query: Query, columns: Sequence[str]
) -> pa.Table:
    ranking = searcher.rank_rows(rows, query, vectors)
    items, ranks = np.nonzero(ranking.rows >= 0)
    found = ranking[items, ranks]
    distinct, local = compact(found.rows)
    examples = np.empty(len(distinct), np.int64)
    examples[local] = np.arange(len(local))
    neighbors = pa.array(searcher.names(found[examples], True).tolist(), pa.string()).take(local)
    table = pa.table([names.take(items), ranks.astype(np.int32) + 1, neighbors, found.distances], schema=_SCHEMA)
    return beside(table, searcher.metadata, found.rows, columns)
