"""The routes that choose pairs to judge: those that teach most, and those of a blind check."""

from fastapi import APIRouter

from lsml_dask.errors import InputError
from lsml_dask.search.blind import last_outcome, outcome
from lsml_dask.storage.clicks import Judgement
from lsml_dask.web.api import Count, Current, Json, Seed, Texts, View, described
from lsml_dask.web.changes import other_fit
from lsml_dask.web.snapshot import Snapshot
from lsml_dask.web.state import ServedView

routes = APIRouter()


@routes.get("/suggestions")
def suggestions(snapshot: Current, count: Count = 5, seed: Seed = None, column: Texts = ()) -> Json:
    offered = snapshot.questions.ask(count, snapshot.ledger.marks(), seed)
    shown = [name for query, candidates in offered for name in (query, *candidates)]
    return {
        "generation": snapshot.generation,
        "suggestions": [{"query": query, "candidates": candidates} for query, candidates in offered],
        "metadata": described(snapshot, shown, column),
    }


def _generations_to_check(view: ServedView, snapshot: Snapshot, against: int | None) -> tuple[int, int]:
    """Choose the two generations. A check that has begun goes on after a night that only placed new items."""
    other = against or other_fit(view, snapshot)
    if other is None or other == snapshot.generation:
        raise InputError("The store keeps no generation that has learned something else, so there is nothing to check.")
    begun = last_outcome(snapshot.searcher.generation, snapshot.ledger.log(Judgement))
    if begun and other in begun.generations and view.keeps(*begun.generations):
        return begun.generations
    return snapshot.generation, other


@routes.get("/check")
def check(view: View, snapshot: Current, against: int | None = None, count: Count = 5, seed: Seed = None) -> Json:
    """Give the next round of a blind check, and its outcome so far. Nothing says which generation returned what."""
    generations = _generations_to_check(view, snapshot, against)
    questions = snapshot.blind_check(*generations).questions(count, seed, snapshot.ledger.is_marked)
    return {
        "check": generations,
        "questions": [{"query": question.query, "candidates": question.candidates} for question in questions],
        "outcome": outcome(snapshot.ledger.log(Judgement), *generations).as_json(),
    }
