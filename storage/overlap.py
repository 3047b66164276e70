"""Make independent requests at once, where each has to wait for a server or a flush."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from queue import SimpleQueue
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

REQUESTS = 16


def overlapped(function: Callable[[T], R], items: Iterable[T], at_once: bool = True) -> list[R]:
    """Return the result for each item, in order. To read from a disk, threads mostly cost more than they save."""
    items = list(items)
    if not at_once or len(items) < 2:
        return [function(item) for item in items]
    pool = ThreadPoolExecutor(REQUESTS)
    try:
        return list(map(result_of, [pool.submit(function, item) for item in items]))
    finally:
        pool.shutdown(cancel_futures=True)


def ahead(
    function: Callable[[T], R], items: Iterable[T], threads: int, window: Callable[[], int]
) -> Iterator[tuple[T, Future[R]]]:
    """Yield each item in order with its future, while threads work on up to `window()` of them.

    Unlike an executor's, these threads are never waited for, so one that is stuck on a dead mount holds nothing up.
    """
    jobs = SimpleQueue[tuple[T, Future[R]] | None]()
    coming = deque[tuple[T, Future[R]]]()

    def work() -> None:
        for item, future in iter(jobs.get, None):
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(function(item))
                except BaseException as error:
                    future.set_exception(error)

    try:
        for number, item in enumerate(items):
            coming.append((item, Future()))
            jobs.put(coming[-1])
            if number < threads:
                threading.Thread(target=work, daemon=True).start()
            while len(coming) >= window():
                yield coming.popleft()
        while coming:
            yield coming.popleft()
    finally:
        for _, future in coming:
            future.cancel()
        for _ in range(threads):
            jobs.put(None)


def result_of(future: Future[R]) -> R:
    """Wait for a result in short spells, so that a Ctrl+C is noticed even if it reaches another thread."""
    while not future.done():
        wait([future], timeout=1)
    return future.result()
