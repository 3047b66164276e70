"""Compare a generation with the one that another program was last given. It knows items by their ids alone."""

from collections.abc import Iterator

import numpy as np

from lsml_dask.arrays import Array, spans
from lsml_dask.storage import schema
from lsml_dask.storage.generations import Generation
from lsml_dask.storage.store import Store

_IDS_A_BATCH = 65_536


def rows_named(generation: Generation, keys: Array) -> Array:
    """Return the row of the item whose present id has each key, or -1. An item's earlier names do not count."""
    rows = generation.rows_of(keys)
    found = np.flatnonzero(rows >= 0)
    rows[found[generation[schema.KEYS][rows[found]] != keys[found]]] = -1
    return rows


def removed_ids(generation: Generation, since: Generation) -> Iterator[list[str]]:
    """Yield, in batches, the ids that `since` has and the generation lacks. The old id of a renamed item is one."""
    gone = np.flatnonzero(rows_named(generation, since[schema.KEYS][:]) < 0)
    for span in spans(len(gone), _IDS_A_BATCH):
        yield [name for name in since[schema.IDS][gone[span]].tolist() if name]  # a forgotten item's id is blank


def was_erased_from(generation: Generation) -> bool:
    """Whether `lsml forget` has run since the generation was made, so that its exports may hold more than it does."""
    store = Store(generation.files, generation.manifest.view)
    for number in range(store.head().number, 0, -1):
        commit = store.read_commit(number)
        if (
            store.view not in commit.all_views
            or commit.of(store.view).latest_generation < generation.manifest.generation
        ):
            return False
        before = store.read_commit(number - 1).of(store.view).latest_generation if number > 1 else 0
        if commit.action == "forget" and before >= generation.manifest.generation:
            return True
    return False
