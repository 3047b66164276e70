"""A generation: one immutable result of a run."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from lsml_dask.arrays import Array
from lsml_dask.ids import Lookup, keys_of
from lsml_dask.numbering import Numbering
from lsml_dask.storage import schema
from lsml_dask.storage.aliases import Aliases
from lsml_dask.storage.earlier import unknown_stamps
from lsml_dask.storage.folders import Folder
from lsml_dask.storage.manifests import DeltaManifest, GenerationManifest
from lsml_dask.storage.slots import Slots
from lsml_dask.storage.tables import KeptTable

FORGOTTEN = "the same content as an item that was forgotten"  # such a skip has its key for an id, and not its name


class Skip(NamedTuple):
    id: str
    reason: str
    stamp: int = 0  # the file is not tried again while it has this stamp; with 0, it is tried on every run

    @property
    def key(self) -> int:
        return int(self.id, 16) if self.reason == FORGOTTEN else int(keys_of([self.id])[0])


class Delta(Folder[DeltaManifest]):
    """A search index and a lookup, as a base has, of the items that one or more runs placed."""

    declared = DeltaManifest

    @property
    def stamps(self) -> Array:
        """Return the stamps of its items, in the order of the lookup."""
        return self[schema.LOOKUP_STAMPS][:] if schema.LOOKUP_STAMPS in self else unknown_stamps(self.manifest.rows)


class Generation(Folder[GenerationManifest]):
    """Has whole arrays, by row, and is searched in layers: a base, and the deltas that were placed since."""

    declared = GenerationManifest

    @property
    def fitted(self) -> "Generation":
        """Return the generation that holds the fitted chain: this one, unless it was made without a refit."""
        return self._other(self.manifest.model)

    @property
    def base(self) -> "Generation":
        return self._other(self.manifest.base or self.path)

    def _other(self, path: str) -> "Generation":
        if path != self.path and path not in self._others:
            self._others[path] = Generation(self.files, path, self.owner)
        return self._others.get(path, self)

    @cached_property
    def _others(self) -> dict[str, "Generation"]:
        return {}

    @property
    def refitted(self) -> bool:
        return self.manifest.model == self.path

    @cached_property
    def deltas(self) -> list[Delta]:
        return [Delta(self.files, delta.path, self.owner) for delta in self.manifest.deltas]

    @cached_property
    def tables(self) -> list[KeptTable]:
        """Open its tables of metadata."""
        return [KeptTable(self.files, path, self.owner) for path in self.manifest.metadata]

    @property
    def layers(self) -> list[Folder]:
        return [self.base, *self.deltas]

    @cached_property
    def slots(self) -> Slots:
        table = self[schema.SLOTS][:] if schema.SLOTS in self else np.empty((0, 2), np.int32)
        return Slots(*np.ascontiguousarray(table.T))

    @cached_property
    def aliases(self) -> Aliases:
        return Aliases(np.asfortranarray(self[schema.ALIASES][:])) if schema.ALIASES in self else Aliases()

    def references(self) -> list[str]:
        """List every folder that it needs, itself first."""
        manifest = self.manifest
        others = [delta.path for delta in manifest.deltas] + [segment.path for segment in manifest.segments]
        others += manifest.metadata + manifest.given_tables
        return list(dict.fromkeys([self.path, manifest.model, manifest.base or self.path, *others]))

    def skips(self) -> list[Skip]:
        return [Skip(*entry) for entry in zip(*(self[spec][:].tolist() for spec in schema.SKIPS), strict=True)]

    def source_order(self) -> Numbering:
        """Return the row of each item that the source listed, in its order; none for one that was left out."""
        runs = self[schema.ORDER][:] if schema.ORDER in self else np.array([[0, self.manifest.items]])
        return Numbering.of_runs(*runs.T)

    def rows_of(self, keys: Array) -> Array:
        """Return the row of each key, or -1."""
        rows = np.full(len(keys), -1, np.int32)
        for layer in self.layers if len(keys) else []:
            slots = slots_in(layer, keys)
            rows = np.maximum(rows, self.slots.rows_of(slots))  # a changed item is gone from all but one layer
        return rows

    def rows_once_called(self, keys: Array, when: float | Array) -> Array:
        """Return the row of the item that had each key at that time, whatever it is called now; or -1."""
        rows = self.rows_of(self.aliases.follow(keys, when))
        lost = np.flatnonzero(rows < 0)  # a page that was left open still shows the old ids
        rows[lost] = self.rows_of(self.aliases.last_bearer(keys[lost]))
        return rows


def slots_in(layer: Folder, keys: Array) -> Array:
    """Return the slot of each key in a base or a delta, even if its item has gone since; or -1."""
    return Lookup(layer[schema.LOOKUP_KEYS], layer[schema.LOOKUP_ROWS]).exact(keys)
