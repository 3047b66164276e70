"""Sort the features into cells, and find each item's neighbours if the chain begins by needing them."""

from lsml_dask.neighbors.sorting import Cells
from lsml_dask.neighbors.space import Space
from lsml_dask.ingest.inventory import Inventory
from lsml_dask.run.context import Run

GRAPH_NEIGHBORS = 30


def graph(run: Run, inventory: Inventory, space: Space) -> Cells:
    if not run.kept and run.chain and run.chain[0].method.is_local and len(inventory.feedback.anchors):
        space.graph(GRAPH_NEIGHBORS)
    return space.cells
