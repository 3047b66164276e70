"""Move records between tasks. Each sender writes one file, sorted by receiver, and each receiver reads its runs.

The client sees only how many records go where. A receiver gets its records in the order of their senders.
"""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from lsml_dask.arrays import Array, Table, WritableTable, spans, spans_of, stable_order
from lsml_dask.compute.workspace import Shelf, Workspace
from lsml_dask.storage.overlap import overlapped

MAX_SENDERS = 64  # to one receiver. Past this, records are relayed, or requests would grow with the square.


class Sent(NamedTuple):
    records: Table  # as rows of bytes, which are quicker to move than fields are
    dtype: np.dtype[Any]
    first: int  # the lowest receiver
    bounds: Array  # where the records for it start, and those for each receiver after it

    def bounds_of(self, receivers: slice) -> Array:
        return self.bounds[(np.arange(receivers.start, receivers.stop + 1) - self.first).clip(0, len(self.bounds) - 1)]


@dataclass(frozen=True)
class Inbox:
    runs: list[tuple[Table, slice]]
    dtype: np.dtype[Any]

    def __len__(self) -> int:
        return sum(run.stop - run.start for _, run in self.runs)

    def rows_of_bytes(self) -> Array:
        remote = any(getattr(table, "remote", False) for table, _ in self.runs)
        pieces = overlapped(lambda own: own[0][own[1]], self.runs, remote)
        return np.concatenate([np.empty((0, self.dtype.itemsize), np.uint8), *pieces])

    def read(self) -> Array:
        """The records, with a field for each column that was sent."""
        return self.rows_of_bytes().reshape(-1).view(self.dtype)


def send(shelf: Shelf, receivers: Array, **columns: Array) -> Sent:
    """In a task: send a row of each column to each of `receivers`."""
    dtype = np.dtype([(name, column.dtype, column.shape[1:]) for name, column in columns.items()])
    records = np.empty(len(receivers), dtype)
    for name, column in columns.items():
        records[name] = column
    return _sorted(shelf, receivers, records.view(np.uint8).reshape(len(records), dtype.itemsize), dtype)


def _sorted(shelf: Shelf, receivers: Array, records: Array, dtype: np.dtype[Any]) -> Sent:
    first = int(receivers.min()) if len(receivers) else 0
    bounds = np.append(0, np.cumsum(np.bincount(receivers - first)))
    return Sent(shelf.put(records.take(stable_order(receivers), axis=0)), dtype, first, bounds)


def deliver(workspace: Workspace, shelf: Shelf, sent: list[Sent], count: int) -> list[Inbox]:
    """The inbox of each of `count` receivers. They can be read for as long as `shelf` lasts."""
    if workspace.scratch is None or min(len(sent), count) <= MAX_SENDERS:
        return _inboxes(sent, slice(0, count))
    senders, receivers = (spans(total, math.isqrt(total)) for total in (len(sent), count))
    jobs = [(sent[own], theirs) for theirs in receivers for own in senders]
    relayed = workspace.run("relay", _relay, jobs, shelf)
    batches = zip(spans(len(jobs), len(senders)), receivers, strict=True)
    return [inbox for batch, theirs in batches for inbox in _inboxes(relayed[batch], theirs)]


def _inboxes(sent: list[Sent], receivers: slice) -> list[Inbox]:
    inboxes = [Inbox([], sent[0].dtype) for _ in range(receivers.start, receivers.stop)]
    for own in sent:
        for inbox, (start, stop) in zip(inboxes, pairwise(own.bounds_of(receivers).tolist()), strict=True):
            if start < stop:
                inbox.runs.append((own.records, slice(start, stop)))
    return inboxes


def _relay(job: tuple[list[Sent], slice], shelf: Shelf) -> Sent:
    """Gather into one file what some senders have for some receivers."""
    sent, receivers = job
    bounds, dtype = [own.bounds_of(receivers) for own in sent], sent[0].dtype
    inbox = Inbox([(own.records, slice(int(at[0]), int(at[-1]))) for own, at in zip(sent, bounds, strict=True)], dtype)
    numbers = np.concatenate([np.arange(receivers.start, receivers.stop).repeat(np.diff(at)) for at in bounds])
    return _sorted(shelf, numbers, inbox.rows_of_bytes(), dtype)


def with_parts(inboxes: list[Inbox]) -> list[tuple[Inbox, slice]]:
    """Each inbox with its own rows in a table that has a row for each record."""
    return list(zip(inboxes, spans_of(map(len, inboxes)), strict=True))


def scatter(workspace: Workspace, table: Table, rows: Table) -> Table:
    """A table with `out[rows] = table`, for a permutation. Every byte is read twice, whatever the order."""
    parts = workspace.light_parts(table)
    out = workspace.table(table.shape, table.dtype, parts)
    if workspace.scratch is None:
        _place(slice(0, table.shape[0]), rows[:], table[:], out)
    elif parts:
        shelf = workspace.shelf()
        sent = workspace.run("shuffle", _send_rows, parts, table, rows, parts[0].stop, shelf)
        workspace.run("shuffle", _receive_rows, with_parts(deliver(workspace, shelf, sent, len(parts))), out)
    return out


def _send_rows(part: slice, table: Table, rows: Table, part_rows: int, shelf: Shelf) -> Sent:
    own = rows[part].astype(np.int32)
    return send(shelf, own // part_rows, row=own, value=table[part])


def _receive_rows(job: tuple[Inbox, slice], out: WritableTable) -> None:
    records = job[0].read()
    _place(job[1], records["row"], records["value"], out)


def _place(part: slice, rows: Array, values: Array, out: WritableTable) -> None:
    block = np.empty(values.shape, values.dtype)
    block[rows - part.start] = values
    out[part] = block
