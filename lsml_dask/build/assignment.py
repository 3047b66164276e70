"""What a refit is asked to do."""

from collections.abc import Callable
from dataclasses import dataclass

from lsml_dask.compute.workspace import Workspace
from lsml_dask.features.extractor import Extractor
from lsml_dask.index.editions import Edition, Lineage
from lsml_dask.methods.chains import Learner
from lsml_dask.settings import Settings
from lsml_dask.storage.generations import Generation
from lsml_dask.storage.manifests import GenerationManifest


@dataclass(frozen=True)
class Assignment:
    workspace: Workspace
    edition: Edition  # the items, their recipe and their feedback. Its drift counts the changes since the last fit.
    extractor: Extractor | None
    settings: Settings
    chain: list[Learner] | None  # None for auto
    previous: Generation | None  # the view's current generation, if it can be trusted
    last_fit: GenerationManifest | None  # of the view, even if its arrays cannot be trusted
    lineage: Lineage  # where the items are in `previous`
    changed_settings: list[str]  # since its fit
    steady: bool  # whether to stay as close to its fit as the feedback allows, and not begin afresh
    note: Callable[[str | None], None]  # warns the user, and keeps the message with the generation
