"""Compare a listing with the previous generation by ids and stamps. What is known to be unchanged is passed over."""

from dataclasses import dataclass

import numpy as np

from lsml_dask.arrays import Array, Table
from lsml_dask.compute.keys import matched
from lsml_dask.compute.workspace import Workspace
from lsml_dask.errors import InputError
from lsml_dask.ids import Lookup
from lsml_dask.index.gathered import stored_members
from lsml_dask.numbering import Numbering
from lsml_dask.sources.exclusions import Exclusions
from lsml_dask.sources.listing import Batch, Listing
from lsml_dask.storage import schema
from lsml_dask.storage.earlier import may_decode_differently
from lsml_dask.storage.generations import Generation, Skip
from lsml_dask.storage.overlap import overlapped
from lsml_dask.storage.segments import Segment

_IDS_A_TASK = 16384


@dataclass(frozen=True)
class Comparison:
    """Each numbering is by the listing's rows."""

    same_id: Numbering  # the row of the previous generation that has the item's id
    unchanged: Numbering  # the same, but none for an item whose stamp differs, or that is to be decoded anew
    wanted: Numbering  # each row itself; none for an item that cannot be read, or whose id was forgotten
    redecoded: Numbering  # the rows that no present segment may serve
    skipped: dict[int, Skip]  # what the previous generation left out


def compare(
    listing: Listing,
    previous: Generation | None,
    skips: list[Skip],
    forgotten: Array,
    redecode: list[str],
    decoder: int,
) -> Comparison:
    """Find which listed items the previous generation has, or skipped. A repeated id is refused."""
    same_id = unchanged = listing.old_rows
    lookup = listing.fresh_lookup
    if previous and len(listing.fresh_rows):
        by_id, by_stamp = rows_in(listing.workspace, previous, lookup, listing.fresh)
        same_id = same_id.put(listing.fresh_rows, by_id)
        unchanged = unchanged.put(listing.fresh_rows, by_stamp)
    if same_id.repeats():
        listing.lookup()  # which names the id

    def listed_rows(keys: Array) -> Array:
        rows = lookup.exact(keys).astype(np.int64)
        rows[rows >= 0] = listing.fresh_rows[rows[rows >= 0]]
        return rows

    forgotten_rows = Numbering.of(np.unique(listed_rows(forgotten))).numbers()
    wanted = Numbering.counting(len(listing)).without(listing.unread).without(forgotten_rows)
    skipped_rows = listed_rows(np.array([skip.key for skip in skips], np.uint64)).tolist()
    skipped = {row: skip for row, skip in sorted(zip(skipped_rows, skips, strict=True)) if row >= 0}

    unchanged = unchanged.without(redecoded := _matching_rows(listing, redecode))
    if previous and listing.item_shape is None and previous.manifest.recipe.decoder < decoder:
        unchanged = _decoded_as_now(previous, decoder).take(unchanged)
    return Comparison(same_id, unchanged, wanted, redecoded, skipped)


def rows_in(workspace: Workspace, generation: Generation, lookup: Lookup, hashes: Table) -> tuple[Numbering, Numbering]:
    """Return the generation's row for each item's id, and the same without those whose stamps differ."""
    found = matched(workspace, lookup, generation.rows_of)
    parts = workspace.run("compare", _compare, workspace.light_parts(hashes), found, hashes, generation)
    return Numbering.joined(part[0] for part in parts), Numbering.joined(part[1] for part in parts)


def _compare(part: slice, found: Table, hashes: Table, generation: Generation) -> tuple[Numbering, Numbering]:
    rows = found[part]
    is_same = rows >= 0
    is_same[is_same] = generation[schema.STAMPS][rows[is_same]] == hashes[part]["stamp"][is_same]
    return Numbering.of(rows), Numbering.of(np.where(is_same, rows, -1))


def _decoded_as_now(generation: Generation, decoder: int) -> Numbering:
    """Return each row itself, or none if an earlier decoder may have given its file other pixels."""

    def stale_members(number: int) -> Array:
        segment = Segment(generation.files, generation.manifest.segments[number].path)
        locations = segment[schema.LOCATIONS][:].tolist() if segment.manifest.recipe.decoder < decoder else []
        return (number << 32) + np.flatnonzero(list(map(may_decode_differently, locations)))

    stale = np.concatenate(overlapped(stale_members, range(len(generation.manifest.segments))))
    rows = Numbering.counting(generation.manifest.items)
    return (
        rows.without(Numbering.of(np.flatnonzero(np.isin(stored_members(generation)[:], stale))))
        if len(stale)
        else rows
    )


def _matching_rows(listing: Listing, globs: list[str]) -> Numbering:
    if not globs:
        return Numbering.none(0)
    batches = listing.batches(Numbering.counting(len(listing)), _IDS_A_TASK)
    rows = Numbering.joined(listing.workspace.map("match", _matching, batches, Exclusions(globs, listing.root)))
    if not len(rows):
        raise InputError(f"--redecode {globs[0]} matches no item. Ids here look like {listing.id_of(0)!r}.")
    return rows


def _matching(job: tuple[Numbering, Batch], globs: Exclusions) -> Numbering:
    rows, batch = job
    return Numbering.of(rows[np.flatnonzero([globs.covers(name) for name in batch.ids()])])
