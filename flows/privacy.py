"""Keep Prefect from reporting to its makers, without changing the settings of the program that uses us."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

_OPT_OUTS = {"DO_NOT_TRACK": "1", "PREFECT_SERVER_ANALYTICS_ENABLED": "false"}


@contextmanager
def untracked() -> Iterator[None]:
    """Opt out for a while. Prefect looks when it is imported, defines or runs a flow, and starts a server."""
    added = _OPT_OUTS.keys() - os.environ.keys()
    os.environ.update({name: _OPT_OUTS[name] for name in added})
    try:
        yield
    finally:
        for name in added:
            os.environ.pop(name, None)
