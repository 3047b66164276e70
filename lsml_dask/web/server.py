"""The local server, and what keeps other sites and other machines out of it."""

import socket
from collections.abc import Awaitable, Callable
from pathlib import Path

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles

from lsml_dask import settings
from lsml_dask.errors import InputError, LsmlError
from lsml_dask.storage.store import Store
from lsml_dask.web import finding, judging, learning
from lsml_dask.web.state import ServedStore

MAX_UPLOAD_BYTES = 32 << 20
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob: data:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
}


def _problem(status: int, detail: str) -> Response:
    return JSONResponse({"detail": detail.encode(errors="backslashreplace").decode()}, status)


def _refusal(request: Request) -> Response | None:
    host, length = request.headers.get("host", ""), request.headers.get("content-length", "0")
    # Any port will do, for the sake of ssh tunnels. The name is what a DNS-rebinding page cannot fake.
    name, _, port = host.partition(":")
    if name not in ("127.0.0.1", "localhost") or not (port or "0").isdecimal():
        return _problem(403, "This server answers only to 127.0.0.1 and localhost.")
    if request.headers.get("origin", f"http://{host}") != f"http://{host}":
        return _problem(403, "Requests from other sites are refused.")
    if "transfer-encoding" in request.headers:
        return _problem(411, "Send a Content-Length.")
    if int(length) > MAX_UPLOAD_BYTES:
        return _problem(413, f"An upload may be at most {MAX_UPLOAD_BYTES >> 20} MiB.")
    return None


def create_app(store: Store, cluster: settings.Request) -> FastAPI:
    app = FastAPI(openapi_url=None)  # its documentation pages would load scripts from elsewhere

    @app.middleware("http")
    async def guard(request: Request, answer: Callable[[Request], Awaitable[Response]]) -> Response:
        response = _refusal(request) or await answer(request)
        response.headers.update(_HEADERS)
        response.headers.setdefault(
            "Cache-Control", "no-cache"
        )  # tomorrow this port may serve another store or release
        return response

    @app.exception_handler(LsmlError)
    def explain(request: Request, error: LsmlError) -> Response:
        return _problem(400 if isinstance(error, InputError) else 500, str(error))

    @app.exception_handler(OSError)
    def explain_storage(request: Request, error: OSError) -> Response:
        return _problem(500, f"The store cannot be read or written: {error}")

    @app.exception_handler(RequestValidationError)
    def explain_request(request: Request, error: RequestValidationError) -> Response:
        first = error.errors()[0]
        return _problem(400, f"{'.'.join(map(str, first['loc']))}: {first['msg']}.")

    app.state.served = ServedStore(store, cluster)
    for module in (finding, judging, learning):
        app.include_router(module.routes, prefix="/api")
    app.mount("/", StaticFiles(directory=Path(__file__).with_name("assets"), html=True))
    return app


def listen(store: Store, port: int, cluster: settings.Request, announce: Callable[[str], None]) -> None:
    app = create_app(store, cluster)
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise InputError(f"Cannot listen on port {port}: {error.strerror}. Choose another with --port.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each answer waits 40 ms for an acknowledgement
    announce(f"http://127.0.0.1:{listener.getsockname()[1]}")
    uvicorn.Server(uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=3)).run([listener])
