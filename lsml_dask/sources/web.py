"""Download pictures by their web addresses."""

import os
import random
import threading
import time
import urllib.request
from contextlib import closing
from dataclasses import dataclass
from email.utils import mktime_tz, parsedate_tz
from http.cookiejar import CookieJar, DefaultCookiePolicy

import httpx
from cachetools import cached
from socksio import SOCKSError

from lsml_dask.errors import InputError
from lsml_dask.sources.hosts import CONTACT_VARIABLE, Host, Manners, host_at, pause
from lsml_dask.sources.images.isolated import NOT_FETCHED, Failure
from lsml_dask.version import __version__

MAX_BYTES = 128 << 20
PAUSES = 0.5, 1, 2  # before each new try, unless the server names a time
PATIENCE_SECONDS = 300  # the longest Retry-After that is waited for

_CONNECT_SECONDS = 10
_TIMEOUTS_A_BODY = 20  # an answer that keeps coming may take this many times as long as a silence
_MAX_REDIRECTS = 10
_MAX_WAITS = 8  # for one address, while its host serves no other
_WHOLE = 200, 203  # any other success, such as a firewall's 202, is not the picture
_WORTH_ANOTHER_TRY = frozenset({202, 408, 425, 429, 500, 502, 503, 504, 520, 521, 522, 523, 524})

Answer = bytes | Failure | httpx.Request  # the last is a redirect


@dataclass
class _Again(Exception):
    """A fault that may pass within seconds."""

    reason: str
    wait: float | None = None  # that the server asked for


@dataclass(frozen=True)
class Downloader:
    manners: Manners
    timeout: float  # for a silence
    insist: bool  # whether to wait and try again

    def get(self, address: str) -> bytes | Failure:
        """Request an address as it is written, and follow its redirects. Each counts against the host that it names."""
        try:
            request = httpx.Request("GET", address, headers=self._headers(), extensions={"timeout": self._timeouts()})
            was_public = False
            for _ in range(1 + _MAX_REDIRECTS):
                if request.url.scheme not in ("http", "https") or not request.url.host:
                    return _failure(f"not a usable address ({request.url})")
                host = host_at(request.url.raw_host.decode(), request.url.port, self.manners)
                if was_public and host.is_private:
                    return _failure(f"a public host redirects it to {request.url.host}, which is a private address")
                answer = self._ask(request, host)
                if not isinstance(answer, httpx.Request):
                    return answer
                request = answer
                was_public = host.is_public
        except InputError:
            raise
        except (httpx.InvalidURL, ValueError, OverflowError) as error:
            return _failure(f"not a usable address ({error})")
        return _failure("too many redirects")

    def _headers(self) -> dict[bytes, bytes]:
        contact = " ".join(self.manners.contact.split())
        agent = f"lsml-dask/{__version__} ({contact})" if contact else f"lsml-dask/{__version__}"
        return {b"User-Agent": agent.encode(), b"Accept": b"image/*,*/*;q=0.5", b"Accept-Encoding": b"gzip"}

    def _timeouts(self) -> dict[str, float | None]:
        return httpx.Timeout(self.timeout, connect=min(self.timeout, _CONNECT_SECONDS)).as_dict()

    def _ask(self, request: httpx.Request, host: Host) -> Answer:
        """Make a request, and repeat it while its fault may pass. httpx itself would repeat only failed connections."""
        pauses = list(PAUSES)
        waits = 0.0
        served_before = host.served
        while True:
            with host.turn(self.insist):
                if reason := host.why_closed:
                    return _failure(reason)
                try:
                    return self._ask_once(request, host)
                except _Again as again:
                    fault = again
                if fault.wait and fault.wait > PATIENCE_SECONDS:
                    host.close(
                        fault.wait, f"{fault.reason}, and the host asks to be left alone for {fault.wait:,.0f} s"
                    )
                    continue
                host.hold_back(fault.wait or 0)
            if self.insist and fault.wait and waits < _MAX_WAITS:
                others_get_through = fault.reason.startswith("429") and host.served > served_before
                waits += 1 / _MAX_WAITS if others_get_through else 1
                served_before = host.served
            elif self.insist and not fault.wait and pauses:
                pause(pauses.pop(0) * random.uniform(0.75, 1.25))
            else:
                host.note_failure(fault.reason)
                return _failure(fault.reason)

    def _ask_once(self, request: httpx.Request, host: Host) -> Answer:
        pause(0)
        try:
            with closing(_client_for(request.url).send(request, stream=True)) as response:
                if response.status_code in _WORTH_ANOTHER_TRY:
                    raise _Again(self._status(response, host), _seconds(response.headers.get("Retry-After", "")))
                body = self._body(response)
        except (httpx.ReadTimeout, TimeoutError) as error:  # another try would cost as much, so the next run makes it
            reason = str(error) if isinstance(error, TimeoutError) else f"no answer in {self.timeout:g} s"
            host.note_failure(reason)
            return _failure(reason)
        except (httpx.RequestError, SOCKSError) as error:
            reason = str(error).rstrip(".") or type(error).__name__
            variable, _ = _proxy_for(request.url)
            raise _Again(f"{reason}, through the proxy in {variable}" if variable else reason) from None
        host.note_answer()
        if response.status_code in _WHOLE:
            return body
        return response.next_request or _failure(self._status(response, host))

    def _body(self, response: httpx.Response) -> bytes | Failure:
        too_large = Failure(f"more than the limit of {MAX_BYTES >> 20} MiB", lasting=True)
        if int(response.headers.get("Content-Length", 0)) > MAX_BYTES:
            return too_large
        seconds = self.timeout * (_TIMEOUTS_A_BODY if self.insist else 1)
        deadline = time.monotonic() + seconds
        body = bytearray()
        for piece in response.iter_bytes():
            body += piece
            if len(body) > MAX_BYTES:
                return too_large
            if time.monotonic() > deadline:
                raise TimeoutError(f"no whole answer in {seconds:g} s")
        return bytes(body)

    def _status(self, response: httpx.Response, host: Host) -> str:
        status = f"{response.status_code} {httpx.codes.get_reason_phrase(response.status_code)}".strip()
        if response.status_code in (403, 429) and host.is_public and not self.manners.contact:
            return f"{status} (some hosts want an email address, which {CONTACT_VARIABLE} sets)"
        return status


