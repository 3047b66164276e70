"""Give items embeddings with a chain that is already fitted, moving no other item."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from lsml_dask.arrays import Array
from lsml_dask.build.copies import write_placed_copies
from lsml_dask.build.rebase import is_too_much, needs_rebase, rebase
from lsml_dask.compute.workspace import Workspace
from lsml_dask.errors import InputError
from lsml_dask.index import deltas
from lsml_dask.index.chain import StoredChain
from lsml_dask.index.deltas import Placed, write_changes
from lsml_dask.index.editions import Edition, Inventory, Lineage, rows_in_order
from lsml_dask.index.gathered import Segments
from lsml_dask.index.publishing import Publication
from lsml_dask.neighbors.nearest import as_points
from lsml_dask.numbering import Numbering
from lsml_dask.storage import schema
from lsml_dask.storage.aliases import Aliases
from lsml_dask.storage.generations import Generation
from lsml_dask.storage.manifests import Account, Learning

_TASK_ROWS = 8192


class _Job(NamedTuple):
    members: Numbering
    recognised: Numbering


def place(
    workspace: Workspace, publication: Publication, onto: Generation, edition: Edition, lineage: Lineage, **facts: Any
) -> Generation:
    """Write a generation of the edition's items with the fit of `onto`, as a new base if that is due.

    `facts` set fields of its manifest.
    """
    is_large = is_too_much(len(lineage.unchanged.missing()), onto)  # the new base will then find all copies itself
    generation = _as_deltas(workspace, publication, onto, edition, lineage, facts, with_copies=not is_large)
    return rebase(workspace, publication, generation) if is_large or needs_rebase(generation) else generation


def _as_deltas(
    workspace: Workspace,
    publication: Publication,
    onto: Generation,
    edition: Edition,
    lineage: Lineage,
    facts: dict[str, Any],
    *,
    with_copies: bool = True,
) -> Generation:
    """Write the edition as changes to `onto`. The items that it knows keep their embeddings.

    The others are placed a batch at a time, so that memory stays bounded. Each batch is written as a generation on top
    of the last one, and only the final generation is meant to be committed.
    """
    rows = lineage.unchanged  # of each item in the last generation written; none while it waits for its batch
    arriving = rows.missing()
    chain = StoredChain(onto)  # it holds the cells that it has read, which the search for copies reads again
    last = onto
    for batch in arriving.batches(deltas.MAX_DELTA_ROWS) or [arriving]:
        placed = _placed(workspace, edition.inventory, batch, lineage, onto, chain)
        included = rows.put(batch, batch).present()
        so_far = edition.only(included)
        draft = publication.draft_generation(edition.inputs.view, facts.get("generation"))
        old_rows = rows.take(included)
        changed = write_changes(publication, draft, last, old_rows, so_far.inventory.members, placed)
        if with_copies:
            has_pixels = len(placed.ids) and last.manifest.recipe.has_pictures
            pixels = so_far.inventory.column(schema.PIXELS, old_rows.missing()) if has_pixels else None
            write_placed_copies(workspace, draft, last, placed.features, pixels, changed.placed_slots)
        last = publication.finish(draft, so_far, changed.rows, onto.manifest.part(Learning), changed.layout, **facts)
        rows = rows.put(included, changed.rows)
    return last


def _placed(
    workspace: Workspace, inventory: Inventory, items: Numbering, lineage: Lineage, onto: Generation, chain: StoredChain
) -> Placed:
    jobs = [_Job(inventory.members.take(part), lineage.recognised.take(part)) for part in items.batches(_TASK_ROWS)]
    segments = Segments.of(inventory.files, inventory.segments)
    parts = [Placed.nothing(onto), *workspace.map("place", _place_part, jobs, segments, onto, chain)]
    return Placed(*map(np.concatenate, zip(*parts, strict=True)))


def _place_part(job: _Job, segments: Segments, onto: Generation, chain: StoredChain) -> Placed:
    """Place some items. One that was renamed or touched, or is back after an absence, goes where it was."""
    specs = schema.IDS, schema.KEYS, schema.STAMPS, schema.DESCRIPTORS
    ids, keys, stamps, descriptors = (segments.gathered(job.members, spec)[:] for spec in specs)
    features = as_points(chain.reduction.apply(descriptors))
    embeddings = np.empty((len(ids), onto[schema.EMBEDDINGS].shape[1]), np.float32)
    is_new = np.ones(len(ids), bool)
    for generation, rows in ((onto.fitted, rows_in_fit(onto, keys, stamps)), (onto, job.recognised[:])):
        embeddings[rows >= 0] = generation[schema.EMBEDDINGS][rows[rows >= 0]]
        is_new &= rows < 0
    if is_new.any():
        embeddings[is_new] = chain.embed(features[is_new])
    return Placed(ids, keys, stamps, features, embeddings)


def rows_in_fit(generation: Generation, keys: Array, stamps: Array) -> Array:
    """Return the row of each item in the generation that was fitted, if it was there as it is now; or else -1."""
    fitted = generation.fitted
    rows = fitted.rows_of(keys)
    known = np.flatnonzero(rows >= 0)
    rows[known[fitted[schema.STAMPS][rows[known]] != stamps[known]]] = -1
    return rows


def without_items(
    workspace: Workspace,
    publication: Publication,
    generation: Generation,
    items: Numbering,
    /,
    aliases: Aliases | None = None,
    **facts: Any,
) -> Generation:
    """Write a generation again without some of its items, and with these aliases if any are given.

    `facts` set fields of its manifest, such as its number.
    """
    manifest = generation.manifest
    staying = Numbering.counting(manifest.items).without(items).numbers()
    if not len(staying):
        raise InputError(
            f"That would leave the view {manifest.view!r} with no item. Drop the view, or delete the store."
        )
    counts: dict[str, Any] = {
        "items": len(staying),
        "added": 0,
        "changed": 0,
        "removed": len(items),
        "decoded": 0,
        "skipped": 0,
    }
    account = Account(**counts, drift=manifest.drift + len(items), notes=manifest.notes)
    edition = replace(Edition.of(generation).only(staying), account=account)
    if aliases is not None:
        edition = replace(edition, aliases=aliases)
    rows = rows_in_order(generation).take(staying)
    return _as_deltas(workspace, publication, generation, edition, Lineage(rows, rows), facts)
