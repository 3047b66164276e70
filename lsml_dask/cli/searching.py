"""The command that searches an index."""

import os
import shlex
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
    from lsml_dask.search.searcher import Searcher


@with_flags([*COLUMNS, "device"])
def query(
    store: StorePath,
    images: Annotated[list[str] | None, typer.Argument(metavar="[IMAGE]...", help="They need not be indexed.")] = None,
    ids: Annotated[
        list[str] | None, typer.Option("--id", metavar="ID", help="An indexed item, left out of its own results.")
    ] = None,
    texts: Annotated[
        list[str] | None,
        typer.Option(
            "--text", metavar="WORDS", help="What the pictures show. The store needs features such as siglip."
        ),
    ] = None,
    vectors: Annotated[
        str | None, typer.Option(metavar="FILE", help="An array or Parquet file with a query in each row.")
    ] = None,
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
    """Find the items most like a picture, item, vector or words."""
    from lsml_dask.ids import escape
    from lsml_dask.search.query import Query
    from lsml_dask.search.searcher import Searcher
    from lsml_dask.storage.store import Store

    has_subject = bool(images or ids or texts or vectors)
    if not (has_subject or like):
        raise InputError("Give an image, --id ID, --text WORDS, --like ID or --vectors FILE to search for.")
    searcher = Searcher(Store.open(store, view).generation(generation), options.get("device") or "cpu")
    query = Query.of(k, like, unlike, where, same, different, group_by)
    for image in images or []:
        _check_is_image(image, searcher)
    rows = searcher.rows(ids or [])
    all_words = [searcher.words(text) for text in texts or []]

    def answers() -> Iterator[tuple[str, list["Result"]]]:
        if images:
            found = searcher.by_descriptors(searcher.descriptors(images), query)
            yield from zip(map(escape, images), found, strict=True)
        if ids:
            yield from zip(searcher.ids(rows), searcher.by_rows(rows, query), strict=True)
        for words in all_words:
            if words.warning:
                say(f"warning: {words.warning}")
            yield escape(words.text), searcher.by_words(words, query)
        if vectors:
            from lsml_dask.search import new_items

            yield from new_items.answers(searcher, vectors, Request.of(options), query)
        if like and not has_subject:
            yield like[0], searcher.by_examples(query)

    for name, results in answers():
        if not results and (where or same or different):
            say(f"warning: No item passes the filters for {name}.")
        _print_results(name, _entries(searcher, results, columns or []), as_json)


def _check_is_image(argument: str, searcher: "Searcher") -> None:
    """Refuse an argument that names no file, if it seems to be an id or some words, and say which flag takes those."""
    if "://" in argument or os.path.lexists(os.path.expanduser(argument)):
        return
    missing = f"There is no file {argument!r}."
    if argument in searcher:
        raise InputError(f"{missing} To search for the indexed item, write --id {shlex.quote(argument)}")
    if "/" in argument or os.path.splitext(argument)[1][1:].isalnum():
        return
    if searcher.knows_words:
        raise InputError(f"{missing} To search by words, write --text {shlex.quote(argument)}")
    from lsml_dask.search.words import no_words

    raise InputError(f"{missing} Words go after --text. {no_words(searcher.generation)}")


def _entries(searcher: "Searcher", results: list["Result"], columns: list[str]) -> list[dict[str, Any]]:
    entries = [result._asdict() for result in results]
    if not columns:
        return entries
    values = searcher.metadata.as_json(searcher.rows([result.id for result in results]), columns)
    return [entry | {"metadata": metadata} for entry, metadata in zip(entries, values, strict=True)]


def _print_results(name: str, entries: list[dict[str, Any]], as_json: bool) -> None:
    if as_json:
        print_json({"query": name, "results": entries})
        return
    print(printable(name))
    print_table(
        [f"{rank:4}", f"{entry['distance']:.4g}", entry["id"], *entry.get("metadata", {}).values()]
        for rank, entry in enumerate(entries, 1)
    )
