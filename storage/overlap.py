"""Independent requests, made at once where each has to wait for a server or a flush."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

REQUESTS = 16


def overlapped(function: Callable[[T], R], items: Iterable[T], at_once: bool = True) -> list[R]:
    """The result for each item, in order. To read from a disk, threads mostly cost more than they save."""
    items = list(items)
    if not at_once or len(items) < 2:
        return [function(item) for item in items]
    with ThreadPoolExecutor(REQUESTS) as pool:
        return list(pool.map(function, items))
