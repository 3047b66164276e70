"""The routes that say where a view stands, re-index it, show what that changed, and roll it back."""

from dataclasses import asdict

from fastapi import APIRouter, HTTPException
from pydantic import BaseModel

from lsml_dask.errors import InputError
from lsml_dask.metadata.conditions import kind_of
from lsml_dask.search.searcher import Searcher
from lsml_dask.web.api import Count, Current, Json, Served, View
from lsml_dask.web.changes import compare

routes = APIRouter()


class Reindex(BaseModel):
    method: str | None = None


class Rollback(BaseModel):
    generation: int


@routes.get("/status")
def status(served: Served, view: View) -> Json:
    reindexing = view.reindexer.last  # first, so that a run is never done beside the generation that it replaced
    snapshot = view.snapshot()
    manifest, ledger = snapshot.manifest, snapshot.ledger
    built = manifest.feedback.batches
    return manifest.model_dump(include={"view", "generation", "items", "method", "taught", "notes", "verdict"}) | {
        "store": served.identity,
        "stamp": snapshot.stamp,
        "views": view.names,
        "previous": view.previous,
        "learned": bool(manifest.steps),
        "pictures": snapshot.pictures.exist,
        "columns": [{"name": field.name, "kind": kind_of(field.type)} for field in snapshot.searcher.metadata.schema],
        "judgements": len(ledger),
        "batches": ledger.batches,
        "learned_batches": built,
        "unlearned": ledger.has_news(built),
        "reindex": asdict(reindexing),
    }


@routes.post("/reindex", status_code=202)
def reindex(served: Served, view: View, options: Reindex | None = None) -> Json:
    if not served.start_reindex(view, options.method if options else None):
        raise HTTPException(409, "A re-index is already running.")
    return asdict(view.reindexer.last)


@routes.get("/changes")
def changes(view: View, snapshot: Current, since: int | None = None, count: Count = 4) -> Json:
    if (since := view.previous if since is None else since) is None:
        raise InputError(f"The store keeps no other generation to compare generation {snapshot.generation} with.")
    found = compare(Searcher(view.store.generation(since)), snapshot.searcher, count)
    return {"generation": snapshot.generation, "since": since, **asdict(found)}


@routes.post("/rollback")
def rollback(view: View, wanted: Rollback) -> Json:
    if view.reindexer.is_running:
        raise HTTPException(409, "A re-index is running. Roll back when it has ended.")
    view.store.rollback(wanted.generation)
    return {"generation": view.snapshot(now=True).generation}
