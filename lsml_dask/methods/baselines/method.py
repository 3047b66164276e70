"""The in-memory baselines, each run as a single task."""

import numpy as np

from lsml_dask.arrays import Array, Table
from lsml_dask.errors import check_limit
from lsml_dask.features.projection import Projection
from lsml_dask.feedback.feedback import Feedback
from lsml_dask.ids import Lookup
from lsml_dask.methods.baselines import llma, lmnn
from lsml_dask.methods.baselines.options import LlmaOptions, LmnnOptions
from lsml_dask.methods.interpolation import Interpolation
from lsml_dask.methods.method import Fit, Method
from lsml_dask.neighbors.edges import row_hashes
from lsml_dask.neighbors.space import Space


def check_lmnn(length: int, width: int, feedback: Feedback, options: LmnnOptions) -> None:
    check_limit(len(feedback.anchors), lmnn.MAX_ANCHORS, "taught items for LMNN", "Use weighted-rca, which scales.")
    check_limit(width, lmnn.MAX_WIDTH, "dimensions for LMNN", "Use fewer (--dim).")


def fit_lmnn(space: Space, feedback: Feedback, options: LmnnOptions) -> Fit:
    mean = np.zeros(space.width)
    matrix = np.eye(space.width)
    if feedback.has_similar:
        mean, matrix = space.workspace.call("LMNN", _lmnn, space.table, feedback, options)
    return Fit.linear(mean, matrix)


def _lmnn(table: Table, feedback: Feedback, options: LmnnOptions) -> tuple[Array, Array]:
    points = table[feedback.anchors]
    return points.mean(axis=0, dtype=np.float64), lmnn.linear_map(points, feedback.groups(), options)


def check_llma(length: int, width: int, feedback: Feedback, options: LlmaOptions) -> None:
    check_limit(length, llma.MAX_ITEMS, "items for LLMA", "Use lsml, which scales.")
    feedback.count_all_similar()


def fit_llma(space: Space, feedback: Feedback, options: LlmaOptions) -> Fit:
    outputs = space.table
    if feedback.has_similar:
        moved = space.workspace.call("LLMA", _llma, space.table, feedback, options)
        outputs = space.workspace.share(moved.astype(np.float32))
    return Fit.local(space, outputs)


def _llma(table: Table, feedback: Feedback, options: LlmaOptions) -> Array:
    points = table[:]
    return llma.adapted(points, feedback.all_similar()[0], options)[Lookup.of(row_hashes(points)).first_rows()]


LMNN = Method(LmnnOptions, fit_lmnn, Projection, check_lmnn)
LLMA = Method(LlmaOptions, fit_llma, Interpolation, check_llma, is_local=True)