def _proxy_for(url: httpx.URL) -> tuple[str, str | None]:
    """Return the variable that names a proxy for this address, and that proxy.

    The standard library reads them, since httpx fails on usual entries of NO_PROXY, such as `[::1]`.
    """
    proxies = urllib.request.getproxies_environment()
    scheme = url.scheme if url.scheme in proxies else "all"
    if scheme not in proxies or any(map(urllib.request.proxy_bypass, (url.netloc.decode(), url.host))):
        return "", None
    variable = f"{scheme}_proxy"
    return variable if variable in os.environ else variable.upper(), proxies[scheme]


def _client_for(url: httpx.URL) -> httpx.Client:
    variable, proxy = _proxy_for(url)
    try:
        return _client(proxy if proxy is None or "://" in proxy else f"http://{proxy}")
    except (ValueError, httpx.InvalidURL):
        raise InputError(
            f"{variable} is no usable proxy. Write it as http://HOST:PORT or socks5://HOST:PORT."
        ) from None
    except OSError as error:
        raise InputError(f"The certificates in SSL_CERT_FILE or SSL_CERT_DIR cannot be read: {error}") from None


@cached({}, condition=threading.Condition())
def _client(proxy: str | None) -> httpx.Client:
    limits = httpx.Limits(max_connections=None, max_keepalive_connections=64)
    no_cookies = CookieJar(DefaultCookiePolicy(allowed_domains=[]))
    return httpx.Client(transport=httpx.HTTPTransport(proxy=proxy, limits=limits), cookies=no_cookies)


def _seconds(retry_after: str) -> float | None:
    """Read a Retry-After header, which is a number of seconds or a date."""
    if date := parsedate_tz(retry_after):
        return max(mktime_tz(date) - time.time(), PAUSES[0])
    return max(float(retry_after), PAUSES[0]) if retry_after.replace(".", "", 1).isdecimal() else None


def _failure(reason: str) -> Failure:
    return Failure(f"{NOT_FETCHED}: {reason}", lasting=False)
