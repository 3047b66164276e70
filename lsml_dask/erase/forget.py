"""`lsml forget`: write what must stay without the items, commit that once, and then delete all that held them."""

import logging
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain, compress
from typing import Any

import numpy as np

from lsml_dask.arrays import Array
from lsml_dask.build.place import nothing_placed
from lsml_dask.erase.scrubbing import holds, scrub_centres, scrub_layer, scrub_segment, scrub_table
from lsml_dask.errors import DamagedStore, InputError, LsmlError
from lsml_dask.ids import SPELLING_MASK, Lookup, keys_of
from lsml_dask.index.deltas import write_changes
from lsml_dask.index.finding import spellings
from lsml_dask.index.gathered import stored_members
from lsml_dask.ingest.compaction import pruned
from lsml_dask.numbering import Numbering
from lsml_dask.storage import schema
from lsml_dask.storage.collect import needed_by
from lsml_dask.storage.commits import DELTAS, GENERATIONS, SEGMENTS, TABLES, WORK, Commit
from lsml_dask.storage.folders import Folder
from lsml_dask.storage.generations import Delta, Generation
from lsml_dask.storage.manifests import Counts, kept_table_of
from lsml_dask.storage.overlap import overlapped
from lsml_dask.storage.runs import announced, live_runs
from lsml_dask.storage.segments import Segment
from lsml_dask.storage.store import Store
from lsml_dask.storage.tables import KeptTable

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Erasure:
    """What forgetting some items takes. Nothing has been changed yet."""

    store: Store
    head: Commit
    keys: Array
    tainted: set[str]  # the folders that hold any of them

    @property
    def dropped(self) -> dict[str, list[int]]:
        """By view, the generations that go. A current one is replaced by one without the items."""
        return {
            name: [k.generation for k in view.kept if self.tainted.intersection(self.store.at(k.path).references())]
            for name, view in self.head.all_views.items()
        }


def plan_erasure(store: Store, names: Sequence[str]) -> Erasure:
    head = store.published()
    needed = needed_by(store, head.all_views.values())
    folders = [store.folder(path) for path in store.folders(SEGMENTS, GENERATIONS, DELTAS)]
    found = _identify(store, head, [folder for folder in folders if folder.path in needed], names)
    if unknown := [name for name in names if name not in found]:
        raise InputError(f"No view or generation holds an item with the id {unknown[0]!r}. Nothing was erased.")
    keys = np.unique(np.array(list(found.values()), np.uint64))

    def is_tainted(folder: Folder) -> bool:
        if folder.path in needed:
            return holds(folder, np.setdiff1d(keys, head.forgotten_keys))
        with suppress(DamagedStore):  # an unfinished folder may hold anything, and only a segment is worth sparing
            return not folder.path.startswith(SEGMENTS) or holds(folder, keys)
        return True

    folders += map(store.folder, store.folders(TABLES))
    tainted = {folder.path for folder in compress(folders, overlapped(is_tainted, folders))}
    erasure = Erasure(store, head, keys, tainted)
    for name, view in head.all_views.items():
        if (current := store.at(view.path_of(view.generation))).manifest.items == (current.rows_of(keys) >= 0).sum():
            raise InputError(f"That would leave the view {name!r} with no item. Drop the view, or delete the store.")
    return erasure


def _identify(store: Store, head: Commit, folders: list[Folder], names: Sequence[str]) -> dict[str, int]:
    """The key of each id that any of the folders holds, or that is forgotten already."""
    roots = {store.at(view.path_of(view.generation)).manifest.root for view in head.all_views.values()}
    meant = {name: [spelling for root in sorted(roots) for spelling in spellings(name, root)] for name in names}
    alike = keys_of(chain.from_iterable(meant.values())) | SPELLING_MASK

    def candidates(folder: Folder) -> Array:
        keys = folder[schema.LOOKUP_KEYS if schema.LOOKUP_KEYS in folder else schema.KEYS][:]
        return keys[np.isin(keys | SPELLING_MASK, alike)]

    lookup = Lookup.of(np.unique(np.concatenate([head.forgotten_keys, *overlapped(candidates, folders)])))
    rows = {name: lookup.find(own) for name, own in meant.items()}
    return {name: int(lookup.keys[own[own >= 0]][0]) for name, own in rows.items() if (own >= 0).any()}


def erase(erasure: Erasure) -> Commit:
    store, head, dropped = erasure.store, erasure.head, erasure.dropped
    if running := live_runs(store):
        raise LsmlError(
            f"A run ({running.popitem()[1]}) is writing to this store, and may hold copies. Let it end first."
        )
    leftovers = store.folders(WORK)
    with announced(store):
        scrubber, views = _Scrubber(store, erasure.keys, erasure.tainted), {}
        for name, view in head.all_views.items():
            if view.generation in dropped[name]:
                number = view.latest_generation + 1
                view = view.switch_to(number, scrubber.successor(store.at(view.path_of(view.generation)), number))
            views[name] = view.keeping(kept for kept in view.kept if kept.generation not in dropped[name])
        needed = {p for view in views.values() for k in view.kept for p in Generation(store.files, k.path).references()}
        replaced = {
            path for path in needed_by(store, head.all_views.values()) if path.startswith((GENERATIONS, DELTAS))
        }
        condemned = tuple(sorted({*head.condemned, *erasure.tainted, *replaced} - needed))
        forgotten = tuple(sorted({*head.forgotten, *(f"{key:016x}" for key in erasure.keys.tolist())}))
        changes = {"condemned": condemned, "forgotten": forgotten, "view": None}
        commit = store.commit(head, "forget", lambda state: state.with_views(views).model_copy(update=changes))
    for path in (*condemned, *leftovers):
        store.files.delete(path)
    return commit


