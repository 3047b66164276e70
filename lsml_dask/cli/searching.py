"""`lsml query`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any

import typer

from lsml_dask.cli.arguments import (
    COLUMNS,
    AsJson,
    Carried,
    Count,
    Different,
    GenerationNumber,
    GroupBy,
    Same,
    StorePath,
    ViewName,
    Where,
    with_flags,
)
from lsml_dask.cli.terminal import print_json, print_table, printable, say
from lsml_dask.errors import InputError
from lsml_dask.settings import Request

if TYPE_CHECKING:
    from lsml_dask.search.query import Result


@with_flags(COLUMNS)
def query(
    store: StorePath,
    images: Annotated[list[str] | None, typer.Argument(metavar="[IMAGE]...", help="They need not be indexed.")] = None,
    ids: Annotated[
        list[str] | None, typer.Option("--id", metavar="ID", help="An indexed item, left out of its own results.")
    ] = None,
    vectors: Annotated[str | None, typer.Option(metavar="FILE", help="An array with a query in each row.")] = None,
    k: Count = 20,
    like: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="An example of what is wanted. Alone, it is the query.")
    ] = None,
    unlike: Annotated[list[str] | None, typer.Option(metavar="ID", help="An example of what is not.")] = None,
    where: Where = None,
    same: Same = None,
    different: Different = None,
    group_by: GroupBy = None,
    columns: Carried = None,
    generation: GenerationNumber = None,
    view: ViewName = None,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Find the items most like an image, an item or a vector."""
    from lsml_dask.ids import escape
    from lsml_dask.search.query import Query
    from lsml_dask.search.searcher import Searcher
    from lsml_dask.storage.store import Store

    if not (images or ids or vectors or like):
        raise InputError("Give an image, --id ID, --like ID or --vectors FILE to search for.")
    searcher = Searcher(Store.open(store, view).generation(generation))
    query, rows = Query.of(k, like, unlike, where, same, different, group_by), searcher.rows(ids or [])

    def answers() -> Iterator[tuple[str, list["Result"]]]:
        if images:
            yield from zip(
                map(escape, images), searcher.by_descriptors(searcher.descriptors(images), query), strict=True
            )
        if ids:
            yield from zip(searcher.ids(rows), searcher.by_rows(rows, query), strict=True)
        if vectors:
            from lsml_dask.search import new_items

            yield from new_items.answers(searcher, vectors, Request.of(options), query)
        if like and not (images or ids or vectors):
            yield like[0], searcher.by_examples(query)

    for name, results in answers():
        if not results and (where or same or different):
            say(f"warning: No item passes the filters for {name}.")
        entries = [result._asdict() for result in results]
        if columns:
            values = searcher.metadata.as_json(searcher.rows([result.id for result in results]), columns)
            entries = [entry | {"metadata": own} for entry, own in zip(entries, values, strict=True)]
        if as_json:
            print_json({"query": name, "results": entries})
        else:
            print(printable(name))
            print_table(
                [f"{rank:4}", f"{entry['distance']:.4g}", entry["id"], *entry.get("metadata", {}).values()]
                for rank, entry in enumerate(entries, 1)
            )
