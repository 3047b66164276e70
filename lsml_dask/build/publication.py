"""What every way of publishing a run shares: the draft, the manifest and the commit."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from lsml_dask.errors import CommitConflict
from lsml_dask.ingest.inventory import Inventory
from lsml_dask.run.context import Run
from lsml_dask.storage import schema
from lsml_dask.storage.commits import GENERATIONS
from lsml_dask.storage.drafts import Draft
from lsml_dask.storage.folders import MANIFEST
from lsml_dask.storage.generations import Generation
from lsml_dask.storage.manifests import FeedbackRead, GenerationManifest, Inputs, Learning
from lsml_dask.version import __version__


class Origin(NamedTuple):
    """What a generation records of its run, and is known before anything is learned."""

    inputs: Inputs
    feedback: FeedbackRead
    reason: str


@dataclass(frozen=True)
class Publication:
    run: Run
    inventory: Inventory
    origin: Origin
    number: int
    draft: Draft
    began: float = field(default_factory=time.perf_counter)

    def commit(self, learning: Learning, **layout: Any) -> GenerationManifest:
        """`layout` says how the generation is searched, in the manifest's own fields."""
        run, inventory = self.run, self.inventory
        for column, spec in enumerate(schema.SKIPS):
            self.draft.write(spec, [skip[column] for skip in inventory.skips])
        manifest = GenerationManifest(
            **dict(self.origin.inputs),
            **dict(learning),
            **dict(inventory.counts),
            **layout,
            generation=self.number,
            created=time.time(),
            written_by=__version__,
            segments=inventory.segments,
            drift=run.kept.manifest.drift + inventory.counts.changes if run.kept else 0,
            reason=self.origin.reason,
            notes=run.notes,
            seconds=run.seconds | {"publish": round(time.perf_counter() - self.began, 3)},
        )
        self.draft.seal(manifest)
        run.store.make_current(run.head, Generation(run.store.files, self.draft.path), "index")
        return manifest


@contextmanager
def drafted(run: Run, inventory: Inventory, origin: Origin) -> Iterator[Publication]:
    """A generation that fails before it is sealed, or loses its commit, is deleted: no later run could use it."""
    number = run.head.of(run.store.view).latest_generation + 1
    draft = run.store.draft(GENERATIONS, f"{number:06d}-")
    try:
        yield Publication(run, inventory, origin, number, draft)
    except Exception as error:
        with suppress(OSError):
            # After any other fault, a commit that names a sealed folder may have been made all the same.
            if isinstance(error, CommitConflict) or MANIFEST not in run.store.files.children(draft.path):
                run.store.files.delete(draft.path)
        raise
