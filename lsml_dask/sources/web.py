"""Download pictures by their web addresses, as a polite client does."""

import math
import random
import threading
import time
from contextlib import closing
from dataclasses import dataclass
from email.utils import mktime_tz, parsedate_tz
from functools import cache, lru_cache
from http.cookiejar import CookieJar, DefaultCookiePolicy

import httpx

from lsml_dask.errors import interrupted
from lsml_dask.sources.images.isolated import NOT_FETCHED, Failure
from lsml_dask.version import __version__

MAX_BYTES = 128 << 20
PAUSES = 0.5, 1, 2  # before each new try, unless the server names a time
PATIENCE_SECONDS = 300  # the longest Retry-After that is waited for

_CONNECT_SECONDS = 10
_MAX_REDIRECTS = 10
_MAX_WAITS = 8  # for one address, while its host serves no other
_PASSING = frozenset({408, 425, 429, 500, 502, 503, 504, 520, 521, 522, 523, 524})
_HOPELESS = 50  # addresses in a row that a host failed, after which it is left alone for a while
_REST_SECONDS = 30


class _Again(Exception):
    """A fault that may pass."""

    def __init__(self, reason: str, wait: float | None = None) -> None:
        self.reason, self.wait = reason, wait


class _Host:
    """What the threads of a process know of one server."""

    def __init__(self, connections: int) -> None:
        self.slots = threading.Semaphore(connections)
        self.resumes = -math.inf  # no request starts before then
        self.closed, self.reason = -math.inf, ""  # until then, every address fails at once
        self.served = self.failed_in_a_row = 0

    def close(self, seconds: float, reason: str) -> None:
        self.closed, self.reason = time.monotonic() + seconds, reason

    def failed(self, reason: str) -> Failure:
        self.failed_in_a_row += 1
        if self.failed_in_a_row >= _HOPELESS:
            self.close(_REST_SECONDS, f"not tried, since its host keeps failing ({reason})")
        return _failure(reason)


_making = threading.Lock()


@lru_cache(maxsize=4096)
def _host(name: bytes, connections: int) -> _Host:
    return _Host(connections)


@cache
def _client() -> httpx.Client:
    return httpx.Client(
        headers={"User-Agent": f"lsml-dask/{__version__}", "Accept": "image/*,*/*;q=0.5"},
        cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[])),
        limits=httpx.Limits(max_connections=None, max_keepalive_connections=64),
    )


@dataclass(frozen=True)
class Downloader:
    connections: int  # of this process to one host
    timeout: float  # for one answer, from first to last
    insist: bool  # whether to wait and try again

    def get(self, address: str) -> bytes | Failure:
        """The address is requested as written. A redirect counts against the limit of the host that it leads to."""
        with _making:
            client = _client()
        try:
            timeout = httpx.Timeout(self.timeout, connect=min(self.timeout, _CONNECT_SECONDS))
            answer: httpx.Request | bytes | Failure = client.build_request("GET", address, timeout=timeout)
            for _ in range(1 + _MAX_REDIRECTS):
                if not isinstance(answer := self._insisting(answer), httpx.Request):  # type: ignore[arg-type]
                    return answer
        except (httpx.InvalidURL, httpx.UnsupportedProtocol, ValueError, OverflowError) as error:
            return _failure(f"not a usable address ({error})")
        return _failure("too many redirects")

    def _insisting(self, request: httpx.Request) -> httpx.Request | bytes | Failure:
        with _making:
            host = _host(request.url.netloc, self.connections)
        pauses, waits, served = iter(PAUSES), 0.0, host.served
        while True:
            with host.slots:
                while self.insist and time.monotonic() < host.resumes:
                    _sleep(host.resumes - time.monotonic())
                if time.monotonic() < host.closed:
                    return _failure(host.reason)
                try:
                    return self._once(request, host)
                except _Again as again:
                    reason, wait = again.reason, again.wait
                    if wait and wait <= PATIENCE_SECONDS:
                        host.resumes = max(host.resumes, time.monotonic() + wait)
            if wait and wait > PATIENCE_SECONDS:
                host.close(wait, f"{reason}, and the host asks to be left alone for {wait:,.0f} s")
            elif self.insist and wait is not None and waits < _MAX_WAITS:
                is_busy = reason.startswith("429") and host.served > served  # others got through, so this one will
                waits, served = waits + (1 / _MAX_WAITS if is_busy else 1), host.served
            elif self.insist and wait is None and (pause := next(pauses, None)) is not None:
                _sleep(pause * random.uniform(0.75, 1.25))
            else:
                return host.failed(reason)

    def _once(self, request: httpx.Request, host: _Host) -> httpx.Request | bytes | Failure:
        _sleep(0)
        deadline = time.monotonic() + self.timeout
        try:
            with closing(_client().send(request, stream=True)) as response:
                status = f"{response.status_code} {httpx.codes.get_reason_phrase(response.status_code)}".strip()
                if response.status_code in _PASSING:
                    raise _Again(status, _seconds(response.headers.get("Retry-After", "")))
                content = _body(response, deadline)
        except (httpx.ReadTimeout, TimeoutError):  # another try would cost as much, so that is left to the next run
            return host.failed(f"no whole answer in {self.timeout:g} s")
        except httpx.UnsupportedProtocol:
            raise
        except httpx.RequestError as error:
            raise _Again(str(error).rstrip(".") or type(error).__name__) from None
        host.served, host.failed_in_a_row = host.served + 1, 0
        if response.is_success:
            return (
                Failure(f"more than the limit of {MAX_BYTES >> 20} MiB", lasting=True) if content is None else content
            )
        return response.next_request or _failure(status)


def _body(response: httpx.Response, deadline: float) -> bytes | None:
    """None if it is too large."""
    if int(response.headers.get("Content-Length", 0)) > MAX_BYTES:
        return None
    pieces, size = [], 0
    for piece in response.iter_bytes():
        if (size := size + len(piece)) > MAX_BYTES:
            return None
        if time.monotonic() > deadline:
            raise TimeoutError
        pieces.append(piece)
    return b"".join(pieces)


def _seconds(retry_after: str) -> float | None:
    """It is a number of seconds, or a date."""
    if date := parsedate_tz(retry_after):
        return max(mktime_tz(date) - time.time(), PAUSES[0])
    return max(float(retry_after), PAUSES[0]) if retry_after.replace(".", "", 1).isdecimal() else None


def _sleep(seconds: float) -> None:
    if interrupted.wait(seconds):
        raise InterruptedError("the run was stopped")


def _failure(reason: str) -> Failure:
    return Failure(f"{NOT_FETCHED}: {reason}", lasting=False)
