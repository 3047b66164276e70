"""`lsml forget`: write the history again without the items, commit that once, and delete all that held them."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np

from lsml_dask.build.place import without_items
from lsml_dask.compute.workspace import Workspace
from lsml_dask.erase.scrubbing import Scrubber, erased_rows, is_spared, is_tainted, other_globs
from lsml_dask.erase.traces import Traces, find_traces, forgotten_items
from lsml_dask.errors import InputError, LsmlError
from lsml_dask.index.editions import items_of
from lsml_dask.index.exclusions import stored_exclusions, with_exclusions
from lsml_dask.index.publishing import Publication, publishing
from lsml_dask.numbering import Numbering
from lsml_dask.storage import clicks
from lsml_dask.storage.commits import (
    DELTAS,
    EXCLUSIONS,
    GENERATIONS,
    SEGMENTS,
    TABLES,
    VIEWS,
    WORK,
    Commit,
    highest_number,
    numbered,
)
from lsml_dask.storage.generations import Generation
from lsml_dask.storage.manifests import Account
from lsml_dask.storage.overlap import overlapped
from lsml_dask.storage.runs import announced, live_runs
from lsml_dask.storage.sealed import Document, read_sealed, seal
from lsml_dask.storage.store import Store

log = logging.getLogger(__name__)

_PASSES = 3


@dataclass(frozen=True)
class Erasure:
    """What forgetting some items takes. Nothing has been changed yet."""

    store: Store
    head: Commit
    names: Sequence[str]
    traces: Traces
    root: str  # what the ids in a table are relative to
    tainted: set[str]  # the folders that are needed, and hold any of the items
    unneeded: set[str]  # those that no generation needs, and that may
    batches: dict[str, Document]  # of clicks that name them: what is to stay of each file
    rewritten: dict[str, list[int]]  # by view, the generations that are written again
    dropped: dict[str, list[int]]  # and those that go, since they hold no other item

    @property
    def is_done(self) -> bool:
        """Tell whether the store knows that the items are forgotten, and holds nothing of them."""
        globs = stored_exclusions(self.store, self.head)
        is_recorded = set(self.traces.items) <= set(self.head.forgotten) and other_globs(globs, self.traces) == globs
        return is_recorded and not (self.tainted or self.unneeded or self.batches)


def plan_erasure(store: Store, names: Sequence[str]) -> Erasure:
    """Find all that the store holds of these items."""
    head = store.published()
    with store.racing(head, "forget"):
        return _plan(store, head, names)


def _plan(store: Store, head: Commit, names: Sequence[str]) -> Erasure:
    traces = find_traces(store, head, names)
    kept = {name: [store.at(entry.path) for entry in view.kept] for name, view in head.all_views.items()}
    root = next(iter(store.current_generations(head).values())).manifest.root
    needed = sorted({path for generations in kept.values() for each in generations for path in each.references()})
    tainted = set(compress(needed, overlapped(lambda path: is_tainted(store, path, traces, root), needed)))
    in_use = {*needed, head.exclusions, *(view.clicks for view in head.all_views.values())}
    folders = store.folders(GENERATIONS, DELTAS, SEGMENTS, TABLES, EXCLUSIONS, VIEWS)
    # Some object stores go on listing a folder whose files have all been deleted.
    others = [path for path in folders if path not in in_use and any(store.files.walk(path))]
    # What is condemned stays so, since the command that condemned it may still be deleting it.
    adoptable = [path for path in others if path not in head.condemned]
    spared = compress(adoptable, overlapped(lambda path: is_spared(store, path, traces), adoptable))

    rewritten: dict[str, list[int]] = {}
    dropped: dict[str, list[int]] = {}
    for name, generations in kept.items():
        for generation in (each for each in generations if tainted.intersection(each.references())):
            manifest = generation.manifest
            is_emptied = len(erased_rows(generation, traces)) == manifest.items
            if is_emptied and manifest.generation == head.of(name).generation:
                raise InputError(
                    f"That would leave the view {name!r} with no item. Drop the view, or delete the store."
                )
            (dropped if is_emptied else rewritten).setdefault(name, []).append(manifest.generation)
    batches = _batches_without(store, head, traces)
    return Erasure(store, head, names, traces, root, tainted, set(others) - set(spared), batches, rewritten, dropped)


def _batches_without(store: Store, head: Commit, traces: Traces) -> dict[str, Document]:
    folders = [view.clicks for view in head.all_views.values()]
    keys = [numbered(folder, n + 1) for folder in folders for n in range(highest_number(store.files, folder))]
    batches = dict(zip(keys, overlapped(lambda key: read_sealed(store.files, key), keys), strict=True))
    left = {
        key: clicks.without(batch, lambda name: bool(traces.are_named([name])[0])) for key, batch in batches.items()
    }
    return {key: batch for key, batch in left.items() if batch != batches[key]}


def erase(erasure: Erasure) -> None:
    """Carry an erasure out, and look through the store again until nothing of the items is found."""
    store = erasure.store
    _clear_work(store)
    for _ in range(_PASSES):
        if not erasure.is_done:
            _rewrite(erasure)
        # A run that began meanwhile will lose its commit, but may still write copies, even behind the search.
        _clear_work(store)
        erasure = plan_erasure(store, erasure.names)
        if erasure.is_done:
            return
    raise LsmlError(f"{store.url} still holds traces of these items, since something keeps writing them. Run again.")


def _clear_work(store: Store) -> None:
    """Delete the scratch files of all runs, or refuse to go on if one of them is alive."""
    folders = store.folders(WORK)  # listed first, so that the owner of each is seen
    if running := live_runs(store):
        raise LsmlError(
            f"A run ({running.popitem()[1]}) is writing to this store, and may hold copies. Let it end first, and "
            "run this again."
        )
    for path in folders:
        store.files.delete(path)


def _rewrite(erasure: Erasure) -> None:
    store = erasure.store
    head = erasure.head
    traces = erasure.traces
    with announced(store), store.racing(head, "forget"), publishing(store, head, "forget") as publication:
        scrubber = Scrubber(publication, traces, erasure.tainted, erasure.root)
        current: list[Generation] = []
        history: dict[str, str | None] = {}
        for name, view in head.all_views.items():
            history |= {view.path_of(number): None for number in erasure.dropped.get(name, [])}
            for number in erasure.rewritten.get(name, []):
                generation = store.at(view.path_of(number))
                clean = _without_them(publication, scrubber, generation)
                history[generation.path] = clean.path
                if number == view.generation and clean.manifest.items < generation.manifest.items:
                    current.append(_successor(publication, clean, generation.manifest.items - clean.manifest.items))

        # Clicks belong to no commit. They go first, since a page reads them again when it sees the commit.
        for key, batch in erasure.batches.items():
            store.files.write(key, seal(batch))
        store.files.sync(erasure.batches)

        state = with_exclusions(publication, other_globs(stored_exclusions(store, head), traces))
        paths = [kept.path for view in head.all_views.values() for kept in view.kept]
        before = {path for generation in map(store.at, paths) for path in generation.references()}
        after = [*current, *map(store.at, filter(None, (history.get(path, path) for path in paths)))]
        replaced = before - {path for generation in after for path in generation.references()}
        replaced |= {head.exclusions} if state and head.exclusions else set()
        condemned = sorted(replaced | erasure.unneeded)
        others = [item for item in head.forgotten if not set(item.keys) & {k for new in traces.items for k in new.keys}]
        forgotten = (*others, *traces.items)
        publication.commit(current, history, condemned=tuple(condemned), forgotten=forgotten, view=None, **state)
    for path in condemned:
        store.files.delete(path)


def _without_them(publication: Publication, scrubber: Scrubber, generation: Generation) -> Generation:
    """Write a kept generation again, under its own number and with its own account, without the items."""
    items = Numbering.of(np.sort(items_of(generation)[erased_rows(generation, scrubber.traces)]))
    copy = scrubber.generation(generation)
    manifest = copy.manifest
    facts = manifest.model_dump(include={*Account.model_fields, "generation", "created"} - {"items", "drift"})
    if manifest.model in scrubber.bent:
        log.warning("The view %r places new items less exactly until it is refitted. Run `lsml index`.", manifest.view)
        facts["drift"] = manifest.drift + generation.fitted.manifest.items
    return without_items(Workspace(), publication, copy, items, **facts)


def _successor(publication: Publication, generation: Generation, removed: int) -> Generation:
    """Write the generation once more under a new number, by which its readers see that it has changed."""
    return without_items(Workspace(), publication, generation, Numbering.none(0), removed=removed)


def remember(store: Store, names: Sequence[str]) -> Commit:
    """Let later runs index these items again."""
    head = store.published()
    items = forgotten_items(store, head, names)
    changes = {"forgotten": tuple(item for item in head.forgotten if item not in items), "view": None}
    return store.commit(head, "remember", lambda state: state.model_copy(update=changes))
