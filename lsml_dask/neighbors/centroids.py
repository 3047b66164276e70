"""Fit the centres of a table's cells to a sample of it. That goes district by district, so tasks can share it."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lsml_dask.arrays import Array, Table, WritableTable, block_rows, groups, spans
from lsml_dask.compute.exchange import MAX_SENDERS, Inbox, Sent, deliver, send
from lsml_dask.compute.workspace import Shelf, Workspace
from lsml_dask.neighbors.cells import group_means, toured_kmeans
from lsml_dask.neighbors.index import DISTRICT_PROBES, CellIndex
from lsml_dask.neighbors.nearest import as_points, exact_nearest

MAX_CENTROID_VALUES = 8 << 20  # a task that sorts rows into cells may read them all
_FLAT_CELLS = 1024  # up to here, finding a query's districts first saves nothing
_LEAST_CELLS_A_PART = 4096
_SAMPLE_PER_CELL = 32
_SAMPLE_PER_DISTRICT = 256


class Centroids(NamedTuple):
    centres: CellIndex
    shares: Array  # of the sample, in each cell


def fit_centroids(workspace: Workspace, table: Table) -> Centroids:
    """Fit the centres of a table's cells, at a cost for each row that grows as the square root of their number."""
    length, width = table.shape
    seed = workspace.seed
    count = max(2, min(length // workspace.graph.cell_rows, MAX_CENTROID_VALUES // width, length // 8))
    size = min(length, count * _SAMPLE_PER_CELL)
    district_count = math.ceil(math.sqrt(count))
    parts = spans(size, max(block_rows(width), 1024))
    stride = max(1, size // (district_count * _SAMPLE_PER_DISTRICT))
    few_parts = [_strided(part, stride) for part in parts]
    sample = workspace.table((size, width), np.float32, parts)
    few = workspace.table((few_parts[-1].stop, width), np.float32, few_parts)
    workspace.run("sample", _sample, parts, table, seed, stride, sample, few)
    districts = workspace.call("districts", _fit_districts, few, district_count, seed)
    shelf = workspace.shelf()

    receivers = 2 * len(parts) - 1  # fitting a point takes longer than sending it
    sent = workspace.run("districts", _send_by_district, parts, sample, workspace.share(districts), receivers, shelf)
    inboxes = [inbox for inbox in deliver(workspace, shelf, sent, receivers) if len(inbox)]
    fitted: dict[int, Array] = {}
    for centres_by_district in workspace.map("cells", _fit, inboxes, count / size, seed):
        fitted |= centres_by_district
    centres = np.concatenate(list(fitted.values()))
    index = CellIndex.exact(workspace.share(centres))
    if len(centres) > _FLAT_CELLS:
        starts = np.cumsum([0, *map(len, fitted.values())])
        above = workspace.share(districts[list(fitted)])
        index = CellIndex(index.vectors, starts, CellIndex.exact(above), DISTRICT_PROBES)

    return _refined(workspace, index, inboxes)


def _refined(workspace: Workspace, index: CellIndex, inboxes: list[Inbox]) -> Centroids:
    """Do one round of Lloyd's method over all cells, which mends the seams between districts."""
    shelf = workspace.shelf()
    parts = spans(len(index), max(_LEAST_CELLS_A_PART, math.ceil(len(index) / MAX_SENDERS)))
    sent = workspace.run("cells", _send_means, inboxes, index, parts[0].stop, shelf)
    jobs = list(zip(deliver(workspace, shelf, sent, len(parts)), parts, strict=True))
    centres = workspace.table(index.vectors.shape, np.float32, parts)
    counts = np.concatenate(workspace.run("cells", _move_centres, jobs, index.vectors, centres))
    return Centroids(replace(index, vectors=centres), counts / counts.sum())


def _strided(part: slice, stride: int) -> slice:
    """Return where a part's rows stand in `sample[::stride]`."""
    return slice(-(-part.start // stride), -(-part.stop // stride))


def _sample(part: slice, table: Table, seed: int, stride: int, sample: WritableTable, few: WritableTable) -> None:
    """Draw one row at random from each of as many even stretches of the table as the sample has rows."""
    bounds = np.arange(part.start, part.stop + 1) * table.shape[0] // sample.shape[0]
    block = as_points(table[np.random.default_rng([seed, part.start]).integers(bounds[:-1], bounds[1:])])
    sample[part] = block
    few[_strided(part, stride)] = block[-part.start % stride :: stride]


def _fit_districts(few: Table, count: int, seed: int) -> Array:
    return toured_kmeans(few[:], count, seed)


def _send_by_district(part: slice, sample: Table, districts: Table, receivers: int, shelf: Shelf) -> Sent:
    nearest = exact_nearest(block := sample[part], districts, 1).rows[:, 0]
    return send(shelf, nearest * receivers // districts.shape[0], district=nearest, point=block)


def _fit(inbox: Inbox, cells_a_point: float, seed: int) -> dict[int, Array]:
    records = inbox.read()
    return {
        district: toured_kmeans(records["point"][members], max(1, round(cells_a_point * len(members))), seed)
        for district, members in groups(records["district"])
    }


def _send_means(inbox: Inbox, index: CellIndex, part_cells: int, shelf: Shelf) -> Sent:
    points = as_points(inbox.read()["point"])
    cells, which, counts = np.unique(index.nearest(points, 1).rows[:, 0], return_inverse=True, return_counts=True)
    return send(shelf, cells // part_cells, cell=cells, mean=group_means(points, which, len(cells)), count=counts)


def _move_centres(job: tuple[Inbox, slice], old: Table, new: WritableTable) -> Array:
    """Move some centres to the mean of their points, if they have any, and return how many each has."""
    inbox, part = job
    records = inbox.read()
    cells = records["cell"] - part.start
    centres = np.array(old[part])
    counts = np.bincount(cells, records["count"], len(centres))
    sums = np.zeros(centres.shape)
    np.add.at(sums, cells, records["mean"] * records["count"][:, None])
    new[part] = np.divide(sums, counts[:, None], out=centres, where=counts[:, None] > 0)
    return counts
