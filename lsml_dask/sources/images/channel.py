"""Objects between two processes, with fewer copies of their pixels than `multiprocessing` makes.

A message goes through a socket. Its arrays go through a slot of shared memory if one is free, which is quicker.
If not, they go through the socket too, whose buffer then holds the sender back.
"""

import mmap
import os
import pickle
import socket
import tempfile
from contextlib import suppress
from itertools import pairwise
from typing import IO, Any

_SLOTS, _SLOT_BYTES = 4, 2 << 20
_FLAG_BYTES = 64  # at a slot's start: whether its reader has yet to empty it


def shared_memory() -> IO[bytes]:
    file = open(os.memfd_create("pixels"), "r+b") if hasattr(os, "memfd_create") else tempfile.TemporaryFile()  # noqa: SIM115
    with suppress(OSError):  # a limit on the size of files binds this one too, and there are then no slots
        file.truncate(_SLOTS * _SLOT_BYTES)
    return file


class Channel:
    """Only one of its two ends may send arrays."""

    def __init__(self, end: socket.socket, memory: int) -> None:
        self._end, self._incoming = end, end.makefile("rb")
        self._memory = memoryview(mmap.mmap(memory, 0) if os.fstat(memory).st_size else b"")

    def send(self, message: Any) -> None:
        slot = next((start for start in range(0, len(self._memory), _SLOT_BYTES) if not self._memory[start]), None)
        bounds = [] if slot is None else [slot + _FLAG_BYTES]

        def stays_in_band(buffer: pickle.PickleBuffer) -> bool:
            if slot is None or (stop := bounds[-1] + (raw := buffer.raw()).nbytes) > slot + _SLOT_BYTES:
                return True
            self._memory[slot], self._memory[bounds[-1] : stop] = 1, raw
            bounds.append(stop)
            return False

        body = pickle.dumps(message, pickle.HIGHEST_PROTOCOL, buffer_callback=stays_in_band)
        self._end.sendall(pickle.dumps(bounds) + body)

    def receive(self, timeout: float | None = None) -> Any:
        self._end.settimeout(timeout)
        bounds = pickle.load(self._incoming)
        buffers = [bytearray(self._memory[start:stop]) for start, stop in pairwise(bounds)]
        message = pickle.load(self._incoming, buffers=buffers)
        if buffers:
            self._memory[bounds[0] - _FLAG_BYTES] = 0
        return message

    def close(self) -> None:
        self._incoming.close()
        self._end.close()
