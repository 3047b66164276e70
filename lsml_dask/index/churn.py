"""How much the lists of similar items differ between two generations."""

import numpy as np

from lsml_dask.arrays import Array, sample_rows, spans
from lsml_dask.compute.workspace import Workspace
from lsml_dask.index.editions import rows_in_order
from lsml_dask.index.stored import StoredIndex
from lsml_dask.numbering import Numbering
from lsml_dask.storage import schema
from lsml_dask.storage.generations import Generation

_SLOTS = 10
_ALL_UP_TO = 2048  # items; with more, a sample of them is asked
_SAMPLE = 256
_TASK_QUERIES = 512
_SEARCHED_UP_TO = 50_000


def churn(workspace: Workspace, before: Generation, after: Generation, old_items: Numbering) -> float:
    """Return the share of top-ten slots that hold another item than before, by the embeddings.

    `old_items` gives the row in `before` of each item of `after`, in the source's order, if it was there.
    """
    counts = after.manifest
    if before.manifest.fit == after.manifest.fit and counts.items > _SEARCHED_UP_TO:
        # No item has moved, and an item fills ten slots on average. Searching would take longer than the run did.
        return min(1.0, counts.changes / counts.items)
    old_rows = old_items.take(rows_in_order(after).inverse(counts.items))
    common = old_rows.present()
    rows = common[sample_rows(len(common), len(common) if len(common) <= _ALL_UP_TO else _SAMPLE, 0)]
    jobs = [(old_rows[rows[span]], rows[span]) for span in spans(len(rows), _TASK_QUERIES)]
    stayed = filled = 0
    for old_lists, new_lists in workspace.map("churn", _both_lists, jobs, before, after):
        stayed += int((old_rows[new_lists][:, :, None] == old_lists[:, None, :]).sum())
        filled += new_lists.size
    return round(1 - stayed / filled, 4) if filled else 0.0


def _both_lists(rows: tuple[Array, Array], before: Generation, after: Generation) -> tuple[Array, Array]:
    return _lists(before, rows[0]), _lists(after, rows[1])


def _lists(generation: Generation, rows: Array) -> Array:
    """Return the rows of the ten items nearest to each of these."""
    space = StoredIndex(generation, len(generation.manifest.steps))
    count = min(_SLOTS + 1, generation.manifest.items)
    found = space.rows[space.index.nearest(generation[schema.EMBEDDINGS][rows], count).rows]
    others_first = np.argsort(found == rows[:, None], axis=1, kind="stable")
    return np.take_along_axis(found, others_first[:, :-1], axis=1)
