"""The commands that write an index out for other programs."""

from typing import Annotated, Any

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
from lsml_dask.cli.reading import reading
from lsml_dask.cli.terminal import say
from lsml_dask.errors import InputError, plural
from lsml_dask.settings import Request


def export(
    store: StorePath,
    out: Annotated[str, typer.Argument(metavar="OUT", help="A .npz, .parquet, .csv, .faiss or .onnx file.")],
    columns: Carried = None,
    since: Since = None,
    generation: GenerationNumber = None,
    view: ViewName = None,
) -> None:
    """Write the embeddings, or the transform, for other programs.

    OUT.onnx holds the transform that places a query among the embeddings. With --since, a file holds only the items
    that were added or have moved, and the ids of those that were removed.
    """
    from lsml_dask.search.export import ITEM_SUFFIXES, export_items
    from lsml_dask.search.outputs import output_path
    from lsml_dask.storage.store import Store

    opened = Store.open(store, view)
    if output_path(out, [*ITEM_SUFFIXES, ".onnx"], opened).suffix.lower() == ".onnx":
        from lsml_dask.search.portable.export import export_transform

        if columns or since is not None:
            raise InputError("A .onnx file holds the transform and no items, so it takes no --column or --since.")
        say(export_transform(opened.generation(generation), out).summary)
        return
    earlier = None if since is None else opened.generation(since)
    count = export_items(opened.generation(generation), out, columns=columns or (), since=earlier)
    say(f"Wrote {plural(count, 'item')} to {out}.")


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

    The columns are id, rank, neighbor_id and distance, and then those of the neighbour that --column names. With
    --since, a removed item is one row of rank 0.
    """
    from lsml_dask.search.query import Query
    from lsml_dask.search.related import export_neighbors
    from lsml_dask.storage.store import Store

    query = Query.of(k, where=where, same=same, different=different, group_by=group_by)
    earlier = None if since is None else Store.open(store, view).generation(since)
    request = Request.of(options)
    with reading("neighbors", store, view, generation, request, export_neighbors.__module__) as (workspace, chosen):
        count = export_neighbors(workspace, chosen, out, query, columns=columns or (), since=earlier)
    say(f"Wrote {plural(count, 'row')} to {out}.")


@with_flags(["exclude", "path_column", "device", *COLUMNS, *CLUSTER])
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
    from lsml_dask.search.export import ITEM_SUFFIXES, Export, origin_of, write_items
    from lsml_dask.search.new_items import new_items
    from lsml_dask.search.outputs import output_path
    from lsml_dask.storage.store import Store

    path = output_path(out, ITEM_SUFFIXES, Store.open(store, view), also=[source])
    request = Request.of(options)
    with reading("transform", store, view, generation, request, new_items.__module__) as (workspace, chosen):
        count = write_items(path, Export(new_items(workspace, chosen, source, request), origin_of(chosen)))
    say(f"Wrote {plural(count, 'item')} to {out}.")
