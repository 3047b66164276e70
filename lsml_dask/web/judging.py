"""The routes that ask for, store and list judgements."""

import io
from typing import Annotated

import pyarrow as pa
import pyarrow.csv
from fastapi import APIRouter, Query, Response
from pydantic import BaseModel, Field, StrictBool

from lsml_dask.errors import InputError
from lsml_dask.search.export import guarded
from lsml_dask.storage.clicks import Judgement
from lsml_dask.web.api import Count, Current, Json, Seed, Texts, described, row_of
from lsml_dask.web.state import Snapshot
from lsml_dask.web.teaching import suggest

routes = APIRouter()

Token = Annotated[str, Field(pattern=r"^[\w-]{0,64}$")]


class Click(BaseModel):
    a: str
    b: str
    similar: StrictBool | None
    token: Token = ""
    undoes: Token = ""


class Clicks(BaseModel):
    judgements: Annotated[list[Click], Field(min_length=1, max_length=1000)]


@routes.get("/suggestions")
def suggestions(snapshot: Current, count: Count = 5, seed: Seed = None, column: Texts = ()) -> Json:
    offered = suggest(snapshot.searcher, snapshot.ledger, count, seed)
    return {
        "generation": snapshot.generation,
        "suggestions": [{"query": query, "candidates": candidates} for query, candidates in offered],
        "metadata": described(snapshot, [name for query, others in offered for name in (query, *others)], column),
    }


def _checked(snapshot: Snapshot, click: Click) -> Judgement:
    a, b = click.a, click.b
    if not snapshot.ledger.has_seen(a, b):  # such a pair can be changed even when one of its items has left the index
        a, b = snapshot.searcher.ids([row_of(snapshot, a), row_of(snapshot, b)])
    if a == b:
        raise InputError(f"{a!r} cannot be judged against itself.")
    return Judgement(a, b, None if click.undoes else click.similar, token=click.token, undoes=click.undoes)


@routes.post("/feedback")
def feedback(snapshot: Current, clicks: Clicks) -> Json:
    snapshot.ledger.save([_checked(snapshot, click) for click in clicks.judgements])
    return {"saved": len(clicks.judgements), "judgements": len(snapshot.ledger)}


@routes.get("/judgements")
def judgements(snapshot: Current, since: Annotated[int, Query(ge=0)] = 0) -> Json:
    batches = snapshot.ledger.batches  # first, so that a batch which comes meanwhile is given again, and not missed
    changed = [own for own in snapshot.ledger.since(since) if since or own.similar is not None]
    fields = "a", "b", "similar", "batch", "time"
    return {"batches": batches, "judgements": [{name: getattr(own, name) for name in fields} for own in changed]}


@routes.get("/judgements.csv")
def pairs_file(snapshot: Current) -> Response:
    standing = [own for own in snapshot.ledger.since(0) if own.similar is not None]
    ends = {end: guarded(pa.array([getattr(own, end) for own in standing], pa.string())) for end in "ab"}
    similar = pa.array([own.similar for own in standing], pa.bool_()).cast(pa.int8())
    pa.csv.write_csv(pa.table({**ends, "similar": similar}), file := io.BytesIO())
    headers = {"Content-Disposition": 'attachment; filename="pairs.csv"'}
    return Response(file.getvalue(), media_type="text/csv", headers=headers)
