"""What the routes of the JSON API share. docs/page.md describes them."""

from collections.abc import Sequence
from typing import Annotated, Any

from fastapi import Depends, HTTPException, Query, Request

from lsml_dask.arrays import Array
from lsml_dask.errors import InputError
from lsml_dask.web.snapshot import Snapshot
from lsml_dask.web.state import ServedStore, ServedView

Json = dict[str, Any]
Count = Annotated[int, Query(ge=1, le=200)]
Natural = Annotated[int, Query(ge=0)]
Seed = Annotated[int | None, Query(ge=0)]
Texts = Annotated[tuple[str, ...], Query()]


def _served(request: Request, store: str | None = None) -> ServedStore:
    """Check the store that a page names, so that one left open never sends its marks to the next on that port."""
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


def rows_of(snapshot: Snapshot, names: Sequence[str]) -> Array:
    """Find the items' rows. An unknown id makes the answer 404."""
    try:
        return snapshot.searcher.rows(names)
    except InputError as error:
        raise HTTPException(404, str(error)) from None


def described(snapshot: Snapshot, ids: Sequence[str], columns: Sequence[str]) -> dict[str, Json]:
    """Give the chosen columns of each item, by id. With no column chosen, the answer is empty."""
    if not columns:
        return {}
    searcher = snapshot.searcher
    return dict(zip(ids, searcher.metadata.as_json(searcher.rows(ids), columns), strict=True))