def remember(store: Store, names: Sequence[str]) -> Commit:
    """Let later runs index these items again."""
    head = store.published()
    found = _identify(store, head, [], names)
    if unknown := [name for name in names if name not in found]:
        raise InputError(f"No item with the id {unknown[0]!r} is forgotten.")
    keys = {f"{key:016x}" for key in found.values()}
    changes = {"forgotten": tuple(key for key in head.forgotten if key not in keys), "view": None}
    return store.commit(head, "remember", lambda state: state.model_copy(update=changes))


@dataclass
class _Scrubber:
    store: Store
    keys: Array
    tainted: set[str]
    _copies: dict[str, str] = field(default_factory=dict)
    _bent: set[str] = field(default_factory=set)  # the folders whose chains lost a landmark

    def successor(self, generation: Generation, number: int) -> str:
        """The path of a new generation, which is this one without the items."""
        manifest, order = generation.manifest, generation.source_order()
        gone = Numbering.of(generation.rows_of(self.keys)).numbers()
        order = Numbering.counting(manifest.items).without(gone).take(order)
        old_rows, draft = order.numbers(), self.store.draft(GENERATIONS, f"{number:06d}-")
        segments, members = pruned(manifest.segments, Numbering.of(stored_members(generation)).take(old_rows))
        rows, deltas = write_changes(self.store, draft, generation, old_rows, members, nothing_placed(generation))
        draft.write(schema.ORDER, order.put(order.present(), rows).runs)
        draft.share(generation, [key for spec in schema.SKIPS for key in generation.keys_of(spec)])

        def clean(path: str) -> str:
            return self._clean(path, len(manifest.steps))

        removed, model = manifest.items - len(rows), clean(manifest.model)
        if bent := manifest.model in self._bent:
            log.warning(
                "The view %r places new items less exactly until it is refitted. Run `lsml index`.", manifest.view
            )
        changes: dict[str, Any] = {
            **dict(Counts(items=len(rows), added=0, changed=0, removed=removed, decoded=0, skipped=manifest.skipped)),
            "generation": number,
            "created": time.time(),
            "model": model,
            "base": clean(generation.base.path),
            "deltas": [delta.model_copy(update={"path": clean(delta.path)}) for delta in deltas],
            "segments": [segment.model_copy(update={"path": clean(segment.path)}) for segment in segments],
            "metadata": [self._clean_table(path) for path in manifest.metadata],
            "settings": {name: self._clean_setting(value) for name, value in manifest.settings.items()},
            "drift": manifest.drift + (generation.fitted.manifest.items if bent else removed),
            "side_digest": None,
            "reason": "",
            "seconds": {},
        }
        draft.seal(manifest.model_copy(update=changes))
        return draft.path

    def _clean_table(self, path: str) -> str:
        if path in self.tainted and path not in self._copies:
            draft = self.store.draft(TABLES, path.partition("/")[2][:-16])
            scrub_table(draft, KeptTable(self.store.files, path), self.keys)
            self._copies[path] = draft.path
        return self._copies.get(path, path)

    def _clean_setting(self, value: Any) -> Any:
        """With the clean copy of each table that Python gave."""
        if isinstance(value, list):
            return list(map(self._clean_setting, value))
        path = kept_table_of(value) if isinstance(value, str) else None
        return KeptTable(self.store.files, self._clean_table(path)).location if path else value

    def _clean(self, path: str, steps: int) -> str:
        """The folder itself if it holds none of the items, and otherwise a copy without them."""
        if path in self.tainted and path not in self._copies:
            kind, _, name = path.partition("/")
            draft, files, changes = self.store.draft(kind, name[:-16]), self.store.files, {}
            folder: Folder
            if kind == SEGMENTS:
                scrub_segment(draft, folder := Segment(files, path), self.keys)
            elif kind == DELTAS:
                scrub_layer(draft, folder := Delta(files, path), self.keys, steps)
            else:
                scrub_layer(draft, folder := Generation(files, path), self.keys, steps)
                if scrub_centres(draft, Generation(files, path), self.keys):
                    self._bent.add(path)
                if Generation(files, path).refitted:
                    changes["model"] = draft.path
            draft.share(folder, folder.manifest.files)
            draft.seal(folder.manifest.model_copy(update=changes))
            self._copies[path] = draft.path
        return self._copies.get(path, path)
