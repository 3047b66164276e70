"""The groups of copies in a generation: what its links join, and no dissimilar mark parts."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from lsml_dask.arrays import Array, Table, block_rows, spans
from lsml_dask.feedback.feedback import NO_PAIRS
from lsml_dask.index.gathered import of_segments
from lsml_dask.index.taught import published_feedback
from lsml_dask.storage import schema
from lsml_dask.storage.generations import Generation

# A base has these for all its pictures, sorted by cell. A later generation has them for those placed since.
SKETCH_VECTORS = replace(schema.VECTORS.under(schema.SKETCHES), dtype="uint8", compressed=False)
SKETCH_SLOTS = schema.ROWS.under(schema.SKETCHES)


def lacks_sketches(generation: Generation) -> bool:
    """Tell whether a generation of pictures needs a new base before the copies of placed items can be found."""
    return generation.manifest.recipe.has_pictures and SKETCH_SLOTS not in generation.base


def copy_groups(generation: Generation) -> Array:
    """Return, by row, the lowest row among the item and its copies."""
    rows, firsts = copy_members(generation)
    groups = np.arange(generation.manifest.items, dtype=np.int32)
    groups[rows] = firsts
    return groups


def copy_members(generation: Generation, also_apart: Array = NO_PAIRS) -> tuple[Array, Array]:
    """Return the sorted rows of the items that have a copy, and the lowest row in the group of each.

    `also_apart` are pairs of rows that were marked dissimilar since the generation was published.
    """
    rows, groups = _linked(generation)
    if len(rows):
        apart = np.concatenate([published_feedback(generation).dissimilar, also_apart])
        groups = _parted(generation, rows, groups, apart[np.isin(apart, rows).all(axis=1)])
    _, firsts, numbers, sizes = np.unique(groups, return_index=True, return_inverse=True, return_counts=True)
    has_copy = sizes[numbers] > 1
    return rows[has_copy], rows[firsts[numbers]][has_copy]


def later_links(generation: Generation) -> Array:
    """Return the pairs of slots that were found to be copies since the base."""
    has_any = generation is not generation.base and schema.COPY_LINKS in generation
    return generation[schema.COPY_LINKS][:] if has_any else NO_PAIRS


def _linked(generation: Generation) -> tuple[Array, Array]:
    """Return the sorted rows that some link touches, and a number for the connected group of each."""
    is_stored = schema.COPY_LINKS in generation.base
    if is_stored:
        links = np.concatenate([generation.base[schema.COPY_LINKS][:], later_links(generation)])
    else:
        links = _computed_links(generation)
    ends, numbered = np.unique(links, return_inverse=True)
    groups = lowest_linked(numbered.reshape(-1, 2), len(ends))

    # Stored links join slots, so an item that is gone still joins the copies that it had.
    rows = generation.slots.rows_of(ends) if is_stored else ends
    present = np.argsort(rows)[np.count_nonzero(rows < 0) :]
    return rows[present].astype(np.int32), groups[present]


def _computed_links(generation: Generation) -> Array:
    """Find the pairs of rows that a generation does not store. This searches for every item."""
    from lsml_dask.compute.workspace import Workspace
    from lsml_dask.index.stored import StoredIndex
    from lsml_dask.neighbors.copies import find_copies, fit_copy_rule
    from lsml_dask.neighbors.picture_copies import find_picture_copies, sketched
    from lsml_dask.neighbors.sorting import Cells
    from lsml_dask.neighbors.space import Space

    workspace = Workspace()
    if generation.manifest.recipe.has_pictures:
        pixels = of_segments(generation, schema.PIXELS)
        return find_picture_copies(workspace, Space(workspace, sketched(workspace, pixels)).cells, pixels)
    features = StoredIndex(generation, 0)
    cells = Cells(features.index, features.rows)
    return find_copies(workspace, cells, fit_copy_rule(workspace, cells))


def lowest_linked(links: Array, count: int) -> Array:
    """Return the lowest number that each is connected to. scipy takes longer to import than a query takes to answer."""
    lowest = np.arange(count, dtype=np.int32)
    while len(ends := lowest[links]) and (apart := ends[:, 0] != ends[:, 1]).any():
        links = ends[apart]
        np.minimum.at(lowest, links.max(axis=1), links.min(axis=1))
        while not np.array_equal(higher := lowest[lowest], lowest):
            lowest = higher
    return lowest


def _parted(generation: Generation, rows: Array, groups: Array, apart: Array) -> Array:
    """Split each group that holds a pair of `apart`. Its unmarked items go with the marked one that they are likest."""
    ends = np.searchsorted(rows, apart)
    within = ends[(groups[ends[:, 0]] == groups[ends[:, 1]]) & (ends[:, 0] != ends[:, 1])]
    if not len(within):
        return groups
    descriptors = of_segments(generation, schema.DESCRIPTORS, cached=True)
    marked, sides = _sides(within)
    parted = groups.astype(np.int64) * (sides.max() + 1)
    for group in np.unique(groups[marked]):
        members = np.flatnonzero(groups == group)
        is_here = groups[marked] == group
        member_sides = sides[is_here][_likest(descriptors, rows[members], rows[marked[is_here]])]
        member_sides[np.searchsorted(members, marked[is_here])] = sides[is_here]
        parted[members] += member_sides
    return parted


def _sides(pairs: Array) -> tuple[Array, Array]:
    """Return the sorted ends of some pairs, and for each the first side that no earlier partner of it is on."""
    partners = defaultdict(list)
    for first, second in pairs.tolist():
        partners[first].append(second)
        partners[second].append(first)
    sides: dict[int, int] = {}
    for end in sorted(partners):
        taken = {sides.get(partner) for partner in partners[end]}
        sides[end] = next(side for side in range(len(taken) + 1) if side not in taken)
    return np.array(list(sides)), np.array(list(sides.values()))


def _likest(descriptors: Table, rows: Array, choices: Array) -> Array:
    """Return, for each of the rows, the place of the nearest of the choices."""
    chosen = descriptors[choices].astype(np.float64)
    blocks = (descriptors[rows[span]] for span in spans(len(rows), block_rows(chosen.size)))
    return np.concatenate([np.square(block[:, None] - chosen).sum(axis=2).argmin(axis=1) for block in blocks])
