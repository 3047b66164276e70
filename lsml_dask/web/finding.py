"""The routes that list items, give their columns, and search."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Annotated

import numpy as np
from fastapi import APIRouter, Depends, Request
from pydantic import BaseModel, Field

from lsml_dask.errors import InputError
from lsml_dask.metadata.kinds import column_named
from lsml_dask.search.query import Query, Result
from lsml_dask.search.searcher import MAX_EXAMPLES
from lsml_dask.web.api import Count, Current, Json, Natural, Seed, Texts, described, rows_of
from lsml_dask.web.images import decoding, pixels_of
from lsml_dask.web.snapshot import Snapshot

routes = APIRouter()


class Captions(BaseModel):
    ids: Annotated[list[str], Field(max_length=1000)]
    columns: list[str]


def _query(
    k: Count = 20,
    like: Texts = (),
    unlike: Texts = (),
    where: Texts = (),
    same: Texts = (),
    different: Texts = (),
    group_by: str | None = None,
) -> Query:
    return Query(k=k, like=like, unlike=unlike, where=where, same=same, different=different, group_by=group_by)


Asked = Annotated[Query, Depends(_query)]


@routes.get("/items")
def items(
    snapshot: Current,
    offset: Natural = 0,
    limit: Count = 48,
    seed: Seed = None,
    q: str = "",
    where: Texts = (),
    group_by: str | None = None,
    column: Texts = (),
) -> Json:
    rows = snapshot.browser.rows(q, where, group_by)
    total = rows.shape[0]
    if seed is None:
        places = np.arange(min(offset, total), min(offset + limit, total))
    else:
        places = np.random.default_rng(seed).choice(total, min(limit, total), replace=False)
    ids = snapshot.searcher.ids(rows[places])
    return {
        "generation": snapshot.generation,
        "total": total,
        "items": ids,
        "metadata": described(snapshot, ids, column),
        "hints": snapshot.searcher.metadata.hints(where),
    }


@routes.get("/item")
def item(snapshot: Current, id: str) -> Json:
    (name,) = snapshot.searcher.ids(rows_of(snapshot, [id]))
    return {"id": name, "metadata": described(snapshot, [name], snapshot.searcher.metadata.schema.names)[name]}


def _as_caption(value: object) -> str | None:
    """Write a value out here, since a browser would round a number of more than fifteen digits."""
    match value:
        case None:
            return None
        case list():
            return ", ".join(filter(None, map(_as_caption, value)))
        case dict():
            return ", ".join(f"{key}: {_as_caption(part) or '–'}" for key, part in value.items())
        case bool():
            return str(value).lower()
        case float():
            return f"{value:.15g}"
    return str(value)


@routes.post("/captions")
def captions(snapshot: Current, wanted: Captions) -> Json:
    """Give some columns of some items as text. Items that have left are passed over, and columns are named."""
    metadata = snapshot.searcher.metadata
    ids, rows = snapshot.known(wanted.ids)
    columns = {}
    gone = []
    for asked in wanted.columns:
        try:
            name = column_named(asked, metadata.schema)
        except InputError:
            gone.append(asked)
            continue
        texts = [_as_caption(values[name]) for values in metadata.as_json(rows, [name])]
        columns[asked] = dict(zip(ids, texts, strict=True))
    return {"columns": columns, "gone": gone}


@routes.get("/values")
def values(snapshot: Current, column: str, q: str = "", limit: Count = 48) -> Json:
    return {"values": snapshot.browser.values(column, q, limit)}


def _answer(
    snapshot: Snapshot, find: Callable[[Query], list[Result]], query: Query, columns: Texts, name: str | None = None
) -> Json:
    """List the results before and after learning. `name` is the item that is searched for, if it is one."""
    before = find(replace(query, learned=False))
    after = find(query)
    metadata = described(snapshot, list({result.id for result in before + after}), columns)

    def entry(result: Result) -> Json:
        return {
            "id": result.id,
            "distance": result.distance,
            "similar": None if name is None else snapshot.ledger.verdict(name, result.id),
            "metadata": metadata.get(result.id, {}),
        }

    return {
        "generation": snapshot.generation,
        "query": name,
        "before": list(map(entry, before)),
        "after": list(map(entry, after)),
        "hints": snapshot.searcher.metadata.hints(query.where),
    }


def _with_later_marks(snapshot: Snapshot, name: str, query: Query, refine: bool) -> Query:
    """Add the item's marks that no run has published yet, so that with none the list is that of `lsml query`."""
    later = snapshot.ledger.later_marks(name, snapshot.published_batches)
    if not refine:
        return replace(query, later=later)
    partners, _ = snapshot.known(list(later)[-MAX_EXAMPLES:])
    like = [partner for partner in partners if later[partner] is True]
    unlike = [partner for partner in partners if later[partner] is False]
    return replace(query, later=later, like=(*query.like, *like), unlike=(*query.unlike, *unlike))


@routes.get("/search")
def search(
    snapshot: Current,
    query: Asked,
    id: str | None = None,
    text: str | None = None,
    refine: bool = False,
    column: Texts = (),
) -> Json:
    searcher = snapshot.searcher
    if id is not None and text is not None:
        raise InputError("Give an id or words, not both. To add an item to words, give it as `like`.")
    if text is not None:
        words = searcher.words(text)
        answer = _answer(snapshot, partial(searcher.by_words, words), query, column)
        if words.warning:
            answer["hints"] = [words.warning, *answer["hints"]]
        return answer
    if id is None:
        return _answer(snapshot, searcher.by_examples, query, column)
    rows = rows_of(snapshot, [id])
    (name,) = searcher.ids(rows)

    def find(asked: Query) -> list[Result]:
        return searcher.by_rows(rows, _with_later_marks(snapshot, name, asked, refine) if asked.learned else asked)[0]

    return _answer(snapshot, find, query, column, name)


@routes.post("/search")
async def search_upload(snapshot: Current, query: Asked, request: Request, column: Texts = ()) -> Json:
    searcher = snapshot.searcher
    upload = await request.body()

    def answer() -> Json:
        descriptors = searcher.descriptors([pixels_of(upload, searcher.extractor.short_side)])
        return _answer(snapshot, lambda asked: searcher.by_descriptors(descriptors, asked)[0], query, column)

    return await decoding(answer)
