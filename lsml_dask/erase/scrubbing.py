"""Copies of folders from which some items are erased. Every other item keeps its slot, row and position."""

import numpy as np

from lsml_dask.arrays import Array
from lsml_dask.ids import Lookup
from lsml_dask.index.chain import StoredChain
from lsml_dask.metadata.importing import blanked
from lsml_dask.neighbors.nearest import as_points, exact_nearest
from lsml_dask.storage import schema
from lsml_dask.storage.commits import TABLES
from lsml_dask.storage.drafts import Draft
from lsml_dask.storage.folders import Folder
from lsml_dask.storage.generations import Generation, slots_in
from lsml_dask.storage.tables import KeptTable, encoded, write_kept_table

FAR = 1e15  # takes the place of an erased vector, so that no new item is placed by it


def holds(folder: Folder, keys: Array) -> bool:
    if folder.path.startswith(TABLES):
        return bool(KeptTable(folder.files, folder.path).names_any(keys).any())
    if schema.LOOKUP_KEYS in folder:
        return bool((slots_in(folder, keys) >= 0).any())
    return bool(np.isin(folder[schema.KEYS][:], keys).any())


def scrub_segment(draft: Draft, segment: Folder, keys: Array) -> None:
    rows = np.flatnonzero(np.isin(segment[schema.KEYS][:], keys))
    for spec in (spec for spec in schema.SEGMENT if spec in segment):
        draft.patch(segment, spec, rows, "" if spec.dtype == "str" else 0)


def scrub_table(draft: Draft, table: KeptTable, keys: Array) -> None:
    """It seals the draft. The digest is blank, so that no run takes the copy for the table that it was."""
    is_named, lookup, size = table.names_any(keys), table.lookup, table.manifest.part_rows
    gone = lookup.rows[:][is_named]

    def part(number: int) -> bytes:
        if not (gone // size == number).any():
            return table.read(table.manifest.parts[number])
        rows = table.part(number)
        return encoded(blanked(rows, np.isin(number * size + np.arange(len(rows)), gone)))

    left = ~np.isin(lookup.rows[:], gone)
    parts = map(part, range(len(table.manifest.parts)))
    write_kept_table(draft, parts, size, Lookup(lookup.keys[:][left], lookup.rows[:][left]), "", [table])


def scrub_layer(draft: Draft, layer: Folder, keys: Array, steps: int) -> None:
    """For a delta, or a generation that is a base or holds a chain."""
    slots = slots_in(layer, keys)
    slots = np.sort(slots[slots >= 0])
    by_row = [schema.IDS, schema.STAMPS, schema.EMBEDDINGS, schema.FEATURES]
    for spec in (*by_row, *(schema.OUTPUTS.under(schema.step_group(number)) for number in range(steps))):
        if spec in layer:
            draft.patch(layer, spec, slots, "" if spec.dtype == "str" else 0)
    for group in map(schema.space_group, range(steps + 1)):
        if schema.ROWS.under(group) in layer:
            positions = np.flatnonzero(np.isin(layer[schema.ROWS.under(group)][:], slots))
            draft.patch(layer, schema.VECTORS.under(group), positions, FAR)
            draft.patch(layer, schema.NAMES.under(group), positions, "")
    if schema.CLASS_NAMES in layer:  # a label that no other item has may be a person's name
        labelled, classes = layer[schema.LABELLED][:], layer[schema.CLASSES][:]
        stays = ~np.isin(labelled, slots) & (layer[schema.IDS][labelled] != "")
        draft.patch(layer, schema.CLASS_NAMES, np.setdiff1d(classes, classes[stays]), "")


def scrub_centres(draft: Draft, generation: Generation, keys: Array) -> bool:
    """A cluster of one item has that item for its centre. Its nearest other centre takes its place.

    Returns whether one of them was a landmark, since the chain then places new items less exactly.
    """
    first, slots, bent = schema.space_group(0), slots_in(generation, keys), False
    vectors = generation[schema.vectors_of(0)][np.flatnonzero(np.isin(generation[schema.ROWS.under(first)][:], slots))]
    vectors, chain = vectors[(vectors != np.float32(FAR)).any(axis=1)], StoredChain(generation)
    for number in range(len(chain.steps) + 1 if len(vectors) else 0):
        group, landmarks = schema.space_group(number), schema.LANDMARKS.under(schema.step_group(number))
        for spec in (schema.CENTROIDS.under(group), schema.DISTRICTS.under(group), landmarks):
            centres = generation[spec][:] if spec in generation else vectors[:0]
            if len(centres) and (own := _coincide(centres, vectors)).any():
                others = centres[~own] if not own.all() else np.zeros_like(centres[:1])
                draft.patch(
                    generation, spec, np.flatnonzero(own), others[exact_nearest(centres[own], others, 1).rows[:, 0]]
                )
                bent |= spec == landmarks
        if number < len(chain.steps):
            vectors = as_points(chain.steps[number].apply(vectors))
    return bent


def _coincide(centres: Array, vectors: Array) -> Array:
    return exact_nearest(centres, vectors, 1).distances[:, 0] <= 1e-10 * np.mean(np.sum(centres**2, axis=1))
