"""The routes that list, search for and show items."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import Annotated, TypeVar
from urllib.parse import quote

import fastapi
import numpy as np
from fastapi import APIRouter, Depends, HTTPException, Request, Response

from lsml_dask.arrays import Array
from lsml_dask.errors import InputError
from lsml_dask.search.pictures import DECODE_SECONDS, Unreadable, as_jpeg
from lsml_dask.search.query import Query, Result
from lsml_dask.search.searcher import MAX_EXAMPLES
from lsml_dask.sources.images.isolated import Failure, decode_all
from lsml_dask.web.api import Count, Current, Json, Seed, Texts, described, row_of
from lsml_dask.web.state import TILE_SIDE, Snapshot

T = TypeVar("T")
Side = Annotated[int, fastapi.Query(ge=16, le=1024)]

routes = APIRouter()
_decoders = ThreadPoolExecutor(3)  # each of these threads keeps a decoder process


async def _decoding(work: Callable[[], T]) -> T:
    return await asyncio.wrap_future(_decoders.submit(work))


def _pixels(upload: bytes, short_side: int) -> Array:
    (pixels,) = decode_all([upload], short_side, DECODE_SECONDS)
    if isinstance(pixels, Failure):
        raise InputError(f"The upload cannot be read: {pixels.reason}.")
    return pixels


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
    offset: Annotated[int, fastapi.Query(ge=0)] = 0,
    limit: Count = 48,
    seed: Seed = None,
    q: str = "",
    where: Texts = (),
    group_by: str | None = None,
    column: Texts = (),
) -> Json:
    rows = snapshot.browser.rows(q, where, group_by)
    total = rows.shape[0]
    places = np.arange(min(offset, total), min(offset + limit, total))
    if seed is not None:
        places = np.random.default_rng(seed).choice(total, min(limit, total), replace=False)
    ids = snapshot.searcher.ids(rows[places])
    metadata = described(snapshot, ids, column)
    return {"generation": snapshot.generation, "total": total, "items": ids, "metadata": metadata}


@routes.get("/item")
def item(snapshot: Current, id: str) -> Json:
    (name,) = snapshot.searcher.ids([row_of(snapshot, id)])
    return {"id": name, "metadata": described(snapshot, [name], snapshot.searcher.metadata.schema.names)[name]}


@routes.get("/values")
def values(snapshot: Current, column: str, q: str = "", limit: Count = 48) -> Json:
    return {"values": snapshot.browser.values(column, q, limit)}


def _answer(
    snapshot: Snapshot, name: str | None, before: list[Result], after: list[Result], columns: tuple[str, ...]
) -> Json:
    metadata = described(snapshot, list({result.id for result in before + after}), columns)

    def entry(result: Result) -> Json:
        similar = None if name is None else snapshot.ledger.verdict(name, result.id)
        return {
            "id": result.id,
            "distance": result.distance,
            "similar": similar,
            "metadata": metadata.get(result.id, {}),
        }

    lists = {"before": list(map(entry, before)), "after": list(map(entry, after))}
    return {"generation": snapshot.generation, "query": name, **lists}


def _refined(snapshot: Snapshot, name: str, query: Query) -> Query:
    """With the item's judgements as examples, but for those of partners that have left the index."""
    latest = list(snapshot.ledger.on(name).items())[-MAX_EXAMPLES:]
    judged = {partner: verdict for partner, verdict in latest if partner in snapshot.searcher}
    like, unlike = ([partner for partner, verdict in judged.items() if verdict is kind] for kind in (True, False))
    return replace(query, like=(*query.like, *like), unlike=(*query.unlike, *unlike))


@routes.get("/search")
def search(snapshot: Current, query: Asked, id: str | None = None, refine: bool = False, column: Texts = ()) -> Json:
    searcher, unlearned = snapshot.searcher, replace(query, learned=False)
    if id is None:
        return _answer(snapshot, None, searcher.by_examples(unlearned), searcher.by_examples(query), column)
    rows = np.array([row_of(snapshot, id)])
    (name,) = searcher.ids(rows)
    marked = replace(_refined(snapshot, name, query) if refine else query, later=snapshot.later(name))
    return _answer(snapshot, name, searcher.by_rows(rows, unlearned)[0], searcher.by_rows(rows, marked)[0], column)


@routes.post("/search")
async def search_upload(snapshot: Current, query: Asked, request: Request, column: Texts = ()) -> Json:
    def answer(upload: bytes) -> Json:
        searcher = snapshot.searcher
        features = searcher.features([_pixels(upload, searcher.extractor.short_side)])
        before, after = (searcher.by_features(features, replace(query, learned=flag))[0] for flag in (False, True))
        return _answer(snapshot, None, before, after, column)

    return await _decoding(partial(answer, await request.body()))


@routes.get("/image")
async def image(snapshot: Current, id: str, side: Side = TILE_SIDE, stamp: str | None = None) -> Response:
    """A browser may keep only an original, and only under an address that names this very generation."""
    if not snapshot.pictures.exist:
        raise HTTPException(404, "This index was built from vectors, and has no pictures.")

    def answer() -> Response:
        row = row_of(snapshot, id)
        try:
            content = snapshot.tile(row) if side == TILE_SIDE else snapshot.pictures.original(row, side)
            headers = {"Cache-Control": "private, max-age=600"} if stamp == snapshot.stamp else {}
        except Unreadable as error:
            content = snapshot.pictures.copy(row, side)
            headers = {"Lsml-Unreadable": quote(str(error), errors="backslashreplace")}
        return Response(content, media_type="image/jpeg", headers=headers)

    return await _decoding(answer)


@routes.post("/image")
async def preview(request: Request, side: Side = TILE_SIDE) -> Response:
    """Browsers cannot show every format that can be searched for."""
    upload = await request.body()
    return Response(await _decoding(lambda: as_jpeg(_pixels(upload, side), side)), media_type="image/jpeg")
