"""Arrays in memory as a source; and, once they are gone, the items that the store has of them."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from lsml_dask.arrays import Table
from lsml_dask.compute.dask_arrays import is_dask, written
from lsml_dask.compute.tables import Derived, Taken
from lsml_dask.compute.workspace import Workspace
from lsml_dask.errors import InputError
from lsml_dask.numbering import Numbering
from lsml_dask.sources.arrays import ArrayListing, CheckSize, list_shards
from lsml_dask.sources.listing import Batch, IsKnown, Listing, Loaded, as_hashes
from lsml_dask.sources.shards import Contents
from lsml_dask.storage import schema
from lsml_dask.storage.generations import Generation

IN_MEMORY = "<memory>"  # stands for the source in a manifest


@dataclass(frozen=True)
class Arrays:
    rows: Any  # a NumPy or dask array
    ids: list[str] | None
    facets: dict[str, int] = field(default_factory=dict)  # the width of each column of vectors, if there were several


@dataclass(frozen=True)
class _Spilled:
    """A shard that lies in the run's workspace."""

    table: Table
    ids: Table | None
    facets: dict[str, int]
    location: str = "The array"

    @contextmanager
    def open(self) -> Iterator[Contents]:
        ids = self.ids
        read_ids = None if ids is None else lambda span: ids[span].tolist()
        yield Contents(self.table.shape, self.table.__getitem__, read_ids, self.facets, has_id_column=True)


def list_given(workspace: Workspace, arrays: Arrays, check: CheckSize) -> ArrayListing:
    table = written(workspace, arrays.rows) if is_dask(arrays.rows) else workspace.share(arrays.rows)
    ids = workspace.share(np.array([name.encode() for name in arrays.ids])) if arrays.ids else None
    return list_shards(workspace, "The array", "", {"": (_Spilled(table, ids, arrays.facets), "")}, None, check)


@dataclass(frozen=True)
class _StoredBatch:
    stored_ids: Table

    def ids(self) -> list[str]:
        return self.stored_ids[:].tolist()

    def load(self, short_side: int, timeout: float, is_known: IsKnown | None = None) -> Loaded:
        raise InputError("This needs the array itself, which the store does not keep. Give it to build_index again.")


@dataclass(kw_only=True)
class _StoredListing(Listing):
    stored_ids: Table

    def batches(self, rows: Numbering, size: int) -> list[tuple[Numbering, Batch]]:
        return [(batch, _StoredBatch(Taken(self.stored_ids, batch))) for batch in rows.batches(size)]

    def batch_rows(self, most_images: int | None) -> int:
        return most_images or 65536


def list_kept(workspace: Workspace, generation: Generation) -> Listing:
    """List the items of a generation. Their segments serve any run that describes them in the same way."""
    order = generation.source_order().numbers()
    recipe = generation.manifest.recipe
    has_facets = not recipe.has_pictures and len(recipe.facets) > 1
    return _StoredListing(
        workspace=workspace,
        root="",
        old_rows=Numbering.none(len(order)),
        fresh=Taken(Derived(as_hashes, generation[schema.KEYS], generation[schema.STAMPS]), order),
        item_shape=tuple(recipe.item_shape or ()),
        vector_facets={facet.name: facet.width or 0 for facet in recipe.facets if has_facets},
        has_id_column=True,
        stored_ids=Taken(generation[schema.IDS], order),
    )
