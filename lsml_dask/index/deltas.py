"""Write a generation as an earlier one plus what changed. Its arrays share every chunk that did not."""

from typing import NamedTuple

import numpy as np

from lsml_dask.arrays import Array, Table, spans, stable_order
from lsml_dask.feedback.feedback import NO_ROWS
from lsml_dask.index.gathered import as_stored, stored_members
from lsml_dask.index.publishing import Publication
from lsml_dask.index.stored import stored_centroids
from lsml_dask.numbering import Numbering
from lsml_dask.storage import schema
from lsml_dask.storage.commits import DELTAS
from lsml_dask.storage.drafts import Draft
from lsml_dask.storage.folders import Folder
from lsml_dask.storage.generations import Delta, Generation
from lsml_dask.storage.manifests import DeltaEntry, DeltaManifest, Layout

MAX_DELTA_ROWS = 1 << 18  # a delta is built in memory
_FOLD_RATIO = 8  # each delta is at least this many times the next, so there are few, and a row is seldom written again


class Placed(NamedTuple):
    """Items that the earlier generation does not have as they are now, in the source's order."""

    ids: Array
    keys: Array
    stamps: Array
    features: Array
    embeddings: Array

    @classmethod
    def nothing(cls, generation: Generation) -> "Placed":
        """Return no items, in arrays as wide as the generation's."""
        ids, keys, stamps = (generation[spec][:0] for spec in (schema.IDS, schema.KEYS, schema.STAMPS))
        return cls(ids, keys, stamps, generation.base[schema.vectors_of(0)][:0], generation[schema.EMBEDDINGS][:0])


class Changed(NamedTuple):
    rows: Numbering  # of each item, in the source's order
    placed_slots: Array
    layout: Layout


def write_changes(
    publication: Publication,
    draft: Draft,
    earlier: Generation,
    old_rows: Numbering,
    members: Numbering,
    placed: Placed,
) -> Changed:
    """Write the rows and the search index of a generation that keeps some of `earlier`'s items, and adds `placed`.

    `old_rows` and `members` are in the source's order. An item with no old row is the next of `placed`.
    A gap is filled by a new item or from the end, which changes two chunks where closing it would change all.
    """
    count = len(old_rows)
    old_count = earlier.manifest.items
    item_of_old_row = old_rows.inverse(max(old_count, count))
    moved = np.sort(item_of_old_row.cut(slice(count, None)).numbers()[:])
    free = item_of_old_row.cut(slice(count)).missing()[:]
    rows = old_rows.put(Numbering.of(np.concatenate([moved, old_rows.missing()[:]])), Numbering.of(free))
    for spec, values in {
        schema.IDS: placed.ids,
        schema.KEYS: placed.keys,
        schema.STAMPS: placed.stamps,
        schema.EMBEDDINGS: placed.embeddings,
    }.items():
        draft.patch(earlier, spec, free, np.concatenate([earlier[spec][old_rows[moved]], values]), count)
    _patch_members(draft, earlier, rows, members)

    gone = item_of_old_row.cut(slice(old_count)).missing()[:]
    first_free_slot = max(earlier.base.manifest.items, int(earlier.slots.slots.max(initial=0)) + 1)
    placed_slots = first_free_slot + np.arange(len(placed.ids))
    touched = np.concatenate([earlier.slots.slots_of(np.concatenate([gone, old_rows[moved]])), placed_slots])
    their_rows = np.concatenate([np.full(len(gone), -1), free])
    slots = earlier.slots.updated(touched.astype(np.int32), their_rows.astype(np.int32))
    draft.write(schema.SLOTS, np.column_stack([slots.slots, slots.rows]))

    dead = slots.slots[slots.rows < 0]
    deltas = earlier.manifest.deltas
    if len(placed_slots):
        deltas = _with_delta(publication.draft(DELTAS), earlier, placed, placed_slots, dead)
    _write_gone(draft, [earlier.base, *(publication.store.folder(delta.path) for delta in deltas)], earlier, dead)
    return Changed(rows, placed_slots, Layout(base=earlier.base.path, deltas=deltas))


