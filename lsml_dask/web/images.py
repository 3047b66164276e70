"""The routes that give pictures, and the threads that decode them."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated, TypeVar
from urllib.parse import quote

from fastapi import APIRouter, HTTPException, Query, Request, Response

from lsml_dask.arrays import Array
from lsml_dask.errors import InputError
from lsml_dask.search.pictures import DECODE_SECONDS, Unreadable, as_jpeg
from lsml_dask.sources.fetching import picture_of
from lsml_dask.sources.images.isolated import Failure
from lsml_dask.web.api import Current, rows_of
from lsml_dask.web.snapshot import TILE_SIDE

T = TypeVar("T")
Side = Annotated[int, Query(ge=16, le=1024)]

routes = APIRouter()
_decoders = ThreadPoolExecutor(3)  # each of these threads keeps a decoder process


async def decoding(work: Callable[[], T]) -> T:
    """Do some work that decodes a picture, on one of the few threads that are set aside for that."""
    return await asyncio.wrap_future(_decoders.submit(work))


def pixels_of(upload: bytes, short_side: int) -> Array:
    pixels = picture_of(upload, short_side, DECODE_SECONDS)
    if isinstance(pixels, Failure):
        raise InputError(f"The upload cannot be read: {pixels.reason}.")
    return pixels


@routes.get("/image")
async def image(snapshot: Current, id: str, side: Side = TILE_SIDE, stamp: str | None = None) -> Response:
    """Give an item's picture. A browser may keep only an original, under an address that names this generation."""
    if not snapshot.pictures.exist:
        raise HTTPException(404, "This index was built from vectors, and has no pictures.")

    def answer() -> Response:
        (row,) = rows_of(snapshot, [id]).tolist()
        try:
            content = snapshot.tile(row) if side == TILE_SIDE else snapshot.pictures.original(row, side)
            headers = {"Cache-Control": "private, max-age=600"} if stamp == snapshot.stamp else {}
        except Unreadable as error:
            content = snapshot.pictures.copy(row, side)
            headers = {"Lsml-Unreadable": quote(str(error), errors="backslashreplace")}
        return Response(content, media_type="image/jpeg", headers=headers)

    return await decoding(answer)


@routes.post("/image")
async def preview(request: Request, side: Side = TILE_SIDE) -> Response:
    """Turn an upload into a JPEG, since browsers cannot show every format that can be searched for."""
    upload = await request.body()
    return Response(await decoding(lambda: as_jpeg(pixels_of(upload, side), side)), media_type="image/jpeg")
