"""Copies of folders from which some items are erased. Every other item keeps its slot, row and position."""

from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from lsml_dask.arrays import Array, spans
from lsml_dask.erase.traces import Traces
from lsml_dask.erase.vectors import blank_centres, blank_rows, blank_search_indexes, blank_sketches
from lsml_dask.errors import DamagedStore
from lsml_dask.ids import Lookup
from lsml_dask.index.publishing import Publication
from lsml_dask.index.taught import read_feedback, write_feedback
from lsml_dask.metadata.forgetting import without_mentions
from lsml_dask.metadata.importing import blanked
from lsml_dask.storage import schema
from lsml_dask.storage.commits import DELTAS, SEGMENTS, TABLES
from lsml_dask.storage.drafts import Draft
from lsml_dask.storage.folders import Folder
from lsml_dask.storage.generations import Delta, Generation
from lsml_dask.storage.manifests import GenerationManifest, kept_table_of
from lsml_dask.storage.segments import Segment
from lsml_dask.storage.store import Store
from lsml_dask.storage.tables import KeptTable, encoded, write_kept_table

_BLOCK_ROWS = 1 << 20
_NONE = np.empty(0, np.int64)


def erased_rows(folder: Folder, traces: Traces) -> Array:
    """Return the rows of a segment or a generation that hold any of the items."""
    keys = folder[schema.KEYS]
    stamps = folder[schema.STAMPS]
    blocks = spans(len(keys), _BLOCK_ROWS)
    return np.concatenate([_NONE, *(at.start + np.flatnonzero(traces.cover(keys[at], stamps[at])) for at in blocks)])


def _erased_entries(delta: Delta, traces: Traces) -> Array:
    return np.flatnonzero(traces.cover(delta[schema.LOOKUP_KEYS][:], delta.stamps))


def is_tainted(store: Store, path: str, traces: Traces, root: str) -> bool:
    """Tell whether a folder itself holds anything of the items. `root` is what the ids in a table are relative to."""
    kind = path.partition("/")[0]
    if kind == SEGMENTS:
        return bool(len(erased_rows(store.folder(path), traces)))
    if kind == DELTAS:
        return bool(len(_erased_entries(Delta(store.files, path), traces)))
    if kind == TABLES:
        table = KeptTable(store.files, path)
        parts = map(table.part, range(len(table.manifest.parts)))
        return bool(table.names_any(traces.keys).any()) or any(
            without_mentions(part, traces.keys, root) is not part for part in parts
        )
    generation = store.at(path)
    return bool(
        len(erased_rows(generation, traces))
        or _without_text(generation.manifest, traces) != generation.manifest
        or len(_other_skips(generation, traces)) < generation.manifest.skipped
        or np.isin(generation.aliases.table[:, :2], traces.keys).any()
    )


def is_spared(store: Store, path: str, traces: Traces) -> bool:
    """Tell whether a folder that no generation needs may stay. Only a whole segment is worth that."""
    with suppress(DamagedStore):
        return path.startswith(SEGMENTS) and not is_tainted(store, path, traces, "")
    return False


def _other_skips(generation: Generation, traces: Traces) -> list[Any]:
    skips = generation.skips()
    return [
        skip for skip, is_named in zip(skips, traces.are_named(skip.id for skip in skips), strict=True) if not is_named
    ]


def _without_text(manifest: GenerationManifest, traces: Traces) -> GenerationManifest:
    """Return the manifest without the warnings and the exclusions that name any of the items."""
    settings = dict(manifest.settings)
    if globs := other_globs(settings.pop("exclude", []), traces):
        settings["exclude"] = globs
    notes = [note for note in manifest.notes if not traces.are_mentioned(note)]
    return manifest.model_copy(update={"settings": settings, "notes": notes})


def other_globs(globs: list[str], traces: Traces) -> list[str]:
    """Leave out an exclusion that is one of the ids. The item stays out without it."""
    return [glob for glob, is_named in zip(globs, traces.are_named(globs), strict=True) if not is_named]


