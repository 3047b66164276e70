"""LSML from start to end: targets, local solves, the sweep over frontiers, smoothing, and parting dissimilar pairs."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lsml_dask.arrays import Array, sample_rows, spans, stable_order
from lsml_dask.compute.tables import ColumnGroups, Table, WritableTable
from lsml_dask.errors import check_limit
from lsml_dask.features.pca import MAX_WIDTH
from lsml_dask.features.projection import unit_rows
from lsml_dask.feedback.feedback import Feedback, Kind
from lsml_dask.methods.interpolation import Interpolation
from lsml_dask.methods.lsml import separation, sweep
from lsml_dask.methods.lsml.options import KernelLsmlOptions, LocalOptions, LsmlOptions
from lsml_dask.methods.lsml.solves import Problem, Rule, pose, solve_part
from lsml_dask.methods.lsml.targets import averaged_targets, group_targets
from lsml_dask.methods.method import Fit, Method
from lsml_dask.neighbors.space import Space

PULL = 0.99  # what is left of each anchor's own offset keeps the items of one label in an order
MAX_ANCHOR_VALUES = 32_000_000  # anchors × dimensions: their targets are computed in one place
MAX_PAPER_ANCHORS, MAX_PAPER_WIDTH = 10_000, 256
MAX_ITEMS_ALL_NEIGHBORS = 2_500
_COLUMN_BYTES = 128 << 20  # of one task's columns; smoothing holds three such arrays


@dataclass(frozen=True)
class AffineMaps:
    """Computes A_i and b_i for chosen rows, from the tables of the fit."""

    problem: Problem
    swept: Table
    order: Table
    positions: Array

    def __call__(self, rows: Array) -> tuple[Array, Array]:
        return self.problem.affine_maps(self.positions[rows], self.swept, self.order)


def is_paper(options: LocalOptions) -> bool:
    return isinstance(options, LsmlOptions) and options.mode == "paper"


def check_lsml(length: int, width: int, feedback: Feedback, options: LocalOptions) -> None:
    anchors = len(feedback.anchors)
    check_limit(width, MAX_PAPER_WIDTH if is_paper(options) else MAX_WIDTH, "dimensions for LSML", "Use fewer (--dim).")
    most = MAX_PAPER_ANCHORS if is_paper(options) else MAX_ANCHOR_VALUES // width
    check_limit(anchors, most, f"taught items for LSML in {width} dimensions", "Teach with a sample of them.")
    if options.n_neighbors is None:
        check_limit(length, MAX_ITEMS_ALL_NEIGHBORS, "items with n_neighbors=None", "Give n_neighbors, such as 30.")


def fit_lsml(space: Space, feedback: Feedback, options: LocalOptions) -> Fit:
    paper, anchors, outputs = is_paper(options), feedback.anchors, space.table
    attributes: dict[str, Any] = {"n_frontiers_": 0, "_affine_maps": None}
    notes = ["The paper's mode takes no account of weights."] * (paper and Kind.WEIGHTS in feedback.kinds)
    if (count := len(feedback.dissimilar)) > separation.MAX_PAIRS:
        notes.append(f"It learned from a random {separation.MAX_PAIRS:,} of the {count:,} dissimilar pairs.")
        feedback = feedback.with_dissimilar(sample_rows(count, separation.MAX_PAIRS, space.workspace.seed))
    if len(anchors):
        points = space.table[anchors]
        targets = (group_targets if paper else averaged_targets)(points, feedback)
        if (pull := (1.0 if paper else PULL) if options.pull is None else options.pull) < 1:
            targets = points + pull * (targets - points)
        outputs, attributes = _propagate(space, anchors, targets, feedback.dissimilar, options, displacement=not paper)
    if strength := (0.0 if paper else 0.8) if options.smoothing is None else options.smoothing:
        outputs = _smooth(space, outputs, feedback.dissimilar, strength)
    if not paper and outputs is not space.table and _is_spherical(space):
        outputs = _keep_lengths(space, outputs)
    if len(feedback.dissimilar):
        outputs = _separate(space, outputs, feedback.dissimilar)
    return replace(Fit.local(space, outputs, **attributes), notes=notes)


def embed(space: Space, anchors: Array, targets: Array, dissimilar: Array, options: LocalOptions) -> Fit:
    """Spread targets that are given outright, in any dimension. Nothing is smoothed, so anchors stay on them."""
    outputs, attributes = _propagate(space, anchors, targets, dissimilar, options, displacement=False)
    return Fit.local(space, outputs, residual=0, **attributes)


def _propagate(
    space: Space, anchors: Array, targets: Array, dissimilar: Array, options: LocalOptions, *, displacement: bool
) -> tuple[Table, dict[str, Any]]:
    workspace, paper, dtype = space.workspace, is_paper(options), space.table.dtype
    bandwidth = None
    if isinstance(options, KernelLsmlOptions):
        bandwidth = options.bandwidth if options.kernel == "rbf" else np.inf
    rule = Rule((0.5 if paper else 1.0) if options.lam is None else options.lam, paper, displacement, bandwidth)
    k = options.n_neighbors or space.length
    problem, propagation = pose(space, anchors, targets, dissimilar, rule, k, options.n_anchors)

    links, shares = space.new_table(problem.k, np.int32), space.new_table(problem.k, dtype)
    base = _columns(space, targets.shape[1], dtype)
    workspace.run("local solves", solve_part, space.parts, problem, links, shares, base)

    in_turn = workspace.permute(links, propagation, space.part_rows)
    frontier = workspace.call("frontiers", _frontiers, space.parts, workspace.share(propagation), in_turn)
    del in_turn
    # Within a frontier the order is free. By position, consecutive items read nearly the same rows.
    schedule = stable_order(frontier).astype(np.int32)
    steps = workspace.share(schedule), *(workspace.permute(t, schedule, space.part_rows) for t in (links, shares))
    swept, by_row = _columns(space, targets.shape[1], dtype), workspace.share(space.positions[space.twins])
    workspace.run("sweep", _sweep, list(zip(base.tables, swept.tables, strict=True)), space.parts, *steps, by_row)
    maps = AffineMaps(problem, swept, space.order, space.positions)
    return swept, {"n_frontiers_": int(frontier.max()) + 1, "_affine_maps": maps}


def _columns(space: Space, width: int, dtype: np.dtype[Any]) -> ColumnGroups:
    """A table split so that a few of its columns, for every item, fit in one task."""
    count = min(max(16, width // 8), max(1, _COLUMN_BYTES // (space.length * dtype.itemsize)))
    return ColumnGroups([space.new_table(span.stop - span.start, dtype) for span in spans(width, count)])


def _frontiers(parts: list[slice], positions: Table, links: Table) -> Array:
    frontier = np.zeros(links.shape[0], np.int32)
    for part in parts:
        sweep.number_frontiers(positions[part], links[part], frontier)
    return frontier


def _sweep(
    columns: tuple[Table, WritableTable],
    parts: list[slice],
    schedule: Table,
    links: Table,
    shares: Table,
    by_row: Table,
) -> None:
    values = np.array(columns[0][:])
    for part in parts:
        sweep.sweep(schedule[part], links[part], shares[part], values)
    _write_rows(columns[1], values, by_row, parts)


def _write_rows(out: WritableTable, values: Array, by_row: Table, parts: list[slice]) -> None:
    for part in parts:
        out[part] = values[by_row[part]]


def _smooth(space: Space, table: Table, dissimilar: Array, strength: float) -> Table:
    """Smooth over the graph of `table` itself. The input's graph would pull back what LSML has just parted."""
    workspace, moved = space.workspace, space if table is space.table else Space(space.workspace, table)
    edges = moved.edges(sweep.SMOOTHING_NEIGHBORS, dissimilar)
    if not isinstance(table, ColumnGroups):
        rows, table = table, _columns(space, table.shape[1], table.dtype)
        workspace.run("columns", _copy, space.parts, rows, table)
    out, by_row = _columns(space, table.shape[1], table.dtype), workspace.share(moved.positions[space.twins])
    jobs = list(zip(table.tables, out.tables, strict=True))
    workspace.run("smoothing", _smooth_columns, jobs, space.parts, moved.order, edges, strength, by_row)
    return out


