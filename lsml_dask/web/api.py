"""The JSON API behind the page. docs/page.md describes it."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from functools import lru_cache, partial
from typing import Annotated, Any

import numpy as np
from fastapi import APIRouter, HTTPException, Query, Request, Response
from pydantic import BaseModel, Field, StrictBool

from lsml_dask.errors import InputError
from lsml_dask.search.pictures import DECODE_SECONDS, Pictures
from lsml_dask.search.searcher import Result
from lsml_dask.sources.images.isolated import Failure, decode_all
from lsml_dask.storage.clicks import Judgement, pair_of
from lsml_dask.web.state import Snapshot, State
from lsml_dask.web.teaching import suggest

PICTURE_SIDE = 256
Count = Annotated[int, Query(ge=1, le=200)]
Seed = Annotated[int | None, Query(ge=0)]
Json = dict[str, Any]


class Click(BaseModel):
    a: str
    b: str
    similar: StrictBool | None


class Clicks(BaseModel):
    judgements: Annotated[list[Click], Field(min_length=1, max_length=1000)]


class Reindex(BaseModel):
    method: str | None = None


def _row(snapshot: Snapshot, name: str) -> int:
    try:
        return snapshot.searcher.row(name)
    except InputError as error:
        raise HTTPException(404, str(error)) from None


def routes(state: State) -> APIRouter:
    api = APIRouter(prefix="/api")
    decoders = ThreadPoolExecutor(3)  # each of these threads keeps a decoder process
    jpeg = lru_cache(2048)(Pictures.jpeg)

    def listed(results: list[Result], query: str | None) -> list[Json]:
        return [r._asdict() | {"similar": state.judged.get(pair_of(query, r.id)) if query else None} for r in results]

    @api.get("/status")
    def status() -> Json:
        snapshot = state.snapshot()
        manifest = snapshot.searcher.generation.manifest
        return manifest.model_dump(include={"generation", "items", "method", "taught", "notes", "verdict"}) | {
            "pictures": snapshot.pictures.exist,
            "judgements": len(state.judged),
            "unlearned": state.batches > manifest.feedback.batches,
            "reindex": asdict(state.reindexing),
        }

    @api.get("/items")
    def items(offset: Annotated[int, Query(ge=0)] = 0, limit: Count = 48, seed: Seed = None) -> Json:
        snapshot = state.snapshot()
        total = len(snapshot.searcher)
        rows = np.arange(min(offset, total), min(offset + limit, total))
        if seed is not None:
            rows = np.random.default_rng(seed).choice(total, min(limit, total), replace=False)
        return {"generation": snapshot.generation, "total": total, "items": snapshot.searcher.ids(rows)}

    @api.get("/search")
    def search(id: str, k: Count = 20) -> Json:
        snapshot = state.snapshot()
        row = _row(snapshot, id)
        (name,) = snapshot.searcher.ids([row])
        by_row = partial(snapshot.searcher.by_row, row, k, later=snapshot.later.get(name))
        before, after = (listed(by_row(learned=learned), name) for learned in (False, True))
        return {"generation": snapshot.generation, "query": name, "before": before, "after": after}

    def search_upload(content: bytes, k: int) -> Json:
        snapshot = state.snapshot()
        (pixels,) = decode_all([content], snapshot.searcher.extractor.short_side, DECODE_SECONDS)
        if isinstance(pixels, Failure):
            raise InputError(f"The upload cannot be read: {pixels.reason}.")
        features = snapshot.searcher.features([pixels])
        before, after = (listed(snapshot.searcher.search(features, k, learned=flag)[0], None) for flag in (False, True))
        return {"generation": snapshot.generation, "query": None, "before": before, "after": after}

    @api.post("/search")
    async def upload(request: Request, k: Count = 20) -> Json:
        return await asyncio.wrap_future(decoders.submit(search_upload, await request.body(), k))

    @api.get("/image")
    def image(id: str) -> Response:
        snapshot = state.snapshot()
        if not snapshot.pictures.exist:
            raise HTTPException(404, "This index was built from vectors, and has no pictures.")
        content = decoders.submit(jpeg, snapshot.pictures, _row(snapshot, id), PICTURE_SIDE).result()
        return Response(content, media_type="image/jpeg", headers={"Cache-Control": "private, max-age=600"})

    @api.get("/suggestions")
    def suggestions(count: Count = 5, seed: Seed = None) -> Json:
        snapshot = state.snapshot()
        offered = suggest(snapshot.searcher, state.judged, count, seed)
        return {"generation": snapshot.generation, "suggestions": [{"query": q, "candidates": c} for q, c in offered]}

    @api.post("/feedback")
    def feedback(clicks: Clicks) -> Json:
        snapshot, judgements = state.snapshot(), []
        for click in clicks.judgements:
            a, b = snapshot.searcher.ids([_row(snapshot, click.a), _row(snapshot, click.b)])
            if a == b:
                raise InputError(f"{a!r} cannot be judged against itself.")
            judgements.append(Judgement(a, b, click.similar))
        state.save(judgements)
        return {"saved": len(judgements), "judgements": len(state.judged)}

    @api.post("/reindex", status_code=202)
    def reindex(options: Reindex | None = None) -> Json:
        if not state.start_reindex(options.method if options else None):
            raise HTTPException(409, "A re-index is already running.")
        return asdict(state.reindexing)

    return api
