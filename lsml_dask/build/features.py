"""From descriptors to features, by PCA."""

from dataclasses import dataclass, replace
from functools import partial

from lsml_dask.arrays import Table, sample_rows
from lsml_dask.compute.workspace import Workspace
from lsml_dask.errors import InputError
from lsml_dask.features.extractor import Extractor
from lsml_dask.features.outliers import find_outliers
from lsml_dask.features.projection import Projection
from lsml_dask.features.reduction import fit_reduction, project
from lsml_dask.neighbors.index import CellIndex
from lsml_dask.neighbors.sorting import Cells
from lsml_dask.neighbors.space import Known, Space
from lsml_dask.numbering import Numbering
from lsml_dask.index.chain import StoredChain
from lsml_dask.index.stored import stored_centroids
from lsml_dask.settings import Settings
from lsml_dask.ingest.inventory import Inventory
from lsml_dask.run.refitting import changed_settings
from lsml_dask.run.context import Run
from lsml_dask.storage import schema
from lsml_dask.storage.generations import Generation
from lsml_dask.storage.manifests import Recipe

_RUINOUS = 1000


@dataclass(frozen=True)
class Features:
    reduction: Projection
    space: Space
    reused: Generation | None  # holds this very space, sorted by cell


def features(run: Run, inventory: Inventory, extractor: Extractor | None, recipe: Recipe) -> Features:
    (descriptors,) = inventory.gathered(run, schema.DESCRIPTORS)
    if extractor:
        run.note(extractor.advice(descriptors[sample_rows(inventory.counts.items, 64, 0)]))
    reused = _reusable(run, inventory, recipe)
    kept = run.kept or reused
    # An image file's descriptors are bounded, and plain distance with no PCA is harmed by no row.
    check = (
        partial(_check_rows, run, inventory, descriptors)
        if recipe.item_shape and (run.dim or run.chain != [])
        else None
    )
    reduction = StoredChain(kept).reduction if kept else fit_reduction(run.workspace, descriptors, run.dim, check)
    grid, known = (
        extractor.grid if extractor and not run.dim else None,
        _known(run.workspace, reused) if reused else None,
    )
    return Features(
        reduction, Space(run.workspace, project(run.workspace, descriptors, reduction), grid, known), reused
    )


def _check_rows(run: Run, inventory: Inventory, descriptors: Table, variance: float) -> None:
    if (found := find_outliers(run.workspace, descriptors, variance)) is None:
        return
    (ids,), own = inventory.gathered(run, schema.IDS), slice(found.row, found.row + 1)
    fault = (
        f"{run.source}: the row with the id {ids[own][0]!r} holds {descriptors[own][0, found.column]:.10g} in column "
        f"{found.column}, and lies {found.times:.3g} times as far out as nine rows in ten. Rows that are far out: "
        f"{found.far:,}. They outweigh all the others in PCA and in learning."
    )
    if found.times >= _RUINOUS:
        raise InputError(f"{fault} Remove or mend them, or do without both: --dim 0 --method none.")
    run.note(f"{fault} If they hold codes for missing values, remove or mend them.")


def _reusable(run: Run, inventory: Inventory, recipe: Recipe) -> Generation | None:
    """The last fit, if this one has the same items in the same order, and would find the same cells for them."""
    previous = run.trusted
    if previous is None or run.kept or previous.base is not previous.fitted or len(previous.slots):
        return None
    fitted, same_items = previous.fitted, inventory.old_rows.equals(Numbering.counting(previous.manifest.items))
    same_graph = Settings(**fitted.manifest.settings).overrides.get("graph") == run.settings.overrides.get("graph")
    same_features = set(changed_settings(run, recipe, fitted.manifest)) <= {"method", "set"}
    return fitted if same_items and same_graph and same_features and schema.ORDER in fitted else None


def _known(workspace: Workspace, fitted: Generation) -> Known:
    graph, rows, starts, ranks = (
        s.under(schema.space_group(0)) for s in (schema.GRAPH, schema.ROWS, schema.STARTS, schema.PROBE_RANKS)
    )
    neighbors = fitted[graph] if fitted.keys_of(graph) else None
    if (centroids := stored_centroids(fitted, 0)) is None:
        return Known(None, neighbors)
    centroids = replace(centroids, vectors=workspace.share(centroids.vectors))
    index = CellIndex(fitted[schema.vectors_of(0)], fitted[starts][:], centroids)
    return Known(Cells(index, fitted[rows], fitted[ranks][:]), neighbors)
