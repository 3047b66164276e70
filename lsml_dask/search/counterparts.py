"""Find the same items in two generations of a view, whatever they were called in each."""

import numpy as np

from lsml_dask.arrays import Array
from lsml_dask.storage import schema
from lsml_dask.storage.generations import Generation


def counterparts(generation: Generation, other: Generation) -> Array:
    """Return, for each row of a generation, the row of the same item in the other, or -1."""
    if generation.manifest.generation > other.manifest.generation:  # only the later one knows of the renames
        backwards = counterparts(other, generation)
        rows = np.full(generation.manifest.items, -1, np.int32)
        rows[backwards[backwards >= 0]] = np.flatnonzero(backwards >= 0)
        return rows
    return other.rows_of(other.aliases.follow(generation[schema.KEYS][:], generation.manifest.created))
