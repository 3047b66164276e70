"""Arrays in memory as a source; and, once they are gone, the items that the store has of them."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from lsml_dask.arrays import Table
from lsml_dask.compute.dask_arrays import is_dask, written
from lsml_dask.compute.tables import Derived, Taken
from lsml_dask.compute.workspace import Workspace
from lsml_dask.errors import InputError
from lsml_dask.numbering import Numbering
from lsml_dask.sources.arrays import ArrayListing, CheckSize, list_shards
from lsml_dask.sources.listing import Batch, Listing, Loaded, as_hashes
from lsml_dask.sources.shards import Contents
from lsml_dask.storage import schema
from lsml_dask.storage.generations import Generation

IN_MEMORY = "<memory>"  # stands for the source in a manifest


@dataclass(frozen=True)
class Arrays:
    rows: Any  # a NumPy or dask array
    ids: list[str] | None


@dataclass(frozen=True)
class _Spilled:
    """A shard that lies in the run's workspace."""

    table: Table
    ids: Table | None
    location: str = "The array"

    @contextmanager
    def open(self) -> Iterator[Contents]:
        ids = self.ids
        yield Contents(self.table.shape, self.table.__getitem__, None if ids is None else lambda at: ids[at].tolist())


def list_given(workspace: Workspace, arrays: Arrays, check: CheckSize) -> ArrayListing:
    table = written(workspace, arrays.rows) if is_dask(arrays.rows) else workspace.share(arrays.rows)
    ids = arrays.ids and workspace.share(np.array([name.encode() for name in arrays.ids]))
    return list_shards(workspace, "The array", "", {"": (_Spilled(table, ids or None), "")}, None, check)


@dataclass(frozen=True)
class _KeptBatch:
    names: Table

    def ids(self) -> list[str]:
        return self.names[:].tolist()

    def load(self, short_side: int, timeout: float) -> Loaded:
        raise InputError("This needs the array itself, which the store does not keep. Give it to build_index again.")


@dataclass(kw_only=True)
class _KeptListing(Listing):
    names: Table

    def batches(self, rows: Numbering, size: int) -> list[tuple[Numbering, Batch]]:
        return [(own, _KeptBatch(Taken(self.names, own))) for own in rows.batches(size)]

    def batch_rows(self, most_images: int | None) -> int:
        return most_images or 65536


def list_kept(workspace: Workspace, generation: Generation) -> Listing:
    """The items of a generation. Their segments serve any run that describes them in the same way."""
    order, shape = generation.source_order().numbers(), generation.manifest.recipe.item_shape
    return _KeptListing(
        workspace=workspace,
        root="",
        old_rows=Numbering.none(len(order)),
        fresh=Taken(Derived(as_hashes, generation[schema.KEYS], generation[schema.STAMPS]), order),
        item_shape=tuple(shape or ()),
        names=Taken(generation[schema.IDS], order),
    )
