"""Sort and match hashes in tasks. They are spread evenly, so each task takes an even share of their range."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from lsml_dask.arrays import Array, Table, WritableTable
from lsml_dask.compute.exchange import Inbox, Sent, deliver, scatter, send, with_parts
from lsml_dask.compute.tables import Derived
from lsml_dask.compute.workspace import Shelf, Workspace
from lsml_dask.ids import Lookup


class SortedKeys(NamedTuple):
    lookup: Lookup
    first_repeat: tuple[int, int] | None


def sort_keys(workspace: Workspace, keys: Table) -> SortedKeys:
    parts = workspace.light_parts(keys)
    shelf = workspace.shelf()
    sent = workspace.run("keys", _send_keys, parts, keys, len(parts), shelf)
    jobs = with_parts(deliver(workspace, shelf, sent, len(parts)))
    tables = [workspace.table(keys.shape, dtype, [part for _, part in jobs]) for dtype in (np.uint64, np.int32)]
    repeats = filter(None, workspace.run("keys", _sort_keys, jobs, *tables))
    return SortedKeys(Lookup(*tables), min(repeats, key=lambda rows: rows[1], default=None))


def _send_keys(part: slice, keys: Table, receivers: int, shelf: Shelf) -> Sent:
    block = keys[part]
    rows = np.arange(part.start, part.stop, dtype=np.int32)
    return send(shelf, (block >> 32).astype(np.int64) * receivers >> 32, key=block, row=rows)


def _sort_keys(job: tuple[Inbox, slice], keys: WritableTable, rows: WritableTable) -> tuple[int, int] | None:
    inbox, part = job
    records = inbox.read()
    order = np.argsort(records["key"], kind="stable")
    keys[part], rows[part] = found = records["key"][order], records["row"][order]
    return Lookup(*found).first_repeat()


def matched(workspace: Workspace, lookup: Lookup, find: Callable[[Array], Array]) -> Table:
    """Return `find(key)` for each of the lookup's rows. A task asks for a narrow range of keys, and so reads little."""
    return scatter(workspace, Derived(find, lookup.keys), lookup.rows)
