"""The sweep and the smoothing as tasks, one to a region. With one region, both are exact."""

import numpy as np

from lsml_dask.arrays import Array, Table, WritableTable
from lsml_dask.methods.lsml import sweep
from lsml_dask.methods.lsml.solves import Problem, solve_part
from lsml_dask.neighbors.adjacency import Adjacency
from lsml_dask.neighbors.edges import compact
from lsml_dask.neighbors.nearest import as_points
from lsml_dask.neighbors.space import Space

SMOOTHING_NEIGHBORS = 6
SMOOTHING_PASSES = (5, 5)  # the rounds of each. Regions see each other's progress between passes.


def swept(space: Space, problem: Problem) -> tuple[Table, int]:
    """Return where each item goes, by position, and the most frontiers that a region has."""
    workspace = space.workspace
    dtype = space.table.dtype
    width = problem.targets.shape[1]
    solved = space.new_table(np.int32, problem.k), space.new_table(dtype, problem.k), space.new_table(dtype, width)
    workspace.run("local solves", solve_part, space.parts, problem, *solved)
    out = workspace.table((space.length, width), dtype, space.regions)
    return out, max(workspace.run("sweep", _sweep, space.regions, problem.near_anchors.turns, *solved, out))


def _sweep(region: slice, turns: Table, links: Table, shares: Table, base: Table, out: WritableTable) -> int:
    values = np.array(base[region])
    frontiers = sweep.sweep(turns[region], links[region] - np.int32(region.start), shares[region], values)
    out[region] = values
    return frontiers


def smoothed(space: Space, moved: Table | None, dissimilar: Array, strength: float) -> Space:
    """Smooth the items over their neighbour graph. `moved` holds where LSML put them, by position, if it did.

    That goes over the graph of the moved items, since the input's graph would pull back what LSML has just parted. In
    a large collection an item's neighbours move much as it does, and ranking them anew does as well as a new search.
    """
    if moved is not None and not space.is_large:
        space = space.moved(moved)
        moved = None
    adjacency = space.adjacency(SMOOTHING_NEIGHBORS, dissimilar, moved)
    values = start = space.cells.index.vectors if moved is None else moved
    for rounds in SMOOTHING_PASSES:
        out = space.workspace.table(start.shape, start.dtype, space.regions)
        space.workspace.run("smoothing", _smooth, space.regions, adjacency, start, values, strength, rounds, out)
        values = out
    return space.moved(values)


def _smooth(
    region: slice, adjacency: Adjacency, start: Table, values: Table, strength: float, rounds: int, out: WritableTable
) -> None:
    points = as_points(start[region])
    bounds, others = adjacency.edges(region)
    is_outside = (others < region.start) | (others >= region.stop)
    local = others - np.int32(region.start)
    outside, places = compact(others[is_outside])
    local[is_outside] = len(points) + places
    pool = as_points(np.concatenate([points if values is start else values[region], values[outside]]))
    out[region] = sweep.smooth(points, pool, bounds, local, strength, rounds)
