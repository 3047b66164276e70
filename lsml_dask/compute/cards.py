"""GPUs, as tasks see them: something to call a function on, in the one process that holds the card."""

import ctypes
import itertools
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar, runtime_checkable

from lsml_dask.errors import LsmlError

T = TypeVar("T")

_turns = itertools.count(os.getpid())  # so that a machine's workers start at different cards


class CardLost(LsmlError):
    """The worker that held a card has gone."""


@dataclass(frozen=True)
class Card:
    """A device of this process. `WorkerCard` is one of a dask worker."""

    device: str  # "cuda:N", or "auto" on a worker that claims a GPU which NVIDIA's driver does not show

    def __str__(self) -> str:
        return self.device

    def call(self, function: Callable[..., T], *arguments: Any) -> T:
        """From a task, return `function(device, *arguments)` as run by the process that holds the card."""
        return function(self.device, *arguments)

    def set_up(self, function: Callable[..., T], *arguments: Any) -> T:
        """Do as `call` does, but from the process that found the card."""
        return function(self.device, *arguments)


@runtime_checkable
class CardFinder(Protocol):
    """An executor whose tasks may run in other processes."""

    def cards(self, tasks: int, is_required: bool) -> list[Card]:
        """Return the cards that so many tasks can reach. If one `is_required`, it may wait for a worker with one."""


def find_cards(executor: object, tasks: int, *, is_required: bool) -> list[Card]:
    """Return each card that the tasks of an executor can reach. If one `is_required`, only NVIDIA's count."""
    if not isinstance(executor, CardFinder):
        return list(map(Card, card_names()))
    return [card for card in executor.cards(tasks, is_required) if card.device.startswith("cuda") or not is_required]


def call_each(cards: Sequence[Card], function: Callable[..., T], *arguments: Any) -> list[T]:
    """Set all cards up at once, and return each one's result."""
    with ThreadPoolExecutor(len(cards) or 1) as pool:
        return list(pool.map(lambda card: card.set_up(function, *arguments), cards))


def call_any(cards: Sequence[Card], function: Callable[..., T], *arguments: Any) -> T:
    """Call a function on the card whose turn it is, or on the next if that one is lost."""
    first = next(_turns) % len(cards)
    for card in (*cards[first:], *cards[:first]):
        with suppress(CardLost):
            return card.call(function, *arguments)
    raise LsmlError("Every worker that ran the model on a GPU is lost. Run again: nothing is decoded twice.")


def nvidia_driver() -> ctypes.CDLL | None:
    """Return NVIDIA's driver if it is installed. Asking it costs far less than importing torch."""
    try:
        return ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None


def card_names() -> list[str]:
    """Return the NVIDIA cards that this process may use, as torch and onnxruntime number them."""
    count = ctypes.c_int(0)
    if (driver := nvidia_driver()) and driver.cuInit(0) == 0:
        driver.cuDeviceGetCount(ctypes.byref(count))
    return [f"cuda:{number}" for number in range(count.value)]
