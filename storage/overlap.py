"""Independent requests, made at once where each has to wait for a server or a flush."""

from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

REQUESTS = 16


def overlapped(function: Callable[[T], R], items: Iterable[T], at_once: bool = True) -> list[R]:
    """The result for each item, in order. To read from a disk, threads mostly cost more than they save."""
    items = list(items)
    if not at_once or len(items) < 2:
        return [function(item) for item in items]
    pool = ThreadPoolExecutor(REQUESTS)
    try:
        return list(map(result_of, [pool.submit(function, item) for item in items]))
    finally:
        pool.shutdown(cancel_futures=True)


def result_of(future: Future[R]) -> R:
    """Waits in short spells. A Ctrl+C that comes as a wait begins, or reaches another thread, does not end it."""
    while not future.done():
        wait([future], timeout=1)
    return future.result()
