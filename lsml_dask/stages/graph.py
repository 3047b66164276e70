"""Find each item's nearest neighbours by features."""

from lsml_dask.neighbors.space import Graph, Space
from lsml_dask.stages.run import Run

GRAPH_NEIGHBORS = 30


def graph(run: Run, space: Space) -> Graph:
    return space.graph(GRAPH_NEIGHBORS)
