"""The failures that a caller can tell apart."""

import errno
import threading

# As a network file system reports that its server is away.
_PASSING_ERRNOS = {
    errno.EAGAIN,
    errno.EHOSTDOWN,
    errno.EHOSTUNREACH,
    errno.EIO,
    errno.ENETUNREACH,
    errno.ENOTCONN,
    errno.ESTALE,
}

interrupted = threading.Event()  # set when the command is told to stop, so that no thread sits out an outage


class LsmlError(Exception):
    """A failure whose message is all that the user needs. Exit status 1."""


class InputError(LsmlError, ValueError):
    """Bad input, or input past a stated limit. Trying again will not help. Exit status 2."""


class DamagedStore(LsmlError):
    """A file of the store is missing, or is not what was written."""


class Collected(DamagedStore):
    """A reader outlived its generation. Nothing is wrong with the store."""


class CommitConflict(LsmlError):
    """Another run committed first."""


def may_pass(error: BaseException) -> bool:
    """Tell whether the fault lies with a server or the network, so that the same request may well work later."""
    return isinstance(error, ConnectionError | TimeoutError) or getattr(error, "errno", None) in _PASSING_ERRNOS


def check_limit(count: int, limit: int, what: str, advice: str) -> None:
    """Refuse a size before its memory is taken."""
    if count > limit:
        raise InputError(f"{count:,} {what} is past the limit of {limit:,}. {advice}")


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
