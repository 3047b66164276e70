"""What the routes of the JSON API share. docs/page.md describes them."""

from collections.abc import Sequence
from typing import Annotated, Any

from fastapi import Depends, HTTPException, Query, Request

from lsml_dask.errors import InputError
from lsml_dask.web.state import ServedStore, ServedView, Snapshot

Json = dict[str, Any]
Count = Annotated[int, Query(ge=1, le=200)]
Seed = Annotated[int | None, Query(ge=0)]
Texts = Annotated[tuple[str, ...], Query()]


def _served(request: Request, store: str | None = None) -> ServedStore:
    """A page that was left open names its store, so that its marks never reach the next one on that port."""
    served: ServedStore = request.app.state.served
    if store not in (None, served.identity):
        raise HTTPException(409, "Another store is served here now. Reload the page.")
    return served


Served = Annotated[ServedStore, Depends(_served)]


def _view(served: Served, view: str | None = None) -> ServedView:
    return served.view(view)


View = Annotated[ServedView, Depends(_view)]


def _snapshot(view: View) -> Snapshot:
    return view.snapshot()


Current = Annotated[Snapshot, Depends(_snapshot)]


def row_of(snapshot: Snapshot, name: str) -> int:
    try:
        return snapshot.searcher.row(name)
    except InputError as error:
        raise HTTPException(404, str(error)) from None


def described(snapshot: Snapshot, ids: Sequence[str], columns: Sequence[str]) -> dict[str, Json]:
    """The chosen columns of each item, by id; nothing if none is chosen."""
    if not columns:
        return {}
    searcher = snapshot.searcher
    return dict(zip(ids, searcher.metadata.as_json(searcher.rows(ids), columns), strict=True))