@dataclass
class Scrubber:
    """Writes each copy once, however many generations share the folder."""

    publication: Publication
    traces: Traces
    tainted: set[str]
    root: str
    bent: set[str] = field(default_factory=set)  # the copies of fits that lost a landmark
    _copies: dict[str, str] = field(default_factory=dict)

    @cached_property
    def _store(self) -> Store:
        return self.publication.store

    def generation(self, generation: Generation) -> Generation:
        """Return a copy of a kept generation that needs only clean folders. The items' rows are blank, not gone."""
        manifest = generation.manifest
        for layer in (generation.fitted, generation.base):  # a refit's copy is also that of the later ones' base
            if layer.path in self.tainted:
                self._copy_of_layer(layer)
        references = {
            "model": self._copies.get(manifest.model, manifest.model),
            "base": self._copies.get(generation.base.path, generation.base.path),
            "deltas": [entry.model_copy(update={"path": self._clean(entry.path)}) for entry in manifest.deltas],
            "segments": [entry.model_copy(update={"path": self._clean(entry.path)}) for entry in manifest.segments],
            "metadata": list(map(self._clean, manifest.metadata)),
        }
        draft = self._draft_like(generation.path)
        slots = [erased_rows(generation.base, self.traces)]
        slots += [delta[schema.LOOKUP_ROWS][_erased_entries(delta, self.traces)] for delta in generation.deltas]
        blank_sketches(draft, generation, np.concatenate(slots))
        self._seal_generation(draft, generation, erased_rows(generation, self.traces), references, is_layer=False)
        return self._store.at(draft.path)

    def _copy_of_layer(self, generation: Generation) -> None:
        """Copy a generation for those that use it as their base or their fit. They follow none of its references."""
        if generation.path in self._copies:
            return
        draft = self._draft_like(generation.path)
        rows = erased_rows(generation, self.traces)
        blank_search_indexes(draft, generation, rows)
        blank_sketches(draft, generation, rows)
        if blank_centres(draft, generation, rows):
            self.bent.add(draft.path)
        self._seal_generation(
            draft, generation, rows, {"model": draft.path} if generation.refitted else {}, is_layer=True
        )
        self._copies[generation.path] = draft.path

    def _seal_generation(
        self, draft: Draft, generation: Generation, rows: Array, references: dict[str, Any], *, is_layer: bool
    ) -> None:
        if is_layer:
            blank_rows(draft, generation, rows)
        rewritten = [schema.ALIASES.name]
        for group in (schema.TAUGHT, schema.PUBLISHED):
            if schema.LABELLED.under(group) in generation:  # a label that no other item has may be a person's name
                write_feedback(draft, group, read_feedback(generation, group).without(rows))
                rewritten.append(group)
        skips = _other_skips(generation, self.traces)
        for column, spec in enumerate(schema.SKIPS):
            draft.write(spec, [skip[column] for skip in skips])
            rewritten.append(spec.name)
        aliases = generation.aliases
        if aliases := aliases.where(
            ~(np.isin(aliases.earlier, self.traces.keys) | np.isin(aliases.present, self.traces.keys))
        ):
            draft.write(schema.ALIASES, aliases.table)
        groups = tuple(f"{name}/" for name in rewritten) + (() if is_layer else ("model/",))
        draft.share(generation, [key for key in generation.manifest.files if not key.startswith(groups)])
        manifest = _without_text(generation.manifest, self.traces)
        if not is_layer:
            references["settings"] = {name: self._clean_setting(value) for name, value in manifest.settings.items()}
        draft.seal(manifest.model_copy(update=references | {"skipped": len(skips)}))

    def _clean_setting(self, value: Any) -> Any:
        """Name the clean copy of each table that Python gave."""
        if isinstance(value, list):
            return list(map(self._clean_setting, value))
        path = kept_table_of(value) if isinstance(value, str) else None
        return KeptTable(self._store.files, self._clean(path)).location if path else value

    def _draft_like(self, path: str) -> Draft:
        kind, _, name = path.partition("/")
        return self.publication.draft(kind, name[: name.rfind("-") + 1])

    def _clean(self, path: str) -> str:
        """Return the path of a segment, a delta or a table, or else that of a copy without the items."""
        if path in self.tainted and path not in self._copies:
            draft = self._draft_like(path)
            files = self._store.files
            if path.startswith(SEGMENTS):
                _scrub_segment(draft, Segment(files, path), self.traces)
            elif path.startswith(DELTAS):
                _scrub_delta(draft, Delta(files, path), self.traces)
            else:
                _scrub_table(draft, KeptTable(files, path), self.traces, self.root)
            self._copies[path] = draft.path
        return self._copies.get(path, path)


def _scrub_segment(draft: Draft, segment: Segment, traces: Traces) -> None:
    rows = erased_rows(segment, traces)
    for spec in (spec for spec in schema.SEGMENT if spec in segment):
        draft.patch(segment, spec, rows, "" if spec.dtype == "str" else 0)
    draft.share(segment, segment.manifest.files)
    draft.seal(segment.manifest)


def _scrub_delta(draft: Draft, delta: Delta, traces: Traces) -> None:
    entries = _erased_entries(delta, traces)
    stamps = delta.stamps.copy()
    stamps[entries] = 0
    draft.write(schema.LOOKUP_STAMPS, stamps)
    blank_search_indexes(draft, delta, delta[schema.LOOKUP_ROWS][entries])
    draft.share(delta, delta.manifest.files)
    draft.seal(delta.manifest)


def _scrub_table(draft: Draft, table: KeptTable, traces: Traces, root: str) -> None:
    """Copy a table without the items. Its digest is blank, so that no run takes it for the table that it was."""
    lookup = table.lookup
    size = table.manifest.part_rows
    gone = lookup.rows[:][table.names_any(traces.keys)]

    def part(number: int) -> bytes:
        rows = table.part(number)
        clean = blanked(rows, np.isin(number * size + np.arange(len(rows)), gone))
        clean = without_mentions(clean, traces.keys, root)
        return table.read(table.manifest.parts[number]) if clean is rows else encoded(clean)

    staying = ~np.isin(lookup.rows[:], gone)
    parts = map(part, range(len(table.manifest.parts)))
    write_kept_table(draft, parts, size, Lookup(lookup.keys[:][staying], lookup.rows[:][staying]), "", [table])
