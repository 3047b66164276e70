"""The commands that write an index out for other programs."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from lsml_dask.cli.arguments import (
    CLUSTER,
    COLUMNS,
    Carried,
    Count,
    Different,
    GenerationNumber,
    GroupBy,
    Same,
    Since,
    SourcePath,
    StorePath,
    ViewName,
    Where,
    with_flags,
)
from lsml_dask.cli.terminal import say
from lsml_dask.errors import plural
from lsml_dask.settings import Request

if TYPE_CHECKING:
    pass


from lsml_dask.cli.reading import reading


def export(
    store: StorePath,
    out: Annotated[str, typer.Argument(metavar="OUT", help="A .npz, .parquet, .csv or .faiss file.")],
    columns: Carried = None,
    since: Since = None,
    generation: GenerationNumber = None,
    view: ViewName = None,
) -> None:
    """Write the ids and embeddings for other programs.

    With --since, only the items that were added or have moved, and the ids of those that were removed.
    """
    from lsml_dask.search.export import WRITERS, output_path, removed_ids, stored_items, write_items
    from lsml_dask.storage.store import Store

    path, opened = output_path(out, WRITERS), Store.open(store, view)
    now, earlier = opened.generation(generation), None if since is None else opened.generation(since)
    items = stored_items(now, path, columns or (), earlier)
    count = write_items(path, items, removed_ids(now, earlier) if earlier else None)
    say(f"Wrote {plural(count, 'item')} to {path}.")


@with_flags(CLUSTER)
def neighbors(
    store: StorePath,
    out: Annotated[str, typer.Argument(metavar="OUT", help="A .csv or .parquet file.")],
    k: Count = 20,
    where: Where = None,
    same: Same = None,
    different: Different = None,
    group_by: GroupBy = None,
    columns: Carried = None,
    since: Since = None,
    generation: GenerationNumber = None,
    view: ViewName = None,
    **options: Any,
) -> None:
    """Write every item's results as a table.

    The columns are id, rank, neighbor_id and distance, and then the neighbour's own that --column names. With --since,
    a removed item is one row of rank 0.
    """
    from lsml_dask.search.export import TABLE_SUFFIXES, output_path, write_table
    from lsml_dask.search.query import Query
    from lsml_dask.search.related import neighbor_tables
    from lsml_dask.storage.store import Store

    path = output_path(out, TABLE_SUFFIXES)
    query = Query.of(k, where=where, same=same, different=different, group_by=group_by)
    earlier = None if since is None else Store.open(store, view).generation(since)
    with reading("neighbors", store, view, generation, Request.of(options), neighbor_tables.__module__) as (
        workspace,
        folder,
    ):
        count = write_table(path, neighbor_tables(workspace, folder, query, columns or (), earlier))
    say(f"Wrote {plural(count, 'row')} to {path}.")


@with_flags(["exclude", "path_column", *COLUMNS, *CLUSTER])
def transform(
    store: StorePath,
    source: SourcePath,
    out: Annotated[str, typer.Argument(metavar="OUT", help="A .npz, .parquet, .csv or .faiss file.")],
    generation: GenerationNumber = None,
    view: ViewName = None,
    **options: Any,
) -> None:
    """Place new images or vectors in the learned space.

    They are written as `export` writes the indexed ones, and the store is left as it is.
    """
    from lsml_dask.search.export import WRITERS, output_path, write_items
    from lsml_dask.search.new_items import new_items

    path, request = output_path(out, WRITERS), Request.of(options)
    with reading("transform", store, view, generation, request, new_items.__module__) as (workspace, folder):
        count = write_items(path, new_items(workspace, folder, source, request))
    say(f"Wrote {plural(count, 'item')} to {path}.")
