"""A generation: one immutable result of a run."""

from typing import NamedTuple

from lsml_dask.storage import schema
from lsml_dask.storage.folders import Folder
from lsml_dask.storage.manifests import GenerationManifest


class Skip(NamedTuple):
    id: str
    reason: str
    stamp: int = 0  # the file is not tried again while it has this stamp; with 0, it is tried on every run


class Generation(Folder[GenerationManifest]):
    declared = GenerationManifest

    @property
    def fitted(self) -> "Generation":
        """The generation that holds the fitted chain: this one, unless it was made without a refit."""
        return self if self.refitted else Generation(self.files, self.manifest.model)

    @property
    def refitted(self) -> bool:
        return self.manifest.model == self.path

    def references(self) -> list[str]:
        """Every folder that it needs: itself, the one that holds its chain, and its segments."""
        return list(dict.fromkeys([self.path, self.manifest.model, *(s.path for s in self.manifest.segments)]))

    def skips(self) -> list[Skip]:
        return [Skip(*entry) for entry in zip(*(self[spec][:].tolist() for spec in schema.SKIPS), strict=True)]
