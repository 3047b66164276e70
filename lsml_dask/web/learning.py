"""The routes that say where a view stands, re-index it, show what that changed, and roll it back."""

from dataclasses import asdict

from fastapi import APIRouter, Response
from pydantic import BaseModel

from lsml_dask.errors import InputError
from lsml_dask.search.blind import last_outcome
from lsml_dask.storage.clicks import Judgement
from lsml_dask.web.api import Count, Current, Json, Served, View
from lsml_dask.web.changes import compare, other_fit

routes = APIRouter()

_FROM_MANIFEST = {"view", "generation", "items", "method", "taught", "notes", "verdict", "about", "shares"}


class Reindex(BaseModel):
    method: str | None = None


class Rollback(BaseModel):
    generation: int
    learning_only: bool = False


@routes.get("/status")
def status(served: Served, view: View) -> Json:
    reindexing = view.reindexer.last  # first, so that a run is never done beside the generation that it replaced
    snapshot = view.snapshot()
    ledger = snapshot.ledger
    waiting = len(ledger.changed(snapshot.learned_batches))
    counts = ledger.counts()
    return snapshot.manifest.model_dump(include=_FROM_MANIFEST) | {
        "store": served.identity,
        "stamp": snapshot.stamp,
        "edition": ledger.edition,
        "views": view.names,
        "previous": view.previous,
        "learned": bool(snapshot.manifest.steps),
        "pictures": snapshot.pictures.exist,
        "words": snapshot.searcher.knows_words,
        "columns": [{"name": name, "kind": kind} for name, kind in snapshot.searcher.metadata.kinds.items()],
        "judgements": counts.marks,
        "labels": counts.labels,
        "batches": ledger.batches,
        "learned_batches": snapshot.learned_batches,
        "unlearned": waiting > 0,
        "waiting": waiting,
        "busy": served.one_run.locked(),
        "reindex": asdict(reindexing),
    }


@routes.post("/reindex", status_code=202)
def reindex(view: View, options: Reindex | None = None) -> Json:
    view.reindexer.reindex(options.method if options else None)
    return asdict(view.reindexer.last)


@routes.get("/changes")
def changes(view: View, snapshot: Current, since: int | None = None, count: Count = 4) -> Json:
    if since is None:
        since = view.previous
    if since is None:
        raise InputError(f"The store keeps no other generation to compare generation {snapshot.generation} with.")
    found = compare(snapshot.searcher_of(since), snapshot.searcher, count)
    checked = last_outcome(snapshot.searcher.generation, snapshot.ledger.log(Judgement))
    return {
        "generation": snapshot.generation,
        "since": since,
        **asdict(found),
        "other_fit": other_fit(view, snapshot),
        "outcome": checked and checked.as_json(),
    }


@routes.post("/rollback")
def rollback(view: View, wanted: Rollback, response: Response) -> Json:
    """Make a generation current again, at once. To take only its learning is a run, which goes on in the background."""
    if wanted.learning_only:
        view.store.generation(wanted.generation)  # which refuses one that is not kept
        view.reindexer.roll_back_learning(wanted.generation)
        response.status_code = 202
        return asdict(view.reindexer.last)
    view.reindexer.roll_back(wanted.generation)
    return {"generation": view.snapshot(now=True).generation}