def _patch_members(draft: Draft, earlier: Generation, rows: Numbering, members: Numbering) -> None:
    """Write where each item is kept. That may have changed for any, since segments are merged and renumbered."""
    by_row = members.take(rows.inverse(len(rows)))
    before = Numbering.joined([Numbering.of(stored_members(earlier)), Numbering.none(len(rows))]).cut(slice(len(rows)))
    differing = by_row.differences(before)[:]
    draft.patch(earlier, schema.MEMBERS, differing, as_stored(by_row[differing]), len(rows))


def _write_gone(draft: Draft, layers: list[Folder], earlier: Generation, dead: Array) -> None:
    """Write the layer and the position of each dead slot, so that a search passes over it."""
    for group in map(schema.space_group, searched_spaces(earlier)):
        found = [_positions(layer[schema.ROWS.under(group)], dead) for layer in layers]
        layer_of = np.arange(len(layers)).repeat([len(positions) for positions in found])
        draft.write(schema.GONE.under(group), np.column_stack([layer_of, np.concatenate(found)]))


def _positions(slots: Table, wanted: Array) -> Array:
    parts = spans(slots.shape[0] if len(wanted) else 0, MAX_DELTA_ROWS)
    return np.concatenate([NO_ROWS, *(part.start + np.flatnonzero(np.isin(slots[part], wanted)) for part in parts)])


def searched_spaces(generation: Generation) -> list[int]:
    """The numbers of the spaces that queries search: the features, and the embeddings."""
    return sorted({0, len(generation.manifest.steps)})


def _with_delta(draft: Draft, earlier: Generation, placed: Placed, slots: Array, dead: Array) -> list[DeltaEntry]:
    """Write a delta of these items, and return all the deltas. It takes in the latest if they are not much larger."""
    deltas = list(earlier.manifest.deltas)
    folded: list[Delta] = []
    size = len(slots)
    while deltas and deltas[-1].rows < _FOLD_RATIO * size and size + deltas[-1].rows <= MAX_DELTA_ROWS:
        size += deltas.pop().rows
        folded.insert(0, earlier.deltas[len(deltas)])

    def joined(spec: schema.Spec, values: Array) -> Array:
        return np.concatenate([*(layer[spec][:] for layer in folded), values])

    for number in searched_spaces(earlier):
        group = schema.space_group(number)
        vectors = placed.embeddings if number else placed.features
        centroids = stored_centroids(earlier.base, number)
        cell_numbers = np.arange(len(centroids) if centroids else 1)
        folded_cells = [cell_numbers.repeat(np.diff(layer[schema.STARTS.under(group)][:])) for layer in folded]
        placed_cells = centroids.nearest(vectors, 1).rows[:, 0] if centroids else np.zeros(len(slots), int)
        cells = np.concatenate([*folded_cells, placed_cells])
        all_slots = joined(schema.ROWS.under(group), slots)
        order = stable_order(cells)
        order = order[~np.isin(all_slots[order], dead)]
        draft.write(schema.vectors_of(number), joined(schema.vectors_of(number), vectors)[order])
        draft.write(schema.NAMES.under(group), joined(schema.NAMES.under(group), placed.ids)[order])
        draft.write(schema.ROWS.under(group), all_slots[order])
        draft.write(schema.STARTS.under(group), np.searchsorted(cells[order], np.arange(len(cell_numbers) + 1)))

    keys = joined(schema.LOOKUP_KEYS, placed.keys)
    all_slots = joined(schema.LOOKUP_ROWS, slots)
    order = np.argsort(keys)
    order = order[~np.isin(all_slots[order], dead)]
    draft.write(schema.LOOKUP_KEYS, keys[order])
    draft.write(schema.LOOKUP_ROWS, all_slots[order])
    draft.write(schema.LOOKUP_STAMPS, np.concatenate([*(delta.stamps for delta in folded), placed.stamps])[order])
    draft.seal(DeltaManifest(rows=len(order)))
    return [*deltas, DeltaEntry(path=draft.path, rows=len(order))]
