"""An HTTP proxy on loopback that delays, refuses and drops requests, to stand before a real server.

proxy = Proxy(endpoint, delay=0.02)
with proxy as url:
    ...
print(proxy.requests.total(), proxy.bytes_down)
"""

import asyncio
import random
import re
import threading
from collections import Counter
from contextlib import suppress
from enum import Enum
from urllib.parse import urlsplit

_LENGTH = re.compile(rb"\r\ncontent-length: *(\d+)", re.I)
_CHUNKED = re.compile(rb"\r\ntransfer-encoding: *chunked", re.I)
_CONDITIONAL = re.compile(rb"\r\nif-none-match:", re.I)


class Fault(Enum):
    THROTTLE = 503, "SlowDown"
    CONFLICT = 409, "ConditionalRequestConflict"
    FORBID = 403, "AccessDenied"
    EXPIRED = 400, "ExpiredToken"
    UNSUPPORTED = 501, "NotImplemented"
    DROP = "before the server has seen the request"
    DROP_ANSWER = "after the server has applied it"
    CUT_ANSWER = "halfway through the answer"


def at_random(share, seed=0):
    """Make a `fault` that fails this share of requests, in every way that passes."""
    rng = random.Random(seed)
    kinds = [Fault.THROTTLE, Fault.DROP, Fault.DROP_ANSWER, Fault.CUT_ANSWER]

    def fault(head):
        possible = [*kinds, Fault.CONFLICT] if _CONDITIONAL.search(head) else kinds
        return rng.choice(possible) if rng.random() < share else None

    return fault


class Proxy:
    """Relays requests to `upstream`, with faults.

    `fault(head)` is given each request's line and headers, and returns a `Fault` or None. `rewrite(body)` changes
    each answer. Both, and `delay` in seconds, may be set while it runs.
    """

    def __init__(self, upstream, *, delay=0.0, fault=None, rewrite=None):
        self._upstream = urlsplit(upstream)
        self.delay = delay
        self.fault = fault
        self.rewrite = rewrite
        self.requests = Counter()  # by method
        self.faults = Counter()
        self.connections = self.bytes_up = self.bytes_down = 0
        self.most_at_once = self._delayed = 0  # requests in their delay

    def __enter__(self):
        started = threading.Event()
        self._thread = threading.Thread(target=asyncio.run, args=[self._serve(started)], daemon=True)
        self._thread.start()
        started.wait()
        return self.url

    def __exit__(self, *_):
        self._loop.call_soon_threadsafe(self._ended.set)
        self._thread.join()

    async def _serve(self, started):
        self._loop = asyncio.get_running_loop()
        self._ended = asyncio.Event()
        server = await asyncio.start_server(self._relay, "127.0.0.1", 0, backlog=4096, limit=1 << 22)
        self.url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        started.set()
        await self._ended.wait()
        server.close()

    async def _relay(self, *client):
        self.connections += 1
        server = None
        with suppress(OSError, asyncio.IncompleteReadError, asyncio.CancelledError):
            server = await asyncio.open_connection(self._upstream.hostname, self._upstream.port, limit=1 << 22)
            while await self._exchange(client, server):
                pass
        for _, writer in filter(None, [client, server]):
            writer.close()

    async def _exchange(self, client, server):
        """Relay one request and its answer, and tell whether the connection stays open."""
        head = await client[0].readuntil(b"\r\n\r\n")
        body = await _body(client[0], head)
        method = head[: head.index(b" ")].decode()
        self.requests[method] += 1
        self.bytes_up += len(body)
        if fault := self.fault and self.fault(head):
            self.faults[fault] += 1
        if self.delay:
            self._delayed += 1
            self.most_at_once = max(self.most_at_once, self._delayed)
            await asyncio.sleep(self.delay)
            self._delayed -= 1
        if fault is Fault.DROP:
            return False
        if fault and isinstance(fault.value, tuple):
            status, code = fault.value
            body = f"<Error><Code>{code}</Code></Error>".encode() if method != "HEAD" else b""
            head = f"HTTP/1.1 {status} {code}\r\nContent-Length: {len(body)}\r\n\r\n".encode()
        else:
            server[1].write(_framed(head, body))
            head = await server[0].readuntil(b"\r\n\r\n")
            body = b"" if method == "HEAD" else await _body(server[0], head)
        if fault is Fault.DROP_ANSWER:
            return False
        if self.rewrite and body:
            body = self.rewrite(body)
            head = _LENGTH.sub(b"\r\nContent-Length: %d" % len(body), head)
        self.bytes_down += len(body)
        answer = _framed(head, body)
        client[1].write(answer[: -1 - len(body) // 2] if fault is Fault.CUT_ANSWER else answer)
        await client[1].drain()
        return fault is not Fault.CUT_ANSWER


async def _body(reader, head):
    if length := _LENGTH.search(head):
        return await reader.readexactly(int(length[1]))
    chunks = []
    while _CHUNKED.search(head) and (not chunks or chunks[-1]):
        size = int((await reader.readline()).partition(b";")[0] or b"0", 16)
        chunks.append((await reader.readexactly(size + 2))[:-2])
    return b"".join(chunks)


def _framed(head, body):
    """Join a head and its body. A body that came in chunks goes on whole."""
    return _CHUNKED.sub(b"\r\nContent-Length: %d" % len(body), head) + body
