"""Write a generation as the last one plus what changed. Its arrays share every chunk that did not."""

from typing import NamedTuple

import numpy as np

from lsml_dask.arrays import Array, Table, spans, stable_order
from lsml_dask.feedback.feedback import NO_PAIRS, NO_ROWS
from lsml_dask.index.copies import later_links
from lsml_dask.index.gathered import as_stored, stored_members
from lsml_dask.index.stored import stored_centroids
from lsml_dask.numbering import Numbering
from lsml_dask.storage import schema
from lsml_dask.storage.commits import DELTAS
from lsml_dask.storage.drafts import Draft
from lsml_dask.storage.folders import Folder
from lsml_dask.storage.generations import Generation
from lsml_dask.storage.manifests import Counts, DeltaEntry, DeltaManifest
from lsml_dask.storage.store import Store

MAX_DELTA_ROWS = 1 << 18  # a delta is built in memory
MAX_DELTAS = 16
_FOLD_RATIO = 8  # each delta is at least this many times the next, so there are few, and a row is seldom written again


class Placed(NamedTuple):
    """Items that are new or have changed, in the source's order."""

    ids: Array
    keys: Array
    stamps: Array
    features: Array
    embeddings: Array


class Changed(NamedTuple):
    rows: Numbering  # of each item, in the source's order
    deltas: list[DeltaEntry]


def fits_a_delta(previous: Generation, counts: Counts) -> bool:
    """Past a quarter of the base, its cells are too uneven, and the items are better sorted into new ones."""
    placed = counts.added + counts.changed
    small = 4 * (len(previous.slots) + counts.changes) <= previous.base.manifest.items
    return small and placed <= MAX_DELTA_ROWS and len(previous.deltas) < MAX_DELTAS


def write_changes(
    store: Store,
    draft: Draft,
    previous: Generation,
    old_rows: Numbering,
    members: Numbering,
    placed: Placed,
    copies: Array = NO_PAIRS,
) -> Changed:
    """`old_rows` and `members` are in the source's order, and no old row stands for the next of `placed`.

    `copies` are pairs of old rows, which the items of `placed` continue.
    A gap is filled by a new item or from the end, which changes two chunks where closing it would change all.
    """
    count, before = len(old_rows), previous.manifest.items
    staying = old_rows.inverse(max(before, count))  # the item that has each old row
    new, moved = old_rows.missing()[:], np.sort(staying.cut(slice(count, None)).numbers()[:])
    free = staying.cut(slice(count)).missing()[:]
    rows = old_rows.put(Numbering.of(np.concatenate([moved, new])), Numbering.of(free))
    for spec, values in {
        schema.IDS: placed.ids,
        schema.KEYS: placed.keys,
        schema.STAMPS: placed.stamps,
        schema.EMBEDDINGS: placed.embeddings,
    }.items():
        draft.patch(previous, spec, free, np.concatenate([previous[spec][old_rows[moved]], values]), count)
    _patch_members(draft, previous, rows, members)

    gone, slots = staying.cut(slice(before)).missing()[:], previous.slots
    first = max(previous.base.manifest.items, int(slots.slots.max(initial=0)) + 1)
    fresh = np.arange(first, first + len(new))
    linked = np.where(copies < before, slots.slots_of(copies), copies - before + first)
    draft.write(schema.COPY_LINKS, np.concatenate([later_links(previous), linked]))
    touched = np.concatenate([slots.slots_of(np.concatenate([gone, old_rows[moved]])), fresh])
    slots = slots.updated(touched.astype(np.int32), np.concatenate([np.full(len(gone), -1), free]).astype(np.int32))
    draft.write(schema.SLOTS, np.column_stack([slots.slots, slots.rows]))

    dead = slots.slots[slots.rows < 0]
    deltas = _with_delta(store, previous, placed, fresh, dead) if len(new) else previous.manifest.deltas
    layers: list[Folder] = [previous.base, *(store.folder(delta.path) for delta in deltas)]
    for group in map(schema.space_group, _searched(previous)):
        found = [_positions(layer[schema.ROWS.under(group)], dead) for layer in layers]
        layer_of = np.arange(len(layers)).repeat([len(positions) for positions in found])
        draft.write(schema.GONE.under(group), np.column_stack([layer_of, np.concatenate(found)]))
    return Changed(rows, deltas)


def _positions(slots: Table, wanted: Array) -> Array:
    parts = spans(slots.shape[0] if len(wanted) else 0, MAX_DELTA_ROWS)
    return np.concatenate([NO_ROWS, *(part.start + np.flatnonzero(np.isin(slots[part], wanted)) for part in parts)])


def _patch_members(draft: Draft, previous: Generation, rows: Numbering, members: Numbering) -> None:
    """Any item's may have changed, since segments are merged and renumbered."""
    by_row, old = members.take(rows.inverse(len(rows))), Numbering.of(stored_members(previous))
    differ = by_row.differences(Numbering.joined([old, Numbering.none(len(rows))]).cut(slice(len(rows))))[:]
    draft.patch(previous, schema.MEMBERS, differ, as_stored(by_row[differ]), len(rows))


def _searched(generation: Generation) -> list[int]:
    return sorted({0, len(generation.manifest.steps)})


def _with_delta(store: Store, previous: Generation, placed: Placed, slots: Array, dead: Array) -> list[DeltaEntry]:
    """The deltas, with one more for these items, into which the latest are folded if they are not much larger."""
    deltas, folded, size = list(previous.manifest.deltas), list[Folder](), len(slots)
    while deltas and deltas[-1].rows < _FOLD_RATIO * size and size + deltas[-1].rows <= MAX_DELTA_ROWS:
        size += deltas.pop().rows
        folded.insert(0, previous.deltas[len(deltas)])

    def joined(spec: schema.Spec, values: Array) -> Array:
        return np.concatenate([*(layer[spec][:] for layer in folded), values])

    draft = store.draft(DELTAS)
    for number in _searched(previous):
        group, centroids = schema.space_group(number), stored_centroids(previous.base, number)
        vectors, count = placed.embeddings if number else placed.features, len(centroids) if centroids else 1
        cells = np.concatenate(
            [
                *(np.arange(count).repeat(np.diff(layer[schema.STARTS.under(group)][:])) for layer in folded),
                centroids.nearest(vectors, 1).rows[:, 0] if centroids else np.zeros(len(slots), int),
            ]
        )
        own = joined(schema.ROWS.under(group), slots)
        order = stable_order(cells)
        order = order[~np.isin(own[order], dead)]
        draft.write(schema.vectors_of(number), joined(schema.vectors_of(number), vectors)[order])
        draft.write(schema.NAMES.under(group), joined(schema.NAMES.under(group), placed.ids)[order])
        draft.write(schema.ROWS.under(group), own[order])
        draft.write(schema.STARTS.under(group), np.searchsorted(cells[order], np.arange(count + 1)))
    keys, own = joined(schema.LOOKUP_KEYS, placed.keys), joined(schema.LOOKUP_ROWS, slots)
    order = np.argsort(keys)
    order = order[~np.isin(own[order], dead)]
    draft.write(schema.LOOKUP_KEYS, keys[order])
    draft.write(schema.LOOKUP_ROWS, own[order])
    draft.seal(DeltaManifest(rows=len(order)))
    return [*deltas, DeltaEntry(path=draft.path, rows=len(order))]
