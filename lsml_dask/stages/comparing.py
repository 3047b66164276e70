"""Compare a listing with the previous generation. Items that are known not to have changed are not looked up."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from lsml_dask.arrays import Array
from lsml_dask.errors import DamagedStore, InputError
from lsml_dask.feedback.feedback import NO_ROWS
from lsml_dask.ids import Lookup
from lsml_dask.sources.find import is_excluded
from lsml_dask.sources.listing import Listing
from lsml_dask.stages.run import Run
from lsml_dask.storage import schema


@dataclass(frozen=True)
class Comparison:
    """By the listing's rows."""

    old_rows: Array  # -1 for an item that is new or has changed
    known: Array  # whether its id was indexed
    wanted: Array  # false for an item that cannot be read, or was forgotten
    redecoded: Array  # the rows that no present segment may serve


def compare(run: Run, listing: Listing) -> Comparison:
    """Also refuses a repeated id."""
    old_rows = np.full(len(listing.keys), -1, np.int32) if listing.old_rows is None else listing.old_rows.copy()
    known, wanted, open_rows = old_rows >= 0, listing.stamps != 0, np.flatnonzero(old_rows < 0)
    keys, found, same = listing.keys[open_rows], np.full(len(open_rows), -1), np.zeros(len(open_rows), bool)
    wanted[open_rows] &= ~np.isin(keys, run.head.forgotten_keys)
    if run.previous:
        with suppress(*[DamagedStore] * bool(run.request.repair)):  # a repair needs these only for its counts
            rows = run.previous.rows_of(keys)
            same, found = (rows >= 0) & (run.previous[schema.STAMPS][rows.clip(0)] == listing.stamps[open_rows]), rows
    if Lookup.of(keys).first_repeat() or np.isin(old_rows, found[found >= 0]).any():
        listing.lookup()
    old_rows[open_rows[same]], known[open_rows] = found[same], found >= 0
    redecoded = _to_redecode(run, listing)
    old_rows[redecoded] = -1
    return Comparison(old_rows, known, wanted, redecoded)


def _to_redecode(run: Run, listing: Listing) -> Array:
    if not (globs := run.request.redecode):
        return NO_ROWS
    rows = np.flatnonzero([is_excluded(name, globs) for name in listing.ids(np.arange(len(listing.keys)))])
    if not len(rows):
        raise InputError(f"--redecode {globs[0]} matches no item. Ids here look like {listing.ids(np.arange(1))[0]!r}.")
    return rows
