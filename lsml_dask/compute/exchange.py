"""Move records between tasks. Each sender writes one file, sorted by receiver, and each receiver reads its runs.

The client sees only how many records go where. A receiver gets its records in the order of their senders.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from lsml_dask.arrays import Array, Table, WritableTable, spans, spans_of, stable_order
from lsml_dask.compute.workspace import Shelf, Workspace
from lsml_dask.storage.overlap import overlapped

MAX_SENDERS = 64  # With more, records are shuffled in two rounds, or requests would grow with the square of the parts.


class Sent(NamedTuple):
    """The records of one sender."""

    records: Table  # as rows of bytes, which are quicker to move than fields are
    dtype: np.dtype[Any]
    first: int  # the lowest receiver
    bounds: Array  # where the records for it start, and those for each receiver after it


@dataclass(frozen=True)
class Inbox:
    """Where the records for one receiver lie, or those for several consecutive ones."""

    tables: list[Table]  # of the senders. Inboxes share this list, so a task with many of them is sent it once.
    bounds: Array  # (senders, receivers + 1): where each receiver's run starts in each table
    dtype: np.dtype[Any]

    def __len__(self) -> int:
        return int((self.bounds[:, -1] - self.bounds[:, 0]).sum())

    def rows_of_bytes(self) -> Array:
        ends = self.bounds[:, [0, -1]].tolist()
        runs = [(table, start, stop) for table, (start, stop) in zip(self.tables, ends, strict=True) if start < stop]
        pieces = overlapped(lambda run: run[0][run[1] : run[2]], runs, getattr(self.tables[0], "remote", False))
        return np.concatenate([np.empty((0, self.dtype.itemsize), np.uint8), *pieces])

    def read(self) -> Array:
        """Return the records, with a field for each column that was sent."""
        return self.rows_of_bytes().reshape(-1).view(self.dtype)

    def split(self, receivers: list[slice]) -> list["Inbox"]:
        """Return an inbox for each of these runs of its receivers, which are numbered from 0."""
        return [Inbox(self.tables, self.bounds[:, run.start : run.stop + 1], self.dtype) for run in receivers]


def send(shelf: Shelf, receivers: Array, **columns: Array) -> Sent:
    """In a task, send a row of each column to each of `receivers`."""
    dtype = np.dtype([(name, column.dtype, column.shape[1:]) for name, column in columns.items()])
    records = np.empty(len(receivers), dtype)
    for name, column in columns.items():
        records[name] = column
    return _sorted(shelf, receivers, records.view(np.uint8).reshape(len(records), dtype.itemsize), dtype)


def _sorted(shelf: Shelf, receivers: Array, records: Array, dtype: np.dtype[Any]) -> Sent:
    first = int(receivers.min()) if len(receivers) else 0
    bounds = np.append(0, np.cumsum(np.bincount(receivers - first))).astype(np.int32)
    return Sent(shelf.put(records.take(stable_order(receivers), axis=0)), dtype, first, bounds)


def deliver(workspace: Workspace, shelf: Shelf, sent: list[Sent], count: int) -> list[Inbox]:
    """Return the inbox of each of `count` receivers. They can be read for as long as `shelf` lasts."""
    if not sent:
        return []
    if workspace.scratch is None or min(len(sent), count) <= MAX_SENDERS:
        return _joint_inbox(sent, count).split(spans(count, 1))
    sender_groups = spans(len(sent), math.isqrt(len(sent)))
    receiver_groups = spans(count, math.isqrt(count))
    jobs = [inbox for senders in sender_groups for inbox in _joint_inbox(sent[senders], count).split(receiver_groups)]
    relayed = workspace.run("relay", _relay, jobs, shelf)
    inboxes = []
    for number, receivers in enumerate(receiver_groups):
        size = receivers.stop - receivers.start
        inboxes += _joint_inbox(relayed[number :: len(receiver_groups)], size).split(spans(size, 1))
    return inboxes


def _joint_inbox(sent: list[Sent], count: int) -> Inbox:
    """Return one inbox of all that these senders have for `count` receivers."""
    bounds = np.array([sender.bounds.take(np.arange(count + 1) - sender.first, mode="clip") for sender in sent])
    return Inbox([sender.records for sender in sent], bounds, sent[0].dtype)


def _relay(inbox: Inbox, shelf: Shelf) -> Sent:
    """Gather into one file what some senders have for some receivers."""
    counts = np.diff(inbox.bounds)
    receivers = np.tile(np.arange(counts.shape[1]), len(counts)).repeat(counts.ravel())
    return _sorted(shelf, receivers, inbox.rows_of_bytes(), inbox.dtype)


def with_parts(inboxes: list[Inbox]) -> list[tuple[Inbox, slice]]:
    """Pair each inbox with its rows in a table that has a row for each record."""
    return list(zip(inboxes, spans_of(map(len, inboxes)), strict=True))


def scatter(workspace: Workspace, table: Table, rows: Table) -> Table:
    """Return a table with `out[rows] = table`, for a permutation. Every byte is read twice, whatever the order."""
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
    destinations = rows[part].astype(np.int32)
    return send(shelf, destinations // part_rows, row=destinations, value=table[part])


def _receive_rows(job: tuple[Inbox, slice], out: WritableTable) -> None:
    inbox, part = job
    records = inbox.read()
    _place(part, records["row"], records["value"], out)


def _place(part: slice, rows: Array, values: Array, out: WritableTable) -> None:
    block = np.empty(values.shape, values.dtype)
    block[rows - part.start] = values
    out[part] = block
