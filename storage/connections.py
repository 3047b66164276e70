"""One obstore client for each bucket, whose requests outlast throttling and outages, and fail as a disk's do.

A request is repeated here and not by obstore. Its own retries leave out a listing that is cut off and a conditional
write that meets a conflict, say nothing meanwhile, and cannot be stopped by Ctrl+C.
"""

import errno
import logging
import math
import os
import random
import re
import threading
import time
from collections.abc import Callable
from typing import Any, TypeVar

from cachetools import LRUCache, cached
from obstore.exceptions import (
    BaseError,
    GenericError,
    InvalidPathError,
    NotSupportedError,
    PermissionDeniedError,
    UnauthenticatedError,
)
from obstore.store import from_url

from lsml_dask.errors import InputError, interrupted
from lsml_dask.storage.files import BadCredentials

log = logging.getLogger(__name__)

T = TypeVar("T")

PATIENCE_SECONDS = 300
STALL_SECONDS = 60

_FIRST_PATIENCE_SECONDS = 2  # with a server that has never answered, which is more likely a wrong address
_LONGEST_PAUSE = 20
_WARNING_SECONDS = 30
_REST_SECONDS = 30  # after giving up, so that each step of cleaning up does not wait as long again
_PROVIDERS = "AWS_", "AZURE_", "GOOGLE_"
_STATUS = re.compile(r"status code: (\d{3})")
_PASSING = re.compile(
    r"status code: (408|409|429|5(?!01)\d\d)|HttpError|(<Code>|code: )(InternalError|RequestTimeout|SlowDown)\b"
)
_BAD_CREDENTIALS = re.compile(
    r"status code: 401|<Code>(ExpiredToken|TokenRefreshRequired|InvalidToken|RequestExpired|RequestTimeTooSkewed"
    r"|InvalidAccessKeyId|SignatureDoesNotMatch|AuthenticationFailed)<"
)


class OddKey(OSError):
    """A listing holds a key that obstore cannot name, such as `a//b`, `./a` or one with a control character."""


class Connection:
    def __init__(self, root: str, environment: dict[str, str]) -> None:
        remote: Any = {"client_options": _client_options(environment), "retry_config": {"max_retries": 0}}
        try:
            self._client = from_url(root) if root.startswith(("file:", "memory:")) else from_url(root, **remote)
        except (BaseError, ValueError) as error:
            is_unknown = "Unable to recognise" in str(error)
            reason = "those start with s3://, gs:// or az://" if is_unknown else _headline(error)
            raise InputError(f"{root} is not a usable object-store URL: {reason}") from None
        self._has_answered = False
        self._gave_up = -math.inf
        self._warned = -math.inf

    def ask(self, url: str, request: Callable[[Any], T]) -> T:
        """Call `request(client)`, and again while its fault may pass. ConnectionError means that it did not."""
        began = time.monotonic()
        pause = 0.1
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
                self._has_answered = True
                self._gave_up = -math.inf
                return answer

    def _pause(self, fault: ConnectionError, waited: float, pause: float) -> None:
        """Wait before the next try, or raise if there should be none."""
        now = time.monotonic()
        if not self._has_answered and waited >= _FIRST_PATIENCE_SECONDS:
            proxies = [name for name in os.environ if name.lower().endswith("_proxy")]
            suspects = ", ".join(["the endpoint", *proxies])
            raise ConnectionError(f"{fault}. Check {suspects} and the credentials.") from None
        if waited >= PATIENCE_SECONDS or now - self._gave_up < _REST_SECONDS:
            self._gave_up = now
            raise ConnectionError(f"{fault}. It did not pass in {PATIENCE_SECONDS:g} s.") from None
        if waited > _FIRST_PATIENCE_SECONDS and now - self._warned > _WARNING_SECONDS:
            self._warned = now
            log.warning("%s. Trying again for up to %.0f s.", fault, PATIENCE_SECONDS - waited)
        if interrupted.wait(pause * random.uniform(0.5, 1)):
            raise InterruptedError(str(fault)) from None


def _client_options(environment: dict[str, str]) -> dict[str, Any]:
    """Choose the options that the environment leaves open. Only a stall times out, however large the object is."""
    options: dict[str, Any] = {"timeout": "1day", "read_timeout": f"{STALL_SECONDS}s"}
    # Whoever names an http:// endpoint has chosen plain HTTP, as in the AWS command line.
    if any(name.startswith("AWS_ENDPOINT") and url.startswith("http://") for name, url in environment.items()):
        options["allow_http"] = True
    chosen = {name.partition("_")[2].lower() for name in environment}
    return {name: value for name, value in options.items() if name not in chosen}


def _as_on_a_disk(error: Exception, url: str) -> OSError:
    """Turn an error of obstore's into the OSError that a disk would raise. Most are told apart only by their text."""
    text = str(error)
    message = f"{url}: {_headline(error)}"
    if isinstance(error, FileNotFoundError):
        return FileNotFoundError(f"{url} does not exist")
    if isinstance(error, InvalidPathError):
        return OddKey(message)
    if refusal := _BAD_CREDENTIALS.search(text):
        return BadCredentials(f"{url}: the credentials are wrong or have expired ({refusal[1] or 401}). Renew them.")
    if isinstance(error, PermissionDeniedError | UnauthenticatedError) or "status code: 403" in text:
        return PermissionError(message)
    if isinstance(error, NotSupportedError) or "status code: 501" in text:
        return OSError(errno.EOPNOTSUPP, message)
    if isinstance(error, ConnectionError) or (isinstance(error, GenericError) and _PASSING.search(text)):
        return ConnectionError(message)
    return OSError(message)


def _headline(error: Exception) -> str:
    return " ".join(str(error).partition("\n\n")[0].split())


@cached(LRUCache(256), condition=threading.Condition())
def _connection(root: str, environment: tuple[tuple[str, str], ...]) -> Connection:
    return Connection(root, dict(environment))


def connect(root: str) -> Connection:
    """Return the connection to the bucket with this URL, under the credentials that the environment now holds."""
    return _connection(root, tuple((name, os.environ[name]) for name in os.environ if name.startswith(_PROVIDERS)))
