"""Find the near copies among a generation's items, and store the links between them."""

from functools import partial

import numpy as np

from lsml_dask.arrays import Array, Table
from lsml_dask.compute.workspace import Workspace
from lsml_dask.feedback.feedback import NO_PAIRS
from lsml_dask.index.bases import TableWriter
from lsml_dask.index.copies import later_links
from lsml_dask.index.stored import StoredIndex
from lsml_dask.neighbors.copies import CopyRule, find_copies, fit_copy_rule
from lsml_dask.neighbors.sorting import Cells
from lsml_dask.neighbors.space import Space
from lsml_dask.numbering import Numbering
from lsml_dask.storage import schema
from lsml_dask.storage.drafts import Draft
from lsml_dask.storage.generations import Generation


def write_base_copies(writer: TableWriter, features: Space, pixels: Table | None, same: Generation | None) -> None:
    """Find the copies among all the items of a new base. `same` is a generation with these very items, if any."""
    draft = writer.draft
    if same and schema.COPY_RULE in same:
        draft.share(same, [*same.keys_of(schema.COPY_RULE), *same.keys_of(schema.COPY_LINKS)])
        return
    rule = fit_copy_rule(writer.workspace, features.cells)
    draft.write(schema.COPY_RULE, rule)
    draft.write(schema.COPY_LINKS, find_copies(writer.workspace, features.cells, rule, graph=features.found_graph))


def write_placed_copies(
    workspace: Workspace, draft: Draft, earlier: Generation, features: Array, pixels: Table | None, slots: Array
) -> None:
    """Store the links that `earlier` found since its base, and those of the items placed in `slots`, if any."""
    links = NO_PAIRS
    if len(slots) and schema.COPY_RULE in earlier.base:
        count = earlier.manifest.items
        space = Space(workspace, workspace.share(features), rows=Numbering.counting(len(features), count))
        rule = CopyRule(*earlier.base[schema.COPY_RULE][:].tolist())
        rows = find_copies(workspace, space.cells, rule, older=partial(_cells, earlier))
        links = np.where(rows < count, earlier.slots.slots_of(rows), rows - count + slots[0])
    draft.write(schema.COPY_LINKS, np.concatenate([later_links(earlier), links]))


def _cells(generation: Generation) -> Cells:
    space = StoredIndex(generation, 0)
    return Cells(space.index, space.rows)
