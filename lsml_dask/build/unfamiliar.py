"""Notice new items of a kind that the fit never saw.

Placing sends an item where its nearest fitted items went. Items of a new kind belong with each other instead, and would
be scattered among the old kinds, with worse neighbours than if nothing had been learned. Only a refit mends that.
"""

import numpy as np

from lsml_dask.arrays import Array, Table, sample_rows
from lsml_dask.features.projection import has_unit_rows
from lsml_dask.index.chain import StoredChain
from lsml_dask.index.stored import StoredIndex
from lsml_dask.methods.interpolation import NEIGHBORS, count_originals
from lsml_dask.neighbors.nearest import as_points, exact_nearest
from lsml_dask.settings import Settings
from lsml_dask.storage.generations import Generation

_SAMPLE = 4096  # of the new items
_QUERIES = 128  # of that sample
_FEWEST = 3  # strangers among the queries


def are_unfamiliar(descriptors: Table, generation: Generation) -> bool:
    """Tell whether some of these new items are too unlike those of the generation's fit to be placed by it."""
    if not descriptors.shape[0]:
        return False
    chain = StoredChain(generation)
    sample = descriptors[sample_rows(descriptors.shape[0], _SAMPLE, 0)]
    # Without --cosine, a fit scales vectors only because all of its own had unit length. It would distort others.
    are_unit = all(has_unit_rows(sample[:, part.columns]) for part in chain.reduction.parts if part.to_unit)
    if not are_unit and not Settings(**chain.generation.manifest.settings).cosine:
        return True
    if not chain.generation.manifest.steps:
        return False
    return _count_strangers(as_points(chain.reduction.apply(sample)), chain, generation) >= _FEWEST


def _count_strangers(features: Array, chain: StoredChain, generation: Generation) -> int:
    """Count the queries that have more unseen items than fitted ones among their nearest, and are no item's copy."""
    queries = features[sample_rows(len(features), _QUERIES, 0)]
    fitted = indexed = chain.index(0).index.nearest(queries, NEIGHBORS)
    if not generation.refitted:  # the items that earlier runs placed count too
        indexed = StoredIndex(generation, 0).index.nearest(queries, NEIGHBORS)
    half = NEIGHBORS // 2
    tonight = exact_nearest(queries, features, min(NEIGHBORS + 1, len(features))).distances[:, 1:]
    everything = np.hstack([indexed.distances, tonight])
    nearer = (everything < fitted.distances[:, :half].max(axis=1, keepdims=True)).sum(axis=1)
    return int(np.count_nonzero((nearer >= NEIGHBORS) & (count_originals(fitted.distances) == 0)))
