"""Who may use the page: the account that started the server, and anyone who has its token."""

import os
import re
import secrets
import sys
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv6Address
from pathlib import Path

from fastapi import Request, Response

from lsml_dask.errors import InputError

LOOPBACK = "127.0.0.1"

Endpoint = tuple[str, int]

_LOCAL_HOST = re.compile(r"(127\.0\.0\.1|localhost)(:\d+)?")  # any port, for the sake of ssh tunnels
_PROXY_HEADERS = "forwarded", "via", "x-forwarded-for", "x-forwarded-host", "x-forwarded-proto", "x-real-ip"
_COOKIE_SECONDS = 30 * 24 * 3600


def _as_in_proc(address: IPv4Address | IPv6Address, port: int) -> str:
    """Write an endpoint as Linux's tables of sockets do: in 32-bit words of the machine's byte order."""
    packed = address.packed
    words = (int.from_bytes(packed[start : start + 4], sys.byteorder) for start in range(0, len(packed), 4))
    return "".join(f"{word:08X}" for word in words) + f":{port:04X}"


def account_behind(client: Endpoint, server: Endpoint) -> int | None:
    """Find the user id whose socket holds the client's end of an IPv4 connection within this machine.

    Returns None if that is not known: the client is elsewhere or has hung up, or the system is not Linux.
    """
    for table, address_type, prefix in (("tcp", IPv4Address, ""), ("tcp6", IPv6Address, "::ffff:")):
        ends = [_as_in_proc(address_type(prefix + host), port) for host, port in (client, server)]
        try:
            lines = Path("/proc/net", table).read_text().splitlines()
        except OSError:
            continue
        for fields in map(str.split, lines):
            # A socket that its process has closed has no inode, and may be listed as root's.
            if fields[1:3] == ends and fields[9] != "0":
                return int(fields[7])
    return None


def is_addressed_locally(request: Request) -> bool:
    """Tell whether the request names this machine as its host, which a DNS-rebinding page cannot fake."""
    return bool(_LOCAL_HOST.fullmatch(request.headers.get("host", "")))


def _cookie_name(request: Request) -> str:
    """Name the cookie after the port, since a browser shares its cookies among all the ports of a host."""
    return f"lsml-token-{request.scope['server'][1]}"


@dataclass(frozen=True)
class Access:
    token: str
    owner: int | None  # the user id that needs no token, if any

    @classmethod
    def of(cls, host: str | None, token: str | None) -> "Access":
        """Make the rule for `--host` and `--token`. With a host, a proxy may stand in front, so all need the token."""
        if token is not None and not re.fullmatch(r"[\w.~-]+", token, re.ASCII):
            raise InputError("--token takes letters, digits and . _ ~ - only. Leave it out to get a random one.")
        return cls(token or secrets.token_hex(24), os.geteuid() if host is None else None)

    def admits(self, request: Request) -> bool:
        scheme, _, credentials = request.headers.get("authorization", "").partition(" ")
        offered = [request.query_params.get("token"), request.cookies.get(_cookie_name(request))]
        if scheme.lower() in ("bearer", "token"):
            offered.append(credentials.strip())
        return any(map(self._is_token, offered)) or self._is_from_owner(request)

    def remember(self, request: Request, response: Response) -> None:
        """Give a cookie to a browser that has the token in its address, so that later addresses need none."""
        if self._is_token(request.query_params.get("token")):
            is_secure = request.headers.get("x-forwarded-proto") == "https"
            response.set_cookie(_cookie_name(request), self.token, _COOKIE_SECONDS, secure=is_secure, httponly=True)

    def _is_token(self, text: str | None) -> bool:
        return text is not None and text.isascii() and secrets.compare_digest(text, self.token)

    def _is_from_owner(self, request: Request) -> bool:
        """A proxy that the owner runs has the owner's sockets, and speaks for others."""
        if self.owner is None or request.client is None or not is_addressed_locally(request):
            return False
        if any(name in request.headers for name in _PROXY_HEADERS):
            return False
        return account_behind(request.client, request.scope["server"]) == self.owner
