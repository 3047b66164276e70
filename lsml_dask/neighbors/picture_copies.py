"""Copies of pictures: sketches find the candidates, and the small pictures themselves confirm them.

No likeness is high enough by itself. Two pages in one layout, or one face under two lights, can be liker than a
photograph and its thumbnail. So a picture's copies must also stand out from its other candidates.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from lsml_dask.arrays import Array, Table, WritableTable, as_slice, insertion_points, spans
from lsml_dask.compute.workspace import Shelf, Workspace
from lsml_dask.neighbors import likeness
from lsml_dask.neighbors.copies import MAX_GROUP, PROBES, CopyRule, links_to_firsts
from lsml_dask.neighbors.nearest import Neighbors
from lsml_dask.neighbors.sorting import Cells
from lsml_dask.neighbors.space import SharedIndex

# As squared distances between sketches:
_SUSPECT = (0.25 * likeness.SKETCH_LENGTH) ** 2  # a picture with no other this near has no copy
_CANDIDATE = (0.35 * likeness.SKETCH_LENGTH) ** 2  # and one that is farther is unrelated
# As squared distances between signatures, which are 2 − 2 × their correlation:
_CERTAIN = 2 - 2 * 0.995
_CLOSE = 2 - 2 * 0.955
_GAP = CopyRule(ratio=0.42, radius=(2 - 2 * 0.9) ** 0.5)
_CROWD_RANK = 20
_CROWD_RATIO = 0.3

_PICTURES_A_BLOCK = 512
_SUSPECTS_A_BLOCK = 64

Older = Callable[[], Sequence[Cells]]  # indexes of the sketches of older pictures, whose row is -1 if they are gone


class _Suspects(NamedTuple):
    lists: Table  # for each, its own row and then its candidates' rows, padded with -1
    involved: Array  # all of those rows


def sketched(workspace: Workspace, pixels: Table) -> Table:
    """Return the sketch of each picture."""
    parts = spans(pixels.shape[0], workspace.part_rows((pixels.shape[0], likeness.SKETCH_WIDTH)))
    sketches = workspace.table((pixels.shape[0], likeness.SKETCH_WIDTH), np.uint8, parts)
    workspace.run("sketches", _sketch, parts, pixels, sketches)
    return sketches


def _sketch(part: slice, pixels: Table, out: WritableTable) -> None:
    out[part] = np.concatenate(
        [likeness.sketches(pixels[span]) for span in spans(part.stop, _PICTURES_A_BLOCK, part.start)]
    )


def find_picture_copies(workspace: Workspace, sketches: Cells, pixels: Table, older: Older | None = None) -> Array:
    """Return pairs of rows that join the sketched pictures to their copies, among themselves and the older ones.

    `pixels` holds all of them, by row. Only the pictures that are someone's candidate are read, each once.
    """
    parts = workspace.heavy_parts(sketches.index.vectors)
    shelf = workspace.shelf()
    shared = SharedIndex.of(workspace, sketches.index), sketches.order, older, shelf
    is_involved = np.zeros(pixels.shape[0], bool)
    lists = []
    for suspects in workspace.map("copies", _find_suspects, parts, *shared):
        is_involved[suspects.involved] = True
        if len(suspects.involved):
            lists.append(suspects.lists)
    if not lists:
        return np.empty((0, 2), np.int32)

    involved = workspace.share(np.flatnonzero(is_involved).astype(np.int32))
    shape = involved.shape[0], likeness.SIGNATURE_WIDTH
    signatures = workspace.table(shape, np.int8)
    workspace.run("copies", _sign, workspace.parts(signatures), involved, pixels, signatures)
    return np.concatenate(workspace.run("copies", _confirm, lists, involved, signatures))


def _find_suspects(part: slice, shared: SharedIndex, order: Table, older: Older | None, shelf: Shelf) -> _Suspects:
    """List the candidates of a part's pictures. Of identical ones the old come first, lest the new crowd them out."""
    new = Cells(shared.around(part), order)
    indexes = [*(older() if older else []), new]
    sketches = new.index.vectors[part]
    # Each is its own nearest, so the second tells whether it may have a copy.
    distances = np.hstack([cells.index.nearest(sketches, 2, PROBES).distances for cells in indexes])
    is_suspect = np.count_nonzero(distances <= _SUSPECT, axis=1) > 1
    rows = order[part][is_suspect]
    near = _candidates(indexes, sketches[is_suspect]).without(rows)
    lists = np.column_stack([rows, near.rows]).astype(np.int32)
    lists = lists[(lists[:, 1:] >= 0).any(axis=1)]
    return _Suspects(shelf.put(lists) if len(lists) else lists, np.unique(lists[lists >= 0]))


def _candidates(indexes: Sequence[Cells], sketches: Array) -> Neighbors:
    """Return the rows of the nearest sketches, with -1 for those that are too far to matter."""
    found = Neighbors.none(len(sketches), MAX_GROUP + 1)
    for cells in indexes if len(sketches) else []:
        near = cells.index.nearest(sketches, MAX_GROUP + 1, PROBES)
        is_candidate = near.distances <= _CANDIDATE
        rows = np.full(near.rows.shape, -1, np.int32)
        rows[is_candidate] = cells.order[near.rows[is_candidate]]
        found = found.merged(Neighbors(rows, near.distances))
    return found


def _sign(part: slice, involved: Table, pixels: Table, out: WritableTable) -> None:
    rows = involved[part]
    blocks = (pixels[as_slice(rows[span])] for span in spans(len(rows), _PICTURES_A_BLOCK))
    out[part] = np.concatenate([likeness.signatures(block) for block in blocks])


def _confirm(suspects: Table, involved: Table, signatures: Table) -> Array:
    """Compare each suspect with its candidates, and link it to those that are its copies."""
    lists = suspects[:]
    places = insertion_points(involved, lists.ravel()).reshape(lists.shape)
    distances = np.full(lists.shape, likeness.UNRELATED, np.float32)
    distances[:, 0] = 0
    for span in spans(len(lists), _SUSPECTS_A_BLOCK):
        width = np.flatnonzero((lists[span] >= 0).any(axis=0))[-1] + 1
        found = signatures[places[span, :width]]
        distances[span, 1:width] = likeness.distances(found[:, 0], found[:, 1:])
    distances[lists < 0] = likeness.UNRELATED
    return links_to_firsts(lists[:, 0], lists, distances <= _reach(np.sort(distances, axis=1))[:, None])


def _reach(distances: Array) -> Array:
    """Return, for each row of sorted squared distances, how far a picture's copies may be.

    Those before a gap are copies. Crops can fill that gap, so close ones also are, if they stand out from the crowd.
    The very same picture needs neither, and so is grouped in any number.
    """
    standing_out = _CROWD_RATIO**2 * distances[:, _CROWD_RANK]
    return np.maximum(_GAP.reach(distances), standing_out.clip(_CERTAIN, _CLOSE))
