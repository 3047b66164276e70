"""Decode in a child process, so that a file which crashes or hangs its decoder costs nothing else.

Any thread may take an idle child. A dask worker cannot have `multiprocessing` children, hence `subprocess`.
"""

import os
import pickle
import signal
import socket
import subprocess
import sys
import threading
import time
import weakref
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from lsml_dask.arrays import Array
from lsml_dask.errors import LsmlError
from lsml_dask.sources.images.channel import Channel, shared_memory
from lsml_dask.sources.images.colour import Profiled, in_srgb
from lsml_dask.sources.images.decode import Content, Undecodable, read
from lsml_dask.sources.members import Member

NOT_FETCHED = "cannot be fetched"  # how a reason starts if a server is at fault

_START_SECONDS = 120
_SOCKET_BYTES = 4 << 20  # lets the child run many images ahead
_HOLD_SECONDS = 0.01  # waking the parent for each small image would cost a tenth of the ingest
_MAX_STALLS = 5
_READ_THROUGH_BYTES = 256 << 20
_SAME_TABLE: Array = np.empty(0)  # as the last picture's, since a colour table can be ten times a picture's size
_ENVIRONMENT = {
    "OPENBLAS_NUM_THREADS": "1",
    # Or glibc hands back the memory of each message's pictures, and the next pay for their page faults anew.
    "MALLOC_TRIM_THRESHOLD_": str(64 << 20),
    "MALLOC_MMAP_THRESHOLD_": str(16 << 20),
}
_CUT_OFF = EOFError, OSError, pickle.UnpicklingError


@dataclass(frozen=True)
class Failure:
    reason: str
    lasting: bool  # whether it will happen again until the file changes


class _Child:
    def __init__(self) -> None:
        ours, theirs = socket.socketpair()
        theirs.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SOCKET_BYTES)
        with theirs, shared_memory() as memory:
            descriptors = theirs.fileno(), memory.fileno()
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, *map(str, descriptors)],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,  # where libtiff and others print
                pass_fds=descriptors,
                env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))} | _ENVIRONMENT,
            )
            self.channel = Channel(ours, memory.fileno())
        self.stop = weakref.finalize(self, _stop, self.process, self.channel, os.getpid())
        try:
            self.channel.receive(_START_SECONDS)
        except _CUT_OFF:
            raise LsmlError(f"The image decoder did not start. Try: {sys.executable} -c 'import {__name__}'") from None


def _stop(process: subprocess.Popen[bytes], channel: Channel, owner: int) -> None:
    if os.getpid() != owner:  # a fork, which must leave its parent's child alone
        return
    process.kill()
    with suppress(subprocess.TimeoutExpired):  # a process that waits for a stalled mount may not die until that returns
        process.wait(2)
    channel.close()


_idle = deque[_Child](maxlen=os.cpu_count() or 1)  # one that falls out is stopped
os.register_at_fork(after_in_child=_idle.clear)


def _take_child() -> _Child:
    with suppress(IndexError):
        while (child := _idle.pop()).process.poll() is not None:  # or its death would be blamed on the next file
            pass
        return child
    return _Child()


def decode_all(sources: Sequence[Content], short_side: int, timeout: float) -> Iterator[Array | Failure]:
    """The pixels of each file, or why there are none."""
    done, suspect, hold, stalls = 0, -1, _HOLD_SECONDS, 0
    while done < len(sources):
        child, is_read, table = _take_child(), False, _SAME_TABLE
        try:
            child.channel.send((sources[done:], short_side, hold))
            while done < len(sources):
                results = child.channel.receive(timeout)
                done, is_read, stalls = done + len(results), not results, 0
                if done == len(sources):
                    _idle.append(child)
                for result in results:
                    if isinstance(result, Profiled):
                        result = Profiled(result.pixels, table := result.table if result.table.size else table)
                    yield result if isinstance(result, Failure) else in_srgb(result)
        except _CUT_OFF as error:
            child.stop()
            if hold:  # results were lost with the child, so only another try can tell which file is at fault
                hold = 0
            elif isinstance(error, TimeoutError) and not is_read:
                if (stalls := stalls + 1) == _MAX_STALLS:
                    raise LsmlError(
                        f"{stalls} files in a row, up to {str(sources[done])!r}, were not read in {timeout:g} s each. "
                        "If their mount is only slow, raise --decode-timeout."
                    ) from None
                done += 1
                yield Failure(f"cannot be read: no answer in {timeout:g} s", lasting=False)
            elif isinstance(error, TimeoutError):
                done += 1
                yield Failure(f"the decoder did not finish in {timeout:g} s", lasting=True)
            elif suspect == done:  # once may be bad luck, such as a shortage of memory
                done += 1
                yield Failure("the decoder crashed", lasting=True)
            else:
                suspect = done


def _read_through(source: Content) -> None:
    """Bring a file into the system's cache."""
    if isinstance(source, Member):
        with suppress(OSError):
            source.read()
    elif isinstance(source, str):
        with suppress(OSError), open(source, "rb") as file:
            while file.read(1 << 20) and file.tell() < _READ_THROUGH_BYTES:
                pass


def _attempt(source: Content, short_side: int) -> Array | Profiled | Failure:
    try:
        return read(source, short_side)
    except Undecodable as error:
        return Failure(str(error), lasting=True)
    except OSError as error:
        return Failure(f"cannot be read: {error.strerror or error}", lasting=False)


def _serve(channel: Channel) -> None:
    def follow_parent(parent: int) -> None:
        while os.getppid() == parent:
            threading.Event().wait(1)
        os._exit(1)  # a hung decoder would never notice that the connection closed

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=follow_parent, args=[os.getppid()], daemon=True).start()
    channel.send(None)
    while True:
        sources, short_side, hold = channel.receive()
        results, due, table = [], time.monotonic() + hold, None
        for done, source in enumerate(sources, 1):
            if not hold:  # an empty message tells a decoder that hangs from a mount that has stalled
                _read_through(source)
                channel.send([])
            if isinstance(result := _attempt(source, short_side), Profiled):
                result, table = result._replace(table=_SAME_TABLE) if result.table is table else result, result.table
            results.append(result)
            if time.monotonic() >= due or done == len(sources):
                channel.send(results)
                results, due = [], time.monotonic() + hold


if __name__ == "__main__":
    from lsml_dask.sources.images import isolated  # under its own name, so that the parent can unpickle `Failure`

    isolated._serve(Channel(socket.socket(fileno=int(sys.argv[1])), int(sys.argv[2])))
