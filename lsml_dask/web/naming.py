"""The routes of the Kinds screen: groups to name, and lists to review."""

from typing import Annotated

from fastapi import APIRouter, Query

from lsml_dask.search.kinds import MAX_COUNT
from lsml_dask.storage.clicks import Label
from lsml_dask.web.api import Count, Current, Json, Natural, Texts
from lsml_dask.web.snapshot import Snapshot

routes = APIRouter()


def _labels(snapshot: Snapshot) -> dict[str, str | None]:
    """Give the page's labels by id, with None for those that the generation has and that were taken back since."""
    ledger = snapshot.ledger
    changed = ledger.changed(snapshot.published_batches)
    labels = (standing.entry for standing in ledger.touched(Label))
    return {entry.id: entry.label for entry in labels if entry.label is not None or entry.subject in changed}


@routes.get("/groups")
def groups(snapshot: Current, count: Annotated[int, Query(ge=1, le=MAX_COUNT)] = 12, skip: Texts = ()) -> Json:
    return {"groups": [group._asdict() for group in snapshot.kinds.groups(_labels(snapshot), count, skip)]}


@routes.get("/kinds")
def kinds(snapshot: Current) -> Json:
    return {"kinds": [kind._asdict() for kind in snapshot.kinds.kinds(_labels(snapshot))]}


@routes.get("/predicted")
def predicted(snapshot: Current, label: str, count: Count = 48, surest_first: bool = False) -> Json:
    guesses = snapshot.kinds.predicted(_labels(snapshot), label, count, surest_first)
    return {"items": [guess._asdict() for guess in guesses]}


@routes.get("/doubted")
def doubted(snapshot: Current, count: Count = 48) -> Json:
    """List the given labels that are most in doubt, without those that someone has checked already."""
    checked = {name for name, entry in snapshot.ledger.labels().items() if entry.checked}
    doubts = snapshot.kinds.doubted(_labels(snapshot), min(count + len(checked), MAX_COUNT))
    return {"items": [doubt._asdict() for doubt in doubts if doubt.id not in checked][:count]}


@routes.get("/oddest")
def oddest(snapshot: Current, count: Count = 48) -> Json:
    return {"items": [odd._asdict() for odd in snapshot.kinds.oddest(count)]}


@routes.get("/copies")
def copies(snapshot: Current, offset: Natural = 0, limit: Count = 12) -> Json:
    apart = [pair for pair, similar in snapshot.ledger.marks().items() if not similar]
    return snapshot.kinds.copies(apart, offset, limit)._asdict()
