"""The page's server: its routes, what it refuses, and the socket that it listens on."""

import html
import socket
from collections.abc import Awaitable, Callable
from pathlib import Path

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse
from fastapi.staticfiles import StaticFiles

from lsml_dask import settings
from lsml_dask.errors import InputError, LsmlError
from lsml_dask.storage.store import Store
from lsml_dask.web import finding, images, judging, learning, naming, teaching
from lsml_dask.web.access import LOOPBACK, Access, is_addressed_locally
from lsml_dask.web.reindexing import AlreadyRunning
from lsml_dask.web.state import ServedStore

MAX_UPLOAD_BYTES = 32 << 20
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob: data:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "strict-origin",  # so that no request carries an address with the token
}
_NO_TOKEN = "This server needs its token. Open the whole address that `lsml serve` printed, which ends in ?token=…"
_REFUSAL_PAGE = """<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta name="color-scheme" content="light dark"><title>lsml</title><p>{}</p></html>"""


def _problem(status: int, detail: str) -> Response:
    return JSONResponse({"detail": detail.encode(errors="backslashreplace").decode()}, status)


def _refusal(request: Request, access: Access | None) -> Response | None:
    """Make the answer to a request that must not reach any route, or return None if it may."""
    if access is None and not is_addressed_locally(request):
        return _problem(403, "This server answers only to 127.0.0.1 and localhost.")
    if access is not None and not access.admits(request):
        if "text/html" in request.headers.get("accept", ""):
            return HTMLResponse(_REFUSAL_PAGE.format(html.escape(_NO_TOKEN)), 403)
        return _problem(403, _NO_TOKEN)
    host = request.headers.get("host", "")
    if request.headers.get("origin") not in (None, f"http://{host}", f"https://{host}"):
        return _problem(403, "Requests from other sites are refused.")
    if "transfer-encoding" in request.headers:
        return _problem(411, "Send a Content-Length.")
    if int(request.headers.get("content-length", "0")) > MAX_UPLOAD_BYTES:
        return _problem(413, f"An upload may be at most {MAX_UPLOAD_BYTES >> 20} MiB.")
    return None


def create_app(store: Store, cluster: settings.Request, access: Access | None = None) -> FastAPI:
    """Make the application. Only one that is called within this process, with no socket, may go without `access`."""
    app = FastAPI(openapi_url=None)  # its documentation pages would load scripts from elsewhere

    @app.middleware("http")
    async def guard(request: Request, answer: Callable[[Request], Awaitable[Response]]) -> Response:
        response = _refusal(request, access) or await answer(request)
        if access is not None:
            access.remember(request, response)
        response.headers.update(_HEADERS)
        # Tomorrow this port may serve another store or release.
        response.headers.setdefault("Cache-Control", "private, no-cache")
        return response

    @app.exception_handler(LsmlError)
    def explain(request: Request, error: LsmlError) -> Response:
        return _problem(400 if isinstance(error, InputError) else 500, str(error))

    @app.exception_handler(AlreadyRunning)
    def explain_conflict(request: Request, error: AlreadyRunning) -> Response:
        return _problem(409, str(error))

    @app.exception_handler(OSError)
    def explain_storage(request: Request, error: OSError) -> Response:
        return _problem(500, f"The store cannot be read or written: {error}")

    @app.exception_handler(RequestValidationError)
    def explain_request(request: Request, error: RequestValidationError) -> Response:
        first = error.errors()[0]
        return _problem(400, f"{'.'.join(map(str, first['loc']))}: {first['msg']}.")

    app.state.served = ServedStore(store, cluster)
    for module in (finding, images, judging, learning, naming, teaching):
        app.include_router(module.routes, prefix="/api")
    app.mount("/", StaticFiles(directory=Path(__file__).with_name("assets"), html=True))
    return app


def bind(host: str, port: int) -> socket.socket:
    """Open the listening socket, or say why that cannot be done."""
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise InputError(f"Cannot listen on {host}, port {port}: {error.strerror}. Check --host and --port.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each answer waits 40 ms for an acknowledgement
    return listener


def server_for(app: FastAPI) -> uvicorn.Server:
    """Set up uvicorn. It must not take a client's address from headers, since that address says who gets in."""
    return uvicorn.Server(uvicorn.Config(app, log_config=None, proxy_headers=False, timeout_graceful_shutdown=3))


def _address(listener: socket.socket, token: str) -> str:
    host, port = listener.getsockname()[:2]
    if host in ("0.0.0.0", "::"):
        host = socket.gethostname()
    elif ":" in host:
        host = f"[{host}]"
    return f"http://{host}:{port}/?token={token}"


def listen(
    store: Store,
    cluster: settings.Request,
    *,
    host: str | None,
    port: int,
    token: str | None,
    announce: Callable[[str], None],
) -> None:
    """Serve the page until the process is interrupted. `announce` is given its address, with the token."""
    access = Access.of(host, token)
    app = create_app(store, cluster, access)
    listener = bind(host or LOOPBACK, port)
    announce(_address(listener, access.token))
    server_for(app).run([listener])
