"""The groups of near copies in a generation."""

import numpy as np

from lsml_dask.arrays import Array
from lsml_dask.storage import schema
from lsml_dask.storage.generations import Generation


def copy_groups(generation: Generation) -> Array:
    """By row, the lowest row among the item and its copies."""
    count, base = generation.manifest.items, generation.base
    if schema.COPY_LINKS not in base:
        return _lowest_linked(_found_now(generation), count)
    links = base[schema.COPY_LINKS][:]
    if generation is base:
        return _lowest_linked(links, count)
    # An item that is gone still joins the copies that it had.
    slots = generation.slots.slots_of(np.arange(count, dtype=np.int32))
    links = np.concatenate([links, later_links(generation)])
    groups = _lowest_linked(links, int(max(slots.max(), links.max(initial=0))) + 1)[slots]
    firsts = np.full(groups.max() + 1, count, np.int32)
    np.minimum.at(firsts, groups, np.arange(count, dtype=np.int32))
    return firsts[groups]


def later_links(generation: Generation) -> Array:
    """The pairs of slots that were found to be copies since the base."""
    has_any = generation is not generation.base and schema.COPY_LINKS in generation
    return generation[schema.COPY_LINKS][:] if has_any else np.empty((0, 2), np.int32)


def _found_now(generation: Generation) -> Array:
    """For a base of format 1, which keeps none. This searches for every item."""
    from lsml_dask.compute.workspace import Workspace
    from lsml_dask.index.stored import StoredIndex
    from lsml_dask.neighbors.copies import find_copies, fit_copy_rule
    from lsml_dask.neighbors.sorting import Cells

    workspace, space = Workspace(), StoredIndex(generation, 0)
    cells = Cells(space.index, space.rows)
    return find_copies(workspace, cells, fit_copy_rule(workspace, cells))


def _lowest_linked(links: Array, count: int) -> Array:
    """Connected components. scipy's take longer to import than a query takes to answer."""
    lowest = np.arange(count, dtype=np.int32)
    while len(ends := lowest[links]) and (apart := ends[:, 0] != ends[:, 1]).any():
        links = ends[apart]
        np.minimum.at(lowest, links.max(axis=1), links.min(axis=1))
        while not np.array_equal(higher := lowest[lowest], lowest):
            lowest = higher
    return lowest
