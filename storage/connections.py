"""One obstore client for each bucket, whose requests outlast throttling and outages, and fail as a disk's do."""

import logging
import math
import os
import random
import re
import threading
import time
from collections.abc import Callable
from datetime import timedelta
from functools import lru_cache
from typing import Any, TypeVar

from obstore.exceptions import BaseError, GenericError, InvalidPathError, PermissionDeniedError, UnauthenticatedError
from obstore.store import from_url

from lsml_dask.errors import InputError, interrupted

log = logging.getLogger(__name__)

T = TypeVar("T")

PATIENCE_SECONDS = 300
_LONGEST_PAUSE = 20
_WARNING_SECONDS = 30
_REST_SECONDS = 30  # after giving up, so that each step of cleaning up does not wait as long again
_ENVIRONMENT_PREFIXES = ("AWS_", "AZURE_", "GOOGLE_")
# obstore's own retries are silent, and spare some requests, so they only cover the first seconds.
_BRIEF_RETRIES: Any = {"max_retries": 4, "retry_timeout": timedelta(seconds=10)}
_STATUS = re.compile(r"status code: (\d{3})")
_PASSING = re.compile(
    r"status code: (408|409|429|50[0234])|HttpError|<Code>(InternalError|RequestTimeout|SlowDown)<|code: InternalError"
)


class OddKey(OSError):
    """A listing holds a key that obstore cannot name, such as `a//b`, `./a` or one with a control character."""


class Connection:
    def __init__(self, root: str, environment: dict[str, str]) -> None:
        options: Any = {} if any(name.endswith("_TIMEOUT") for name in environment) else {"timeout": "60s"}
        # Whoever names an http:// endpoint has chosen plain HTTP, as in the AWS command line.
        if any(name.startswith("AWS_ENDPOINT") and url.startswith("http://") for name, url in environment.items()):
            options["allow_http"] = True
        remote: Any = {"client_options": options, "retry_config": _BRIEF_RETRIES}
        try:
            self._client = from_url(root, **{} if root.startswith(("file:", "memory:")) else remote)
        except (BaseError, ValueError) as error:
            raise InputError(f"{root} is not a usable object-store URL: {_headline(error)}") from None
        self._has_answered, self._gave_up, self._warned = False, -math.inf, -math.inf

    def ask(self, url: str, request: Callable[[Any], T]) -> T:
        """`request(client)`, repeated while its fault may pass. ConnectionError means that it did not."""
        began, pause = time.monotonic(), 0.1
        while True:
            try:
                answer = request(self._client)
            except (BaseError, ConnectionError, FileNotFoundError) as error:
                self._has_answered |= bool(isinstance(error, FileNotFoundError) or _STATUS.search(str(error)))
                if not isinstance(fault := _as_on_a_disk(error, url), ConnectionError):
                    raise fault from None
                self._pause(fault, time.monotonic() - began, pause)
                pause = min(2 * pause, _LONGEST_PAUSE)
            else:
                self._has_answered, self._gave_up = True, -math.inf
                return answer

    def _pause(self, fault: ConnectionError, waited: float, pause: float) -> None:
        now = time.monotonic()
        if not self._has_answered:  # more likely a wrong address than an outage
            raise ConnectionError(f"{fault}. Check the endpoint and the credentials.") from None
        if waited >= PATIENCE_SECONDS or now - self._gave_up < _REST_SECONDS:
            self._gave_up = now
            raise ConnectionError(f"{fault}. It did not pass in {PATIENCE_SECONDS:g} s.") from None
        if waited > 2 and now - self._warned > _WARNING_SECONDS:
            self._warned = now
            log.warning("%s. Trying again for up to %.0f s.", fault, PATIENCE_SECONDS - waited)
        if interrupted.wait(pause * random.uniform(0.5, 1)):
            raise InterruptedError(str(fault)) from None


def _as_on_a_disk(error: Exception, url: str) -> OSError:
    """obstore tells most faults apart only in their text."""
    message, status = f"{url}: {_headline(error)}", _STATUS.search(str(error))
    if isinstance(error, FileNotFoundError):
        return FileNotFoundError(f"{url} does not exist")
    if isinstance(error, InvalidPathError):
        return OddKey(message)
    if isinstance(error, PermissionDeniedError | UnauthenticatedError) or (status and status[1] in ("401", "403")):
        return PermissionError(message)
    if isinstance(error, ConnectionError) or (isinstance(error, GenericError) and _PASSING.search(str(error))):
        return ConnectionError(message)
    return OSError(message)


def _headline(error: Exception) -> str:
    return " ".join(str(error).partition("\n\n")[0].split())


_connecting = threading.Lock()


@lru_cache(maxsize=256)
def _connection(root: str, environment: tuple[tuple[str, str], ...]) -> Connection:
    return Connection(root, dict(environment))


def connect(root: str) -> Connection:
    """`root` is the URL of a bucket."""
    environment = tuple((name, os.environ[name]) for name in os.environ if name.startswith(_ENVIRONMENT_PREFIXES))
    with _connecting:
        return _connection(root, environment)
