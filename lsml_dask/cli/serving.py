"""`lsml serve`."""

from typing import Annotated, Any

import typer

from lsml_dask.cli.arguments import CLUSTER, StorePath, ViewName, with_flags
from lsml_dask.cli.terminal import say
from lsml_dask.settings import Request

Port = Annotated[int, typer.Option(metavar="N", min=0, max=65535, help="0 picks a free one.")]
Host = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", help="Listen here, and ask everyone for the token. The default is 127.0.0.1."),
]
Token = Annotated[
    str | None,
    typer.Option(
        "--token", metavar="TEXT", envvar="LSML_TOKEN", help="What other accounts need. The default is a random one."
    ),
]


@with_flags(CLUSTER)
def serve(
    store: StorePath, port: Port = 8000, host: Host = None, token: Token = None, view: ViewName = None, **options: Any
) -> None:
    """Search and teach in a browser."""
    from lsml_dask.storage.store import Store
    from lsml_dask.web.server import listen

    def announce(address: str) -> None:
        say(f"Serving at {address} (Ctrl+C stops it)")

    listen(Store.open(store, view), Request.of(options), host=host, port=port, token=token, announce=announce)
