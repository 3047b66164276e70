"""The GPUs of a dask cluster: which worker holds each, and how the other workers' tasks call it.

They call through a dask actor. Their bytes then go straight to that worker and not through the scheduler. And an actor
answers on a thread of its own, so the tasks that wait for it can never take the thread that it needs.
"""

import asyncio
import logging
import os
import socket
import uuid
import weakref
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple, TypeVar

import cloudpickle

from lsml_dask.compute.cards import Card, CardLost, card_names
from lsml_dask.compute.dispatch import ANSWER_SECONDS, Cluster

log = logging.getLogger(__name__)

T = TypeVar("T")

RESOURCE = "GPU"  # as in `dask worker --resources GPU=1`

_LOOK_SECONDS = 2

_lost: set[str] = set()  # the actors that this process has given up on


class Sight(NamedTuple):
    """Which cards a worker sees. Workers with equal sights see the same ones."""

    host: str
    visible: str | None  # CUDA_VISIBLE_DEVICES, which renumbers them
    devices: tuple[str, ...]


class _Holder:
    """The actor. Calls and results travel as bytes, which dask would otherwise search for its own objects."""

    def call(self, pickled: bytes) -> bytes:
        return cloudpickle.dumps(cloudpickle.loads(pickled)())


@dataclass(frozen=True)
class WorkerCard(Card):
    worker: str
    holder: Any  # the actor's handle
    cluster: Cluster | None = field(default=None, compare=False)  # only in the client

    def __str__(self) -> str:
        return f"{self.device} of the worker {self.worker}"

    def __reduce__(self) -> tuple[Any, ...]:
        return WorkerCard, (self.device, self.worker, self.holder)

    def call(self, function: Callable[..., T], *arguments: Any) -> T:
        if self.holder.key in _lost:
            raise CardLost
        try:
            answer = self.holder.call(cloudpickle.dumps(partial(function, self.device, *arguments)))
            while not answer.done():  # A lost actor may never answer. Only the scheduler can tell it from a busy one.
                with suppress(TimeoutError):
                    answer.result(_LOOK_SECONDS)
                if not answer.done():
                    self._check_alive()
            return cloudpickle.loads(answer.result())
        except (OSError, RuntimeError):  # as dask reports a lost actor, when it does
            self._check_alive()
            raise

    def _check_alive(self) -> None:
        if self.worker not in self.holder.client.nthreads():
            _lost.add(self.holder.key)
            raise CardLost

    def set_up(self, function: Callable[..., T], *arguments: Any) -> T:
        assert self.cluster is not None
        return _run_on(self.cluster, [self.worker], partial(function, self.device, *arguments))[self.worker]


def cluster_cards(cluster: Cluster) -> list[Card]:
    """Give each card one worker to hold it. If any workers have the resource GPU, only those are asked."""

    def claims(dask_scheduler: Any) -> dict[str, float]:
        return {worker.address: worker.resources.get(RESOURCE, 0) for worker in dask_scheduler.running}

    with cluster.reaching():
        claimed = cluster.client.run_on_scheduler(claims, callback_timeout=ANSWER_SECONDS)
    declared = {worker: amount for worker, amount in claimed.items() if amount}
    sights = _run_on(cluster, sorted(declared or claimed), _sight)
    holdings = dealt(sights)
    for worker in declared:
        if not sights[worker].devices:
            log.warning("The worker %s has the resource %s, and sees no NVIDIA card.", worker, RESOURCE)
            holdings.append((worker, "auto"))
    return [_card(cluster, worker, device, declared.get(worker)) for worker, device in holdings]


def dealt(sights: Mapping[str, Sight]) -> list[tuple[str, str]]:
    """Deal the cards out among the workers that see them, and return each card's worker and device."""
    workers_by_sight = defaultdict(list)
    for worker, sight in sights.items():
        workers_by_sight[sight].append(worker)
    return [
        (workers[number % len(workers)], device)
        for sight, workers in workers_by_sight.items()
        for number, device in enumerate(sight.devices)
    ]


def _sight() -> Sight:
    return Sight(socket.gethostname(), os.environ.get("CUDA_VISIBLE_DEVICES"), tuple(card_names()))


def _card(cluster: Cluster, worker: str, device: str, claimed: float | None) -> WorkerCard:
    resources = {RESOURCE: min(claimed, 1)} if claimed else None
    with cluster.reaching():
        future = cluster.client.submit(
            _Holder, actor=True, workers=[worker], resources=resources, key=f"card-{uuid.uuid4().hex}"
        )
        card = WorkerCard(device, worker, future.result(ANSWER_SECONDS), cluster)
    weakref.finalize(card, future.release)  # The actor lives for as long as its future is held.
    return card


def _run_on(cluster: Cluster, workers: list[str], function: Callable[[], T]) -> dict[str, T]:
    """Call a function on each of these workers, beside their tasks, and return its results by worker."""

    async def off_the_event_loop(pickled: bytes) -> bytes:
        return await asyncio.to_thread(_Holder().call, pickled)

    with cluster.reaching():
        results = cluster.client.run(off_the_event_loop, cloudpickle.dumps(function), workers=workers)
    return {worker: cloudpickle.loads(results[worker]) for worker in workers}
