"""Decode in child processes, so that a file which crashes or hangs its decoder costs nothing else.

Pillow's global settings are changed only there, and never in the user's program. A dask worker cannot have
`multiprocessing` children, hence `subprocess`.
"""

import os
import pickle
import signal
import socket
import subprocess
import sys
import warnings
import weakref
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from multiprocessing.reduction import recv_handle, send_handle
from typing import IO, Any, TypeVar

from PIL import Image, PngImagePlugin

from lsml_dask.arrays import Array
from lsml_dask.errors import LsmlError
from lsml_dask.sources.images.decode import Content, OpenFile, decode
from lsml_dask.sources.images.formats import MAX_PIXELS, Undecodable

Other = TypeVar("Other")

NOT_FETCHED = "cannot be fetched"  # how a reason starts if a server is at fault

_START_SECONDS = 120
_SOCKET_BYTES = 4 << 20
# Small files go to a child in groups, since waking it for each would cost a tenth of the ingest.
_GROUP_FILES = 16
_GROUP_BYTES = 1 << 20
_ENVIRONMENT = {
    "OPENBLAS_NUM_THREADS": "1",
    # Or glibc hands back the memory of each picture, and the next pays for its page faults anew.
    "MALLOC_TRIM_THRESHOLD_": str(128 << 20),
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
}


@dataclass(frozen=True)
class Failure:
    reason: str
    lasting: bool  # whether it is known to happen again until the file changes


def decode_all(
    contents: Iterable[Content | Other], short_side: int, timeout: float
) -> Iterator[Array | Failure | Other]:
    """Yield the pixels of each file in order, or why there are none. Whatever is no file is passed through."""
    results: list[Any] = []
    for group in _groups(contents):
        request = _Request([content for content in group if isinstance(content, Content)], short_side, timeout)
        yield from results  # which the caller works on while the child decodes
        decoded = iter(_sifted(request))
        results = [next(decoded) if isinstance(content, Content) else content for content in group]
    yield from results


def _groups(contents: Iterable[Any]) -> Iterator[list[Any]]:
    group = []
    size = 0
    for content in contents:
        group.append(content)
        size += len(content) if isinstance(content, bytes) else 0
        if len(group) == _GROUP_FILES or size >= _GROUP_BYTES or isinstance(content, OpenFile):
            yield group
            group = []
            size = 0
    if group:
        yield group


@dataclass
class _Died(Exception):
    status: int


class _Request:
    """Files that a child has been handed, and is decoding."""

    def __init__(self, files: list[Content], short_side: int, timeout: float) -> None:
        self.files = files
        self.short_side = short_side
        self.timeout = timeout
        self._child = _take_child() if files else None
        if self._child:
            with suppress(OSError):  # it has died, which `results` finds
                self._child.send(files, short_side, timeout)

    def results(self) -> list[Array | Failure]:
        if not self._child:
            return []
        try:
            results = self._child.receive()
        except (EOFError, OSError, pickle.UnpicklingError):
            raise _Died(self._child.process.wait()) from None
        _idle.append(self._child)
        return results


def _sifted(request: _Request) -> list[Array | Failure]:
    """Wait for a request's results. If it ends the child, each file is tried alone, to find the one at fault."""
    try:
        return request.results()
    except _Died:
        return [_decode_alone(content, request.short_side, request.timeout) for content in request.files]


def _decode_alone(content: Content, short_side: int, timeout: float) -> Array | Failure:
    try:
        return _Request([content], short_side, timeout).results()[0]
    except _Died as death:
        if death.status == -signal.SIGALRM:
            return Failure(f"the decoder did not finish in {timeout:g} s", lasting=True)
        if death.status in (-signal.SIGKILL, -signal.SIGTERM):
            return Failure("the decoder was killed, perhaps for want of memory", lasting=False)
        return Failure("the decoder crashed", lasting=True)


class _Child:
    """A decoding process, which is stopped when nothing refers to it any more."""

    def __init__(self) -> None:
        ours, theirs = socket.socketpair()
        for end in (ours, theirs):  # so that a whole message fits, and the two need not take turns over it
            end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SOCKET_BYTES)
        self.connection = Connection(ours.detach())
        self.answers = _stream(self.connection, "rb")
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,  # where libtiff and others print
                pass_fds=[theirs.fileno()],
                env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))} | _ENVIRONMENT,
            )
        weakref.finalize(self, _stop, self.process, os.getpid())
        with suppress(EOFError, OSError):
            if self.connection.poll(_START_SECONDS) and pickle.load(self.answers) == "ready":
                return
        raise LsmlError(f"The image decoder did not start. Try: {sys.executable} -c 'import {__name__}'")

    def send(self, files: list[Content], short_side: int, timeout: float) -> None:
        self.connection.send(([None if isinstance(file, OpenFile) else file for file in files], short_side, timeout))
        for file in files:
            if isinstance(file, OpenFile):
                send_handle(self.connection, file.fileno(), self.process.pid)

    def receive(self) -> list[Array | Failure]:
        while not self.connection.poll(1):  # in short spells, so that a Ctrl+C is noticed whichever thread it reaches
            pass
        return pickle.load(self.answers)


def _stream(connection: Connection, mode: str) -> IO[bytes]:
    """Open a connection as a file, for pictures to travel through. `recv` would copy each of them three more times."""
    return open(connection.fileno(), mode, closefd=False)


def _stop(process: subprocess.Popen[bytes], parent: int) -> None:
    if os.getpid() != parent:  # a fork, which must leave its parent's child alone
        return
    process.kill()
    with suppress(subprocess.TimeoutExpired):  # a process that waits for a stalled mount may not die until that returns
        process.wait(2)


_idle = deque[_Child](maxlen=os.cpu_count() or 1)
os.register_at_fork(after_in_child=_idle.clear)


def _take_child() -> _Child:
    while True:
        try:
            child = _idle.pop()
        except IndexError:
            return _Child()
        if child.process.poll() is None:  # or its death would be blamed on the next file
            return child


def _serve(connection: Connection) -> None:
    """Decode what the parent sends, until it hangs up."""
    Image.MAX_IMAGE_PIXELS = MAX_PIXELS
    PngImagePlugin.MAX_TEXT_CHUNK = 16 << 20  # it bounds a colour profile too
    warnings.simplefilter("ignore")  # they are about metadata; what matters to the pixels is raised
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGALRM])
    answers = _stream(connection, "wb")
    answer: object = "ready"
    while True:
        pickle.dump(answer, answers, protocol=5)
        answers.flush()
        files, short_side, timeout = connection.recv()
        files = [OpenFile(recv_handle(connection)) if file is None else file for file in files]
        answer = [_attempt(content, short_side, timeout) for content in files]


def _attempt(content: Content, short_side: int, timeout: float) -> Array | Failure:
    signal.setitimer(signal.ITIMER_REAL, min(timeout, 1e8))  # the alarm ends this process, wherever it is stuck
    try:
        return decode(content, short_side)
    except Undecodable as error:
        return Failure(str(error), lasting=True)
    except OSError as error:
        return Failure(f"cannot be read: {error.strerror or error}", lasting=False)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


if __name__ == "__main__":
    from lsml_dask.sources.images import isolated  # under its full name, so that the parent can unpickle `Failure`

    isolated._serve(Connection(int(sys.argv[1])))
