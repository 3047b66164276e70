"""From descriptors to features, by PCA."""

from dataclasses import dataclass

from lsml_dask.arrays import sample_rows
from lsml_dask.features.extractor import Extractor
from lsml_dask.features.projection import Projection
from lsml_dask.features.reduction import fit_reduction, project
from lsml_dask.neighbors.space import Space
from lsml_dask.search.stored import StoredChain
from lsml_dask.stages.ingest import Inventory
from lsml_dask.stages.run import Run
from lsml_dask.storage import schema


@dataclass(frozen=True)
class Features:
    reduction: Projection
    space: Space


def features(run: Run, inventory: Inventory, extractor: Extractor | None) -> Features:
    descriptors = inventory.gathered(run, schema.DESCRIPTORS)
    if extractor:
        run.note(extractor.advice(descriptors[sample_rows(len(inventory.keys), 64, 0)]))
    reduction = StoredChain(run.kept).reduction if run.kept else fit_reduction(run.workspace, descriptors, run.dim)
    grid = extractor.grid if extractor and not run.dim else None
    return Features(reduction, Space(run.workspace, project(run.workspace, descriptors, reduction), grid))
