"""Find the copies among a generation's items, and store the links between them.

Pictures are compared by the store's small copies of them, and vectors by their features. So that a later run need
look only at the items that it places, a store of pictures also keeps their sketches, and one of vectors its rule.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from lsml_dask.arrays import Array, Rows, Table, as_slice, row_numbers
from lsml_dask.compute.tables import Derived
from lsml_dask.compute.workspace import Workspace
from lsml_dask.feedback.feedback import NO_PAIRS
from lsml_dask.index.bases import TableWriter
from lsml_dask.index.copies import SKETCH_SLOTS, SKETCH_VECTORS, lacks_sketches, later_links
from lsml_dask.index.gathered import of_segments
from lsml_dask.index.stored import StoredIndex, centroids_in
from lsml_dask.neighbors.copies import CopyRule, find_copies, fit_copy_rule
from lsml_dask.neighbors.index import CellIndex
from lsml_dask.neighbors.picture_copies import find_picture_copies, sketched
from lsml_dask.neighbors.sorting import Cells
from lsml_dask.neighbors.space import Space
from lsml_dask.numbering import Numbering
from lsml_dask.storage import schema
from lsml_dask.storage.drafts import Draft
from lsml_dask.storage.generations import Generation

_FEW_PLACED = 2048  # so few scan the sketches of earlier nights in less time than sorting those would take


def write_base_copies(writer: TableWriter, features: Space, pixels: Table | None, same: Generation | None) -> None:
    """Find the copies among all the items of a new base. `same` is a generation with these very items, if any."""
    workspace = writer.workspace
    draft = writer.draft
    if same and (schema.COPY_RULE if pixels is None else SKETCH_SLOTS) in same:
        draft.share(same, [key for key in same.manifest.files if key.startswith("copies/")])
    elif pixels is None:
        rule = fit_copy_rule(workspace, features.cells)
        draft.write(schema.COPY_RULE, rule)
        draft.write(schema.COPY_LINKS, find_copies(workspace, features.cells, rule, graph=features.found_graph))
    else:
        sketches = Space(workspace, sketched(workspace, pixels)).cells
        draft.write(schema.COPY_LINKS, find_picture_copies(workspace, sketches, pixels))
        writer.add(SKETCH_VECTORS, sketches.index.vectors)
        writer.add(SKETCH_SLOTS, sketches.order)
        writer.add_cells(schema.SKETCHES, sketches.index)


def write_placed_copies(
    workspace: Workspace, draft: Draft, earlier: Generation, features: Array, pixels: Table | None, slots: Array
) -> None:
    """Store what `earlier` found since its base, together with the copies of the items placed in `slots`, if any."""
    rows = NO_PAIRS
    if pixels is not None and not lacks_sketches(earlier):
        rows = _place_pictures(workspace, draft, earlier, pixels, slots)
    elif _has_later_sketches(earlier):
        draft.share(earlier, [*earlier.keys_of(SKETCH_VECTORS), *earlier.keys_of(SKETCH_SLOTS)])
    elif len(slots) and pixels is None and schema.COPY_RULE in earlier.base:
        rule = CopyRule(*earlier.base[schema.COPY_RULE][:].tolist())
        placed = _placed_cells(workspace, workspace.share(features), earlier)
        rows = find_copies(workspace, placed, rule, older=partial(_feature_cells, earlier))

    links = earlier.slots.slots_of(rows).copy()
    is_placed = rows >= earlier.manifest.items
    links[is_placed] = slots[rows[is_placed] - earlier.manifest.items]
    draft.write(schema.COPY_LINKS, np.concatenate([later_links(earlier), links]))


def _place_pictures(workspace: Workspace, draft: Draft, earlier: Generation, pixels: Table, slots: Array) -> Array:
    """Add the placed pictures' sketches to those since the base, and return the pairs of rows that are copies."""
    sketches = sketched(workspace, pixels)
    later = []
    if _has_later_sketches(earlier):
        later = [_later_cells(workspace, earlier, is_sorted=len(slots) > _FEW_PLACED)]
        draft.write(SKETCH_VECTORS, np.concatenate([earlier[SKETCH_VECTORS][:], sketches[:]]))
        draft.write(SKETCH_SLOTS, np.concatenate([earlier[SKETCH_SLOTS][:], slots]))
    else:
        draft.write(SKETCH_VECTORS, sketches[:])
        draft.write(SKETCH_SLOTS, slots)
    all_pixels = _Joined(of_segments(earlier, schema.PIXELS), pixels)
    placed = _placed_cells(workspace, sketches, earlier)
    return find_picture_copies(workspace, placed, all_pixels, partial(_sketch_cells, earlier, later))


class _Joined:
    """The rows of one table, and then those of another."""

    def __init__(self, first: Table, second: Table) -> None:
        self._first = first
        self._second = second
        self.shape = (first.shape[0] + second.shape[0], *second.shape[1:])
        self.dtype = second.dtype

    def __getitem__(self, rows: Rows, /) -> Array:
        numbers = row_numbers(rows, self.shape[0])
        is_second = numbers >= self._first.shape[0]
        out = np.empty((len(numbers), *self.shape[1:]), self.dtype)
        out[~is_second] = self._first[as_slice(numbers[~is_second])]
        out[is_second] = self._second[as_slice(numbers[is_second] - self._first.shape[0])]
        return out


def _has_later_sketches(generation: Generation) -> bool:
    return generation is not generation.base and SKETCH_SLOTS in generation


def _placed_cells(workspace: Workspace, vectors: Table, earlier: Generation) -> Cells:
    """Index the vectors of the placed items, whose rows continue the earlier ones."""
    return Space(workspace, vectors, rows=Numbering.counting(vectors.shape[0], earlier.manifest.items)).cells


def _later_cells(workspace: Workspace, generation: Generation, *, is_sorted: bool) -> Cells:
    """Index the sketches of the pictures that were placed since the base, by their slots."""
    if is_sorted:
        return Space(workspace, generation[SKETCH_VECTORS], rows=generation[SKETCH_SLOTS]).cells
    return Cells(CellIndex.exact(generation[SKETCH_VECTORS]), generation[SKETCH_SLOTS])


def _sketch_cells(generation: Generation, later: list[Cells]) -> list[Cells]:
    """Open the base's index of sketches, and give it and the later ones the generation's rows in place of slots."""
    base = generation.base
    starts = base[schema.STARTS.under(schema.SKETCHES)][:]
    index = CellIndex(base.cached(SKETCH_VECTORS), starts, centroids_in(base, schema.SKETCHES))
    by_slot = [Cells(index, base[SKETCH_SLOTS]), *later]
    return [replace(cells, order=Derived(generation.slots.rows_of, cells.order)) for cells in by_slot]


def _feature_cells(generation: Generation) -> Cells:
    features = StoredIndex(generation, 0)
    return Cells(features.index, features.rows)
