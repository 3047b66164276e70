"""Compare a listing with the previous generation. Items that are known not to have changed are not looked up."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from lsml_dask.arrays import Array, Table
from lsml_dask.compute.keys import matched
from lsml_dask.errors import DamagedStore, InputError
from lsml_dask.ids import keys_of
from lsml_dask.numbering import Numbering
from lsml_dask.run.context import Run
from lsml_dask.sources.exclusions import Exclusions
from lsml_dask.sources.listing import Batch, Listing
from lsml_dask.storage import schema
from lsml_dask.storage.generations import Generation, Skip

_IDS_A_TASK = 16384


@dataclass(frozen=True)
class Comparison:
    """By the listing's rows."""

    old_rows: Numbering  # none for an item that is new or has changed
    known: Numbering  # the same, but for any item whose id was indexed
    wanted: Numbering  # each row itself; none for an item that cannot be read, or was forgotten
    redecoded: Numbering  # the rows that no present segment may serve
    skipped: dict[int, Skip]  # last time


def compare(run: Run, listing: Listing) -> Comparison:
    """Also refuses a repeated id."""
    workspace, lookup, fresh_rows = run.workspace, listing.fresh_lookup, listing.fresh_rows
    old_rows = known = listing.old_rows
    if run.previous and len(fresh_rows):
        with suppress(*[DamagedStore] * bool(run.request.repair)):  # a repair needs these only for its counts
            shared = matched(workspace, lookup, run.previous.rows_of), listing.fresh, run.previous
            compared = workspace.run("compare", _compare, workspace.light_parts(fresh_rows), *shared)
            known, old_rows = (known.put(fresh_rows, Numbering.joined(own)) for own in zip(*compared, strict=True))
    if known.repeats():
        listing.lookup()

    def rows_of(keys: Array) -> Array:
        rows = lookup.exact(keys).astype(np.int64)
        rows[rows >= 0] = fresh_rows[rows[rows >= 0]]
        return rows

    forgotten, skips = np.sort(rows_of(run.head.forgotten_keys)), run.trusted.skips() if run.trusted else []
    wanted = Numbering.counting(len(listing)).without(listing.unread).without(Numbering.of(forgotten).numbers())
    rows, redecoded = rows_of(keys_of(skip.id for skip in skips)).tolist(), _to_redecode(run, listing)
    skipped = {row: skip for row, skip in sorted(zip(rows, skips, strict=True)) if row >= 0}
    return Comparison(old_rows.without(redecoded), known, wanted, redecoded, skipped)


def _compare(part: slice, found: Table, hashes: Table, previous: Generation) -> tuple[Numbering, Numbering]:
    """The old row of each item, and the same without those that have changed."""
    rows = found[part]
    is_same = rows >= 0
    is_same[is_same] = previous[schema.STAMPS][rows[is_same]] == hashes[part]["stamp"][is_same]
    return Numbering.of(rows), Numbering.of(np.where(is_same, rows, -1))


def _to_redecode(run: Run, listing: Listing) -> Numbering:
    if not (globs := run.request.redecode):
        return Numbering.none(0)
    batches = listing.batches(Numbering.counting(len(listing)), _IDS_A_TASK)
    if not len(
        rows := Numbering.joined(run.workspace.map("match", _matching, batches, Exclusions(globs, listing.root)))
    ):
        raise InputError(f"--redecode {globs[0]} matches no item. Ids here look like {listing.id_of(0)!r}.")
    return rows


def _matching(job: tuple[Numbering, Batch], globs: Exclusions) -> Numbering:
    return Numbering.of(job[0][np.flatnonzero([globs.covers(name) for name in job[1].ids()])])
