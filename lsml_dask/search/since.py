"""Compare a generation with the one that another program was last given. It knows items by their ids alone."""

from collections.abc import Iterator

import numpy as np

from lsml_dask.arrays import spans
from lsml_dask.storage import schema
from lsml_dask.storage.generations import Generation
from lsml_dask.storage.store import Store

_IDS_A_BATCH = 65_536


def removed_ids(generation: Generation, since: Generation) -> Iterator[list[str]]:
    """Yield, in batches, the ids that `since` has and the generation lacks. The old id of a renamed item is one."""
    gone = np.flatnonzero(generation.rows_of(since[schema.KEYS][:]) < 0)
    for span in spans(len(gone), _IDS_A_BATCH):
        yield since[schema.IDS][gone[span]].tolist()


def was_erased_from(generation: Generation) -> bool:
    """Tell whether `lsml forget` has run since the generation was made. Its exports may then hold more than it does."""
    store = Store(generation.files)
    later = store.head()
    while later.number > 1:
        earlier = store.read_commit(later.number - 1)
        if earlier.of(generation.manifest.view).latest_generation < generation.manifest.generation:
            return False
        if later.action == "forget":
            return True
        later = earlier
    return False
