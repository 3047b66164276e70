"""Note which items get new ids in a run or a rollback, so that their feedback follows them."""

import time
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from lsml_dask.arrays import Array
from lsml_dask.compute.workspace import Workspace
from lsml_dask.errors import DamagedStore
from lsml_dask.ids import keys_of
from lsml_dask.index.editions import Inventory, rows_in_order
from lsml_dask.index.taught import published_feedback
from lsml_dask.ingest.recognising import Changes, changes_since
from lsml_dask.numbering import Numbering
from lsml_dask.run.context import Run
from lsml_dask.storage import clicks, schema
from lsml_dask.storage.aliases import Aliases
from lsml_dask.storage.generations import Generation
from lsml_dask.storage.manifests import Recipe
from lsml_dask.storage.store import Store


@dataclass(frozen=True)
class Return:
    """Items that the last generation lacks, and an earlier one had."""

    items: Array
    earlier: Generation
    rows: Array  # there


def find_returns(run: Run, inventory: Inventory, recipe: Recipe, changes: Changes, decoded: int) -> list[Return]:
    """Look for tonight's new files in the older generations, latest first, if any of them needed no decoding."""
    sought = changes.old_rows.missing()
    reused = len(changes.lineage.recognised.missing()) - decoded
    if run.trusted is None or recipe.item_shape:
        return []
    returns = []
    for kept in reversed(run.head.of(run.store.view).kept):
        if reused <= 0 or not len(sought):
            break
        if kept.path == run.trusted.path:
            continue
        with suppress(DamagedStore):  # tonight's generation needs nothing of it
            earlier = run.store.at(kept.path)
            rows = changes_since(run.workspace, earlier, inventory, recipe).lineage.recognised.take(sought)
            returns.append(Return(sought.take(rows.present())[:], earlier, rows.numbers()[:]))
            reused -= len(rows.present())
            sought = sought.take(rows.missing())
    return [found for found in returns if len(found.items)]


def aliases_so_far(run: Run) -> Aliases:
    """Return the view's aliases. A new view takes those of the first, since it may be given the same files."""
    others = run.store.current_generations(run.head).values()
    try:
        last = run.previous or next(iter(others), None)
        return last.aliases if last else Aliases()
    except DamagedStore:
        if not run.request.repair:
            raise
        return Aliases()


def aliases_tonight(run: Run, inventory: Inventory, changes: Changes, returns: list[Return]) -> Aliases:
    aliases = aliases_so_far(run)
    if run.previous is None:
        return aliases
    return _with_renames(run.store, aliases, run.previous, inventory, changes, returns)


def aliases_after_rollback(workspace: Workspace, store: Store, current: Generation, target: Generation) -> Aliases:
    """Going back to the target's ids is one more rename. What was said under the later ids then follows it too."""
    try:
        inventory = Inventory.of(target)
        changes = changes_since(workspace, current, inventory, target.manifest.recipe)
        back = changes.old_rows.missing()
        returns = [Return(back[:], target, rows_in_order(target).take(back)[:])] if len(back) else []
        return _with_renames(store, current.aliases, current, inventory, changes, returns)
    except DamagedStore:  # which is a good reason to roll back
        return target.aliases


def _with_renames(
    store: Store, aliases: Aliases, last: Generation, inventory: Inventory, changes: Changes, returns: list[Return]
) -> Aliases:
    """Add the renames since the last generation, and those of items that are back under another id."""
    renames = [np.empty((0, 2), np.uint64)]
    if len(changes.renamed):
        before = last[schema.KEYS][changes.old_rows[changes.renamed[:]]]
        renames.append(np.column_stack([before, inventory.column(schema.KEYS, changes.renamed)[:]]))
    for found in returns:
        before = aliases.follow(found.earlier[schema.KEYS][found.rows], found.earlier.manifest.created)
        after = inventory.column(schema.KEYS, Numbering.of(found.items))[:]
        is_given_up = (before != after) & (last.rows_of(before) < 0)
        renames.append(np.column_stack([before, after])[is_given_up])
    before, after = np.concatenate(renames).T
    aliases = aliases.renamed(before, after, time.time())
    # A file's row for an id that is in use again means the item that has it now. Deleting a row of an array passes on
    # the number of every later one, so such an alias is kept only if the item had feedback under it.
    is_reused = np.isin(aliases.earlier, after)
    if not is_reused.any():
        return aliases
    return aliases.where(~is_reused | np.isin(aliases.earlier, _keys_with_feedback(store, last.fitted)))


def _keys_with_feedback(store: Store, fitted: Generation) -> Array:
    entries = clicks.read_batches(store, 1, clicks.count_batches(store))
    taught = fitted[schema.KEYS][published_feedback(fitted).taught]
    return np.concatenate([keys_of(name for entry in entries for name in entry.ids), taught])
