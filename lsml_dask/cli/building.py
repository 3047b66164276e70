"""The commands that run tasks on workers."""

import gc
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

import typer

from lsml_dask.cli.arguments import (
    CLUSTER,
    COLUMNS,
    AsJson,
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
from lsml_dask.cli.terminal import print_json, progress_bars, say
from lsml_dask.errors import plural
from lsml_dask.settings import Request

if TYPE_CHECKING:
    from lsml_dask.compute.workspace import Workspace
    from lsml_dask.stages.job import Outcome
    from lsml_dask.storage.generations import Generation


@with_flags(Request.model_fields)
def index(
    source: SourcePath,
    store: Annotated[str, typer.Option("--store", metavar="STORE", help="The folder or URL of the index.")],
    prefect: Annotated[bool, typer.Option("--prefect", help="Run as a Prefect flow.")] = False,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Build or update an index.

    Only what is new is decoded, and a setting that is left out stays as it was in the last run.
    """
    with progress_bars() as progress:
        if prefect:
            from lsml_dask.flows.index import run_here as build
        else:
            from lsml_dask.stages.job import build_index as build  # type: ignore[assignment]
        gc.freeze()  # as on the workers: a full collection would walk all that was just imported
        outcome = build(source, store, progress=progress, **options)
    if as_json:
        print_json(asdict(outcome))
    else:
        for own in (outcome, *outcome.other_views):
            view = f"View {own.view}: " if outcome.other_views else ""
            print(*filter(None, [view + summary(own), own.reason, own.verdict]), sep="\n")


def summary(outcome: "Outcome") -> str:
    if not outcome.committed:
        return f"Nothing is new. Generation {outcome.generation} stays current, with {outcome.items:,} items."
    counts = ", ".join(f"{getattr(outcome, n):,} {n}" for n in ("added", "changed", "removed", "decoded", "skipped"))
    return f"Generation {outcome.generation}: {outcome.items:,} items ({counts}), method {outcome.method}."


@contextmanager
def _reading(
    name: str, store: str, view: str | None, number: int | None, request: Request, module: str
) -> Iterator[tuple["Workspace", "Generation"]]:
    """A workspace for the tasks of `module`. They only read, so the store may be read-only."""
    from lsml_dask.compute.cluster import open_executor
    from lsml_dask.compute.workspace import Workspace
    from lsml_dask.storage.folders import MANIFEST
    from lsml_dask.storage.store import Store

    generation = Store.open(store, view).generation(number)
    needed = {f"the store {generation.files.url}": f"{generation.files.url}/{generation.path}/{MANIFEST}"}
    with progress_bars() as progress, ExitStack() as stack:
        executor = open_executor(stack, request, None, needed, module)
        yield Workspace(executor, progress=partial(progress, name)), generation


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
    with _reading("neighbors", store, view, generation, Request.of(options), neighbor_tables.__module__) as (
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
    with _reading("transform", store, view, generation, request, new_items.__module__) as (workspace, folder):
        count = write_items(path, new_items(workspace, folder, source, request))
    say(f"Wrote {plural(count, 'item')} to {path}.")
