"""Go back to a kept generation: to all of it, or to its learning alone."""

from dataclasses import dataclass, replace

import numpy as np

from lsml_dask.arrays import Table
from lsml_dask.build.place import place, without_items
from lsml_dask.compute.workspace import Workspace
from lsml_dask.errors import DamagedStore, InputError
from lsml_dask.index.editions import Edition
from lsml_dask.index.exclusions import excluded_items, stored_exclusions, with_exclusions
from lsml_dask.index.publishing import Publication, publishing
from lsml_dask.index.taught import published_feedback
from lsml_dask.ingest.facets import same_facets
from lsml_dask.ingest.recognising import changes_since
from lsml_dask.run.context import open_workspace
from lsml_dask.run.journal import Journal, StageProgress
from lsml_dask.run.remembered import OF_THE_ITEMS, Resolved
from lsml_dask.run.renames import aliases_after_rollback
from lsml_dask.settings import Request, Settings
from lsml_dask.storage import schema
from lsml_dask.storage.generations import Generation
from lsml_dask.storage.manifests import Account
from lsml_dask.storage.sealed import damaged
from lsml_dask.storage.store import Store


@dataclass(frozen=True)
class RolledBack:
    """What a rollback did. `lsml rollback --json` prints it."""

    generation: int  # that is now current. It is a new one, unless the kept one could serve as it is.
    commit: int
    returned: int | None  # ids that are back in the index; None if the last generation is too damaged to tell
    left: int | None  # and ids that are no longer in it


def rollback(
    store: Store,
    number: int,
    *,
    learning_only: bool = False,
    request: Request | None = None,
    progress: StageProgress | None = None,
) -> RolledBack:
    """Make generation `number` current again or, with `learning_only`, give today's items its fit.

    What has been excluded since stays out. `request` says where the tasks run.
    """
    head = store.published()
    state = store.state(head)
    target = store.at(state.path_of(number))
    current = store.at(state.path_of(state.generation))
    for path in target.references():
        for fault in store.folder(path).faults():
            raise damaged(store.files, target.path, f"cannot be made current: {fault}")
    resolved = Resolved.of(Settings(**target.manifest.settings))
    with (
        open_workspace(store, head, request or Request(), resolved, None, {}) as workspace,
        publishing(store, head, "rollback") as publication,
        Journal(workspace, progress).stage("place"),
    ):
        globs = stored_exclusions(store, head)
        if learning_only:
            target = _relearned(workspace, publication, target, current)
        else:
            target = _restored(workspace, publication, target, current, globs)
        returned, left = _differences(workspace, current, target)
        commit = publication.commit([target], **with_exclusions(publication, globs))
    return RolledBack(target.manifest.generation, commit.number, returned, left)


def _restored(
    workspace: Workspace, publication: Publication, target: Generation, current: Generation, globs: list[str]
) -> Generation:
    """Return the target as it is or, if items have been excluded or renamed since, a copy that knows of that."""
    excluded = excluded_items(workspace, target, globs)
    aliases = aliases_after_rollback(workspace, publication.store, current, target)
    if not len(excluded) and np.array_equal(aliases.table, target.aliases.table):
        return target
    but = ", without what is now excluded" if len(excluded) else ""
    reason = f"Rolled back to generation {target.manifest.generation}{but}."
    return without_items(workspace, publication, target, excluded, aliases, reason=reason)


def _relearned(workspace: Workspace, publication: Publication, target: Generation, current: Generation) -> Generation:
    """Write a generation with the current items and metadata, and the target's fit, feedback and settings."""
    then = target.manifest
    if not same_facets(then.recipe, current.manifest.recipe):
        raise InputError(
            f"Generation {then.generation} learned from other features ({then.recipe.name}) than today's items have. "
            "Roll back to all of it, and then run `lsml index`."
        )
    today = Edition.of(current)
    changes = changes_since(workspace, target, today.inventory, today.inputs.recipe)
    of_today = OF_THE_ITEMS - {"cosine"} | {"refit"}
    settings = {name: value for name, value in then.settings.items() if name not in of_today}
    settings |= {name: value for name, value in today.inputs.settings.items() if name in of_today}
    read = then.published.model_copy(update={"unmatched": then.published.unmatched + 1})  # some may match again
    drift = then.drift + sum(changes.counts[name] for name in ("added", "changed", "removed"))
    reason = f"Rolled the learning back to generation {then.generation}."
    edition = replace(
        today,
        inputs=today.inputs.model_copy(
            update={
                "settings": settings,
                "dim": then.dim,
                "published": read,
                "rows_read": _rows_read(then.rows_read, today),
            }
        ),
        feedback=published_feedback(target).renumbered(changes.old_rows.inverse(then.items).__getitem__),
        account=Account(
            items=len(today.inventory), added=0, changed=0, removed=0, decoded=0, skipped=0, drift=drift, reason=reason
        ),
    )
    return place(workspace, publication, target, edition, changes.lineage)


def _rows_read(then: dict[str, int], today: Edition) -> dict[str, int]:
    """Count feedback files as they were then, so that they can be put back without seeming to have shrunk."""
    metadata = today.inputs.settings.get("metadata", [])
    return then | {path: rows for path, rows in today.inputs.rows_read.items() if path in metadata}


def _differences(workspace: Workspace, before: Generation, after: Generation) -> tuple[int | None, int | None]:
    """Count the ids that only `after` has, and those that only `before` has."""
    keys = after[schema.KEYS]
    try:
        shared = sum(workspace.map("compare", _count_held, workspace.light_parts(keys), keys, before))
        return after.manifest.items - shared, before.manifest.items - shared
    except DamagedStore:  # which is a good reason to roll back
        return None, None


def _count_held(part: slice, keys: Table, generation: Generation) -> int:
    return int(np.count_nonzero(generation.rows_of(keys[part]) >= 0))
