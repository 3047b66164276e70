"""Fit a view's PCA: decide how wide each facet may be, and refuse rows that would ruin it."""

from functools import partial
from operator import itemgetter

import numpy as np

from lsml_dask.arrays import Table
from lsml_dask.build.assignment import Assignment
from lsml_dask.compute.tables import Derived
from lsml_dask.errors import InputError
from lsml_dask.features.fitting import Wanted, fit_reduction
from lsml_dask.features.outliers import find_outliers
from lsml_dask.features.reduction import Reduction
from lsml_dask.features.width import WIDTHS
from lsml_dask.methods.lsml.method import MAX_ANCHOR_VALUES
from lsml_dask.storage import schema
from lsml_dask.storage.manifests import GenerationManifest, Recipe

_PAPER_DIMS = {"ccv": 60}  # by extractor
_RUINOUS = 1000  # times as far out as nine rows in ten


def fresh_reduction(task: Assignment, descriptors: Table) -> Reduction:
    """Fit each facet's PCA, at the width that was asked for, or that the view has, or else that the data need."""
    inputs = task.edition.inputs
    settled = _settled_dims(task.last_fit, inputs.recipe) if task.last_fit else {}
    most = np.clip(MAX_ANCHOR_VALUES // max(len(task.edition.feedback.anchors), 1), WIDTHS[0], WIDTHS[-1])
    wanted = []
    for facet, columns in zip(inputs.recipe.facets, inputs.recipe.columns.values(), strict=True):
        default = settled.get(facet.name) or _PAPER_DIMS.get(facet.extractor)
        dim = default if inputs.dim is None else inputs.dim
        wanted.append(Wanted(facet.name, slice(*columns.indices(descriptors.shape[1])[:2]), dim, int(most)))
    cosine = bool(task.settings.cosine)
    # The descriptors of files and unit vectors are bounded, and no row harms plain distance with no PCA.
    is_checked = inputs.recipe.item_shape and not cosine and (inputs.dim != 0 or task.chain != [])
    check = partial(_check_rows, task, descriptors) if is_checked else None
    return fit_reduction(task.workspace, descriptors, wanted, cosine=cosine, check=check)


def _settled_dims(fitted: GenerationManifest, recipe: Recipe) -> dict[str, int | None]:
    """Return the width that each facet of the last fit had by default."""
    if fitted.settings.get("dim") is not None or fitted.recipe.item_shape != recipe.item_shape:
        return {}
    facts = fitted.reduction.get("facets", [{"dim": fitted.dim}])
    return {facet.name: fact["dim"] for facet, fact in zip(fitted.recipe.facets, facts, strict=True)}


def _check_rows(task: Assignment, descriptors: Table, columns: slice, variance: float) -> None:
    """Warn of rows that outweigh all the others in these columns, or refuse them."""
    facet = Derived(itemgetter((slice(None), columns)), descriptors)
    if (found := find_outliers(task.workspace, facet, variance)) is None:
        return
    (ids,) = task.edition.inventory.gathered(task.workspace, schema.IDS)
    row = slice(found.row, found.row + 1)
    fault = (
        f"{task.edition.inputs.source}: the row with the id {ids[row][0]!r} holds {facet[row][0, found.column]:.10g} "
        f"in column {columns.start + found.column}, and lies {found.times:.3g} times as far out as nine rows in ten. "
        f"Rows that are far out: {found.far:,}. They outweigh all the others in PCA and in learning."
    )
    if found.times >= _RUINOUS:
        raise InputError(f"{fault} Remove or mend them, or do without both: --dim 0 --method none.")
    task.note(f"{fault} If they hold codes for missing values, remove or mend them.")