def _copy(part: slice, table: Table, out: WritableTable) -> None:
    out[part] = table[part]


def _smooth_columns(
    columns: tuple[Table, WritableTable], parts: list[slice], order: Table, edges: Table, strength: float, by_row: Table
) -> None:
    start = columns[0][:][order[:]].astype(np.float32, copy=False)
    _write_rows(columns[1], sweep.smooth(start, lambda: (edges[part] for part in parts), strength), by_row, parts)


def _is_spherical(space: Space) -> bool:
    lengths = np.linalg.norm(space.table[sample_rows(space.length, 256, space.workspace.seed)], axis=1)
    return space.width > 2 and bool(np.mean(np.abs(lengths - 1) < 1e-3) > 0.95)


def _keep_lengths(space: Space, table: Table) -> Table:
    """Averaging draws points inside their sphere, where those between two groups would be near to everything."""
    out = space.new_table(space.width, table.dtype)
    space.workspace.run("lengths", _rescale, space.parts, space.table, table, out)
    return out


def _rescale(part: slice, inputs: Table, table: Table, out: WritableTable) -> None:
    out[part] = unit_rows(table[part]) * np.linalg.norm(inputs[part], axis=1, keepdims=True)


def _separate(space: Space, table: Table, dissimilar: Array) -> Table:
    workspace, pairs = space.workspace, space.twins[dissimilar]
    pairs = pairs[pairs[:, 0] != pairs[:, 1]]  # identical items keep one position, whatever is said of them
    if not len(pairs):
        return table
    ends = np.unique(pairs)
    searches = space.cells.nearest_rows, Space(workspace, table).cells.nearest_rows
    points = separation.separate(ends, np.searchsorted(ends, pairs), space.table[ends], table[ends], *searches)
    slot = np.full(space.length, -1, np.int32)
    slot[ends] = np.arange(len(ends))
    out = space.new_table(table.shape[1], table.dtype)
    workspace.run(
        "parting", _patch, space.parts, table, workspace.share(slot[space.twins]), workspace.share(points), out
    )
    return out


def _patch(part: slice, table: Table, slots: Table, points: Table, out: WritableTable) -> None:
    """Copy a part, putting `points[slot]` in place of each row that has a slot."""
    block, slot = np.array(table[part]), slots[part]
    block[slot >= 0] = points[slot[slot >= 0]]
    out[part] = block


LSML = Method(
    LsmlOptions, fit_lsml, Interpolation, check_lsml, is_local=True, uses=Kind.SIMILAR | Kind.DISSIMILAR | Kind.WEIGHTS
)
LSML_PAPER = replace(LSML, presets={"mode": "paper"})
KERNEL_LSML = replace(LSML, options=KernelLsmlOptions)
