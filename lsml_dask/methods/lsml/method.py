"""LSML from start to end: targets, local solves, the sweep over frontiers, smoothing, and parting dissimilar pairs."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lsml_dask.arrays import Array, Table, WritableTable, sample_rows
from lsml_dask.errors import check_limit
from lsml_dask.features.pca import MAX_WIDTH
from lsml_dask.features.projection import unit_rows
from lsml_dask.feedback.feedback import Feedback, Kind
from lsml_dask.ids import Lookup
from lsml_dask.methods.interpolation import Interpolation
from lsml_dask.methods.lsml import separation
from lsml_dask.methods.lsml.options import KernelLsmlOptions, LocalOptions, LsmlOptions
from lsml_dask.methods.lsml.regions import smoothed, swept
from lsml_dask.methods.lsml.solves import Problem, Rule, pose
from lsml_dask.methods.lsml.targets import averaged_targets, group_targets
from lsml_dask.methods.method import Fit, Method
from lsml_dask.neighbors.edges import row_hashes
from lsml_dask.neighbors.space import Space

PULL = 0.99  # what is left of each anchor's own offset keeps the items of one label in an order
SMOOTHING = 0.8
MAX_ANCHOR_VALUES = 32_000_000  # anchors × dimensions: their targets are computed in one place
MAX_PAPER_ANCHORS = 10_000
MAX_PAPER_WIDTH = 256
MAX_ITEMS_ALL_NEIGHBORS = 2_500


@dataclass(frozen=True)
class AffineMaps:
    """Computes A_i and b_i for chosen rows, from the tables of the fit."""

    problem: Problem
    swept: Table
    order: Table

    def __call__(self, rows: Array) -> tuple[Array, Array]:
        return self.problem.affine_maps(np.argsort(self.order[:])[rows], self.swept)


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
    """Move the anchors to their targets and the other items after them, smooth, and part dissimilar pairs."""
    paper = is_paper(options)
    anchors = feedback.anchors
    moved = None
    attributes: dict[str, Any] = {"n_frontiers_": 0, "_affine_maps": None}
    notes = []
    if paper and Kind.WEIGHTS in feedback.kinds:
        notes.append("The paper's mode takes no account of weights.")
    if (count := len(feedback.dissimilar)) > separation.MAX_PAIRS:
        notes.append(f"It learned from a random {separation.MAX_PAIRS:,} of the {count:,} dissimilar pairs.")
        feedback = feedback.with_dissimilar(sample_rows(count, separation.MAX_PAIRS, space.workspace.seed))
    if len(anchors):
        points = space.table[anchors]
        targets = (group_targets if paper else averaged_targets)(points, feedback)
        pull = _given_or(options.pull, 1.0 if paper else PULL)
        if pull < 1:
            targets = points + pull * (targets - points)
        moved, attributes = _propagate(space, anchors, targets, feedback.dissimilar, options, displacement=not paper)
    if strength := _given_or(options.smoothing, 0.0 if paper else SMOOTHING):
        outputs = smoothed(space, moved, feedback.dissimilar, strength).by_row()
    else:
        outputs = (space if moved is None else space.moved(moved)).by_row()
    if not paper and outputs is not space.table and _is_spherical(space):
        outputs = _keep_lengths(space, outputs)
    if len(feedback.dissimilar):
        outputs = _separate(space, outputs, feedback.dissimilar)
    return replace(Fit.local(space, outputs, **attributes), notes=notes)


def embed(space: Space, anchors: Array, targets: Array, dissimilar: Array, options: LocalOptions) -> Fit:
    """Spread targets that are given outright, in any dimension. Nothing is smoothed, so anchors stay on them."""
    moved, attributes = _propagate(space, anchors, targets, dissimilar, options, displacement=False)
    return Fit.local(space, space.moved(moved).by_row(), residual=0, **attributes)


def _given_or(value: float | None, default: float) -> float:
    return default if value is None else value


def _propagate(
    space: Space, anchors: Array, targets: Array, dissimilar: Array, options: LocalOptions, *, displacement: bool
) -> tuple[Table, dict[str, Any]]:
    """Return where each item goes, by position, and the estimator's attributes."""
    paper = is_paper(options)
    bandwidth = None
    if isinstance(options, KernelLsmlOptions):
        bandwidth = options.bandwidth if options.kernel == "rbf" else np.inf
    rule = Rule(_given_or(options.lam, 0.5 if paper else 1.0), paper, displacement, bandwidth)
    k = options.n_neighbors or space.length
    problem = pose(space, anchors, targets, dissimilar, rule, k, options.n_anchors)
    table, frontiers = swept(space, problem)
    maps = AffineMaps(problem, table, space.cells.order)
    return table, {"n_frontiers_": frontiers, "_affine_maps": maps}


def _is_spherical(space: Space) -> bool:
    lengths = np.linalg.norm(space.table[sample_rows(space.length, 256, space.workspace.seed)], axis=1)
    return space.width > 2 and bool(np.mean(np.abs(lengths - 1) < 1e-3) > 0.95)


def _keep_lengths(space: Space, table: Table) -> Table:
    """Give each row its input's length again.

    Averaging draws points inside their sphere, where those between two groups would be near to everything.
    """
    out = space.new_table(table.dtype, space.width)
    space.workspace.run("lengths", _rescale, space.parts, space.table, table, out)
    return out


def _rescale(part: slice, inputs: Table, table: Table, out: WritableTable) -> None:
    out[part] = unit_rows(table[part]) * np.linalg.norm(inputs[part], axis=1, keepdims=True)


def _separate(space: Space, table: Table, dissimilar: Array) -> Table:
    """Return the table with the ends of dissimilar pairs pushed apart."""
    rows, pairs = np.unique(dissimilar.ravel(), return_inverse=True)
    inputs = space.table[rows]
    hashes = row_hashes(inputs)
    pairs = Lookup.of(hashes).first_rows()[pairs.reshape(-1, 2)]
    pairs = pairs[pairs[:, 0] != pairs[:, 1]]  # identical items keep one position, whatever is said of them
    if not len(pairs):
        return table
    workspace = space.workspace
    ends = np.unique(pairs)
    searches = space.nearest_rows, Space(workspace, table).nearest_rows
    points = separation.separate(rows[ends], np.searchsorted(ends, pairs), inputs[ends], table[rows[ends]], *searches)
    out = space.new_table(table.dtype, table.shape[1])
    shared = map(workspace.share, (hashes[ends], points))
    workspace.run("parting", _patch, space.parts, space.table, table, *shared, out)
    return out


def _patch(part: slice, inputs: Table, table: Table, hashes: Table, points: Table, out: WritableTable) -> None:
    """Copy a part, putting one of `points` in place of each row whose input has that point's hash."""
    block = np.array(table[part])
    slot = Lookup.of(hashes[:]).exact(row_hashes(inputs[part]))
    block[slot >= 0] = points[slot[slot >= 0]]
    out[part] = block


LSML = Method(
    LsmlOptions, fit_lsml, Interpolation, check_lsml, is_local=True, uses=Kind.SIMILAR | Kind.DISSIMILAR | Kind.WEIGHTS
)
LSML_PAPER = replace(LSML, presets={"mode": "paper"})
KERNEL_LSML = replace(LSML, options=KernelLsmlOptions)
