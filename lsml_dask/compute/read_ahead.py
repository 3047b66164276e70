"""Runs of rows from an object store, fetched many at a time, since each request waits for the server."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from lsml_dask.arrays import Array, block_rows
from lsml_dask.compute.tables import Table


@dataclass(frozen=True)
class _Run:
    """Stands for a table, of which it holds the rows from `first` on."""

    rows: Array
    first: int

    def __getitem__(self, span: slice) -> Array:
        return self.rows[span.start - self.first : span.stop - self.first]


def read_ahead(table: Table, parts: Sequence[slice]) -> Iterator[Any]:
    """For each part, in order, something to slice its rows from as from `table`."""
    if not getattr(table, "remote", False):
        yield from (table for _ in parts)
        return
    ends, done = np.cumsum([0, *(part.stop - part.start for part in parts)]), 0
    while done < len(parts):
        stop = int(np.searchsorted(ends, ends[done] + block_rows(table.shape[1]), "right")) - 1
        if stop <= done + 1:  # it may be too large to hold
            yield table
            done += 1
            continue
        block = table[np.concatenate([np.arange(part.start, part.stop) for part in parts[done:stop]])]
        yield from (_Run(block[ends[n] - ends[done] :], parts[n].start) for n in range(done, stop))
        done = stop
