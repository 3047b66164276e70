"""The commands that read one generation."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any

import typer

from lsml_dask.cli.arguments import COLUMNS, AsJson, Count, GenerationNumber, Since, StorePath, ViewName, with_flags
from lsml_dask.cli.terminal import print_json, print_table, printable, say
from lsml_dask.errors import InputError
from lsml_dask.settings import Request

if TYPE_CHECKING:
    from lsml_dask.search.searcher import Result


@with_flags(COLUMNS)
def query(
    store: StorePath,
    images: Annotated[list[str] | None, typer.Argument(metavar="[IMAGE]...", help="They need not be indexed.")] = None,
    ids: Annotated[
        list[str] | None, typer.Option("--id", metavar="ID", help="An indexed item, left out of its own results.")
    ] = None,
    vectors: Annotated[str | None, typer.Option(metavar="FILE", help="An array with a query in each row.")] = None,
    k: Count = 20,
    generation: GenerationNumber = None,
    view: ViewName = None,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Find the items most like an image, an item or a vector."""
    from lsml_dask.ids import escape
    from lsml_dask.search.searcher import Searcher
    from lsml_dask.storage.store import Store

    if not (images or ids or vectors):
        raise InputError("Give an image, --id ID or --vectors FILE to search for.")
    searcher = Searcher(Store.open(store, view).generation(generation))
    rows, features = [searcher.row(name) for name in ids or []], searcher.features(images or [])

    def answers() -> Iterator[tuple[str, list["Result"]]]:
        if images:
            yield from zip(map(escape, images), searcher.search(features, k), strict=True)
        yield from zip(searcher.ids(rows), (searcher.by_row(row, k) for row in rows), strict=True)
        if vectors:
            from lsml_dask.search import new_items

            yield from new_items.answers(searcher, vectors, Request.of(options), k)

    for name, results in answers():
        if as_json:
            print_json({"query": name, "results": [result._asdict() for result in results]})
        else:
            print(printable(name))
            print_table([f"{rank:4}", f"{found.distance:.4g}", found.id] for rank, found in enumerate(results, 1))


def export(
    store: StorePath,
    out: Annotated[str, typer.Argument(metavar="OUT", help="A .npz, .parquet, .csv or .faiss file.")],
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
    count = write_items(path, stored_items(now, path, earlier), removed_ids(now, earlier) if earlier else None)
    say(f"Wrote {count:,} items to {path}.")
