"""What `--exclude` keeps out. It belongs to the store and to no generation, so it outlasts any rollback."""

from contextlib import suppress
from typing import Any

import numpy as np

from lsml_dask.arrays import Table
from lsml_dask.compute.workspace import Workspace
from lsml_dask.errors import DamagedStore
from lsml_dask.index.editions import Inventory
from lsml_dask.index.publishing import Publication
from lsml_dask.numbering import Numbering
from lsml_dask.sources.exclusions import Exclusions
from lsml_dask.storage import schema
from lsml_dask.storage.commits import EXCLUSIONS, Commit
from lsml_dask.storage.generations import Generation
from lsml_dask.storage.manifests import Manifest
from lsml_dask.storage.store import Store


def stored_exclusions(store: Store, head: Commit) -> list[str]:
    """Return the globs. Until a commit names a folder of them, they are all those that the views last used."""
    if head.exclusions:
        return store.folder(head.exclusions)[schema.GLOBS][:].tolist()
    globs: list[str] = []
    for generation in store.current_generations(head).values():
        with suppress(DamagedStore):  # a repair must be able to start
            globs += generation.manifest.settings.get("exclude", [])
    return list(dict.fromkeys(globs))


def with_exclusions(publication: Publication, globs: list[str]) -> dict[str, Any]:
    """Write the globs if the store does not have them yet, and return what the commit must then say."""
    head = publication.head
    if globs == stored_exclusions(publication.store, head) and (head.exclusions or not globs):
        return {}
    draft = publication.draft(EXCLUSIONS)
    draft.write(schema.GLOBS, globs)
    draft.seal(Manifest())
    return {"exclusions": draft.path}


def excluded_items(workspace: Workspace, generation: Generation, globs: list[str]) -> Numbering:
    """Return the items of a generation, in the source's order, that these globs would have kept out of it."""
    manifest = generation.manifest
    if not (later := [glob for glob in globs if glob not in manifest.settings.get("exclude", [])]):
        return Numbering.none(0)
    exclusions = Exclusions(later, manifest.root)
    inventory = Inventory.of(generation)
    if manifest.recipe.item_shape:  # an array is kept out shard by shard
        shards = [shard for name, shard in manifest.shards.items() if name and exclusions.covers(name)]
        rows = Numbering.of_runs([shard.start for shard in shards], [shard.shape[0] for shard in shards])
        return inventory.listed.take(rows).numbers()
    ids, locations = inventory.gathered(workspace, schema.IDS, schema.LOCATIONS)
    return Numbering.joined(workspace.map("exclude", _covered, workspace.text_parts(ids), ids, locations, exclusions))


def _covered(part: slice, ids: Table, locations: Table, exclusions: Exclusions) -> Numbering:
    names = zip(ids[part].tolist(), locations[part].tolist(), strict=True)
    is_covered = [exclusions.covers(location) or exclusions.covers(name) for name, location in names]
    return Numbering.of(part.start + np.flatnonzero(is_covered))
