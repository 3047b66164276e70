"""The table of every item's results, computed by tasks."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lsml_dask.arrays import Array, block_rows, spans
from lsml_dask.compute.workspace import Workspace
from lsml_dask.neighbors.edges import compact
from lsml_dask.search.export import origin_of
from lsml_dask.search.outputs import output_path
from lsml_dask.search.query import Query
from lsml_dask.search.searcher import Searcher
from lsml_dask.search.since import removed_ids, was_erased_from
from lsml_dask.search.tabular import TABLE_SUFFIXES, as_texts, beside, write_table
from lsml_dask.storage import schema
from lsml_dask.storage.generations import Generation
from lsml_dask.storage.store import Store

_RESULTS_A_TASK = 700_000
_SCHEMA = pa.schema({"id": pa.string(), "rank": pa.int32(), "neighbor_id": pa.string(), "distance": pa.float32()})


def export_neighbors(
    workspace: Workspace,
    generation: Generation,
    out: str,
    query: Query,
    *,
    columns: Sequence[str] = (),
    since: Generation | None = None,
) -> int:
    """Write every item's results, or only the lists that differ from those of `since`. Return the number of rows."""
    path = output_path(out, TABLE_SUFFIXES, Store(generation.files))
    tables = neighbor_tables(workspace, generation, query, columns, since)
    return write_table(path, tables, origin_of(generation, since))


def neighbor_tables(
    workspace: Workspace,
    generation: Generation,
    query: Query,
    columns: Sequence[str] = (),
    since: Generation | None = None,
) -> Iterator[pa.Table]:
    """Yield every item's results, as a query by its id gives them. Items come by cell, or by the value to share.

    With `since`, only the lists that differ are given. An item that no longer has a list gets one row, of rank 0.
    """
    searcher = Searcher(generation)
    searcher.check(query)
    width = searcher.space(True).index.vectors.shape[1]
    items_a_task = min(_RESULTS_A_TASK // min(query.k, len(searcher)), block_rows(width))
    parts = spans(len(searcher), max(1, items_a_task))
    # Nothing tells any more which lists held a forgotten item, so all of them are written again.
    rewrite_all = since is not None and was_erased_from(since)
    yield from workspace.map("neighbours", _neighbor_table, parts, generation, query, columns, since, rewrite_all)
    if since:
        fields = beside(_SCHEMA.empty_table(), searcher.metadata, np.empty(0, int), columns).schema
        yield from (_withdrawn(ids, fields) for ids in removed_ids(generation, since))


def _neighbor_table(
    part: slice,
    generation: Generation,
    query: Query,
    columns: Sequence[str],
    since: Generation | None,
    rewrite_all: bool,
) -> pa.Table:
    """Return the lists of one part of the items."""
    searcher = Searcher(generation)
    space = searcher.space(True)
    positions = searcher.searchable(True).filters.by_value(query.same[0])[0][part] if query.same else part
    rows = space.rows[positions]
    ids = pa.array(space.names[positions].tolist(), pa.string())
    lists = _lists(searcher, rows, ids, space.index.vectors[positions], query, columns)
    if since is None:
        return lists
    if rewrite_all:
        return _lists_of(ids, lists)
    old_rows = since.rows_of(generation[schema.KEYS][rows])
    old_ids = ids.filter(old_rows >= 0)
    old_rows = old_rows[old_rows >= 0]
    old_lists = _lists(Searcher(since), old_rows, old_ids, since[schema.EMBEDDINGS][old_rows], query, columns)
    return _lists_of(_differing_ids(lists, old_lists), lists)


def _lists(
    searcher: Searcher, rows: Array, ids: pa.Array, vectors: Array, query: Query, columns: Sequence[str]
) -> pa.Table:
    """Search for some items, and return a row for each of their results."""
    ranking = searcher.rank_rows(rows, query, vectors)
    items, ranks = np.nonzero(ranking.rows >= 0)
    found = ranking[items, ranks]
    # An item is in many lists, and its id is read only once.
    distinct, which = compact(found.rows)
    one_of_each = np.empty(len(distinct), np.int64)
    one_of_each[which] = np.arange(len(which))
    neighbors = pa.array(searcher.names(found[one_of_each], True).tolist(), pa.string()).take(which)
    table = pa.table([ids.take(items), ranks.astype(np.int32) + 1, neighbors, found.distances], schema=_SCHEMA)
    return beside(table, searcher.metadata, found.rows, columns)


def _differing_ids(lists: pa.Table, old_lists: pa.Table) -> pa.Array:
    """Return the ids that have a row in one of the tables which is not in the other."""
    now = _comparable(lists)
    then = _comparable(old_lists)
    added = now.join(then, now.column_names, join_type="left anti", use_threads=False)
    dropped = then.join(now, now.column_names, join_type="left anti", use_threads=False)
    return pc.unique(pa.concat_tables([added, dropped])["id"])


def _comparable(lists: pa.Table) -> pa.Table:
    """Put one text in place of the metadata, since a join matches no null and takes no list."""
    results = lists.select(_SCHEMA.names)
    values = lists.drop_columns(_SCHEMA.names)
    return results.append_column("values", as_texts(values)) if values.num_columns else results


def _lists_of(ids: pa.Array, lists: pa.Table) -> pa.Table:
    """Return the lists of these ids, and a row of rank 0 for each that has none."""
    emptied = ids.filter(pc.invert(pc.is_in(ids, pc.unique(lists["id"]))))
    return pa.concat_tables([lists.filter(pc.is_in(lists["id"], ids)), _withdrawn(emptied.to_pylist(), lists.schema)])


def _withdrawn(ids: list[str], fields: pa.Schema) -> pa.Table:
    return pa.Table.from_pylist([{"id": name, "rank": 0} for name in ids], fields)
