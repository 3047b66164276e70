"""`lsml serve`."""

from typing import Annotated, Any

import typer

from lsml_dask.cli.arguments import CLUSTER, StorePath, ViewName, with_flags
from lsml_dask.cli.terminal import say
from lsml_dask.settings import Request


@with_flags(CLUSTER)
def serve(
    store: StorePath,
    port: Annotated[int, typer.Option(metavar="N", min=0, max=65535, help="On 127.0.0.1; 0 picks a free one.")] = 8000,
    view: ViewName = None,
    **options: Any,
) -> None:
    """Search and teach in a browser."""
    from lsml_dask.storage.store import Store
    from lsml_dask.web.server import listen

    listen(Store.open(store, view), port, Request.of(options), lambda url: say(f"Serving at {url} (Ctrl+C stops it)"))
