"""What a store says about itself."""

from contextlib import suppress
from datetime import UTC, datetime

import numpy as np

from lsml_dask.arrays import Array
from lsml_dask.errors import DamagedStore, InputError
from lsml_dask.feedback.reading import read_so_far
from lsml_dask.index.columns import Metadata
from lsml_dask.index.taught import WAITING_MARKS, has_more_marks, published_feedback, taught_feedback
from lsml_dask.search.blind import last_outcome
from lsml_dask.settings import Settings
from lsml_dask.storage import schema
from lsml_dask.storage.commits import View, read_root
from lsml_dask.storage.generations import FORGOTTEN, Generation, Skip
from lsml_dask.storage.manifests import Recipe
from lsml_dask.storage.sealed import Document
from lsml_dask.storage.store import Store

_SHOWN = (
    *("view", "generation", "items", "skipped", "method", "source", "settings", "taught", "drift"),
    *("scores", "seconds", "notes", "reason", "verdict", "shares"),
)
_UNNAMED = "(the source no longer gives its name)"


def _timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds")


def info(generation: Generation) -> Document:
    """Describe a generation, as `lsml info` prints it."""
    manifest = generation.manifest
    shown = manifest.model_dump(include=set(_SHOWN))
    return {name: shown[name] for name in _SHOWN} | {
        "features": _features(manifest.recipe),
        "dimensions": generation[schema.EMBEDDINGS].shape[1],
        "columns": Metadata(generation).kinds,
        "created": _timestamp(manifest.created),
        "refitted": generation.fitted.manifest.generation == manifest.generation,
        "checked": check.as_json() if (check := last_outcome(generation)) else None,
        "unlearned": feedback_since(generation),
        "fitted": generation.fitted.manifest.generation,
        "format": read_root(generation.files)[0],
        "path": generation.path,
    }


def _features(recipe: Recipe) -> Document:
    """Name one extractor with its parameters, or several facets with theirs."""
    facets = {facet.name: {"name": facet.extractor, **facet.parameters} for facet in recipe.facets}
    return next(iter(facets.values())) if len(facets) == 1 else {"name": recipe.name, **facets}


def history(store: Store) -> list[Document]:
    """List the commits that bear on the view, oldest first, with counts for the generations that can still be read."""
    head = store.published()
    state = store.state(head)
    entries = []
    for commit in map(store.read_commit, range(1, head.number + 1)):
        then = commit.all_views.get(store.view)
        if then is None or then.clicks != state.clicks or commit.view not in (None, store.view):
            continue
        entry = {"commit": commit.number, "time": _timestamp(commit.time), "action": commit.action}
        kept = any(entry.generation == then.generation for entry in state.kept)
        entry |= {"generation": then.generation, "kept": kept, "current": False}
        manifest = None
        with suppress(InputError, DamagedStore):
            manifest = store.at(state.path_of(then.generation)).manifest
        entries.append(
            entry | {name: getattr(manifest, name, None) for name in ("items", "added", "changed", "removed", "method")}
        )
    entries[-1]["current"] = True
    return entries


def views(store: Store) -> list[Document]:
    """Describe the current generation of each view."""

    def describe(name: str, view: View) -> Document:
        manifest = store.at(view.path_of(view.generation)).manifest
        facts = manifest.model_dump(include={"generation", "items", "method"})
        return {"view": name, **facts, "features": manifest.recipe.name, "created": _timestamp(manifest.created)}

    return [describe(name, view) for name, view in store.published().all_views.items()]


def feedback_since(generation: Generation) -> list[str]:
    """Say in words what the next run would read that this generation did not learn from."""
    manifest = generation.manifest
    store = Store(generation.files, manifest.view)
    if news := read_so_far(store, Settings(**manifest.settings), missing_ok=True).since(manifest.feedback):
        return news
    return [WAITING_MARKS] if has_more_marks(published_feedback(generation), taught_feedback(generation)) else []


def named_skips(generation: Generation) -> list[Skip]:
    """Return what was left out. The store keeps no name of a forgotten item, so the source is asked for a new one."""
    skips = generation.skips()
    keys = np.array([skip.key for skip in skips if skip.reason == FORGOTTEN], np.uint64)
    ids = dict(zip(keys.tolist(), _ids_in_source(generation, keys), strict=False)) if len(keys) else {}
    return [skip._replace(id=ids.get(skip.key) or _UNNAMED) if skip.reason == FORGOTTEN else skip for skip in skips]


def _ids_in_source(generation: Generation, keys: Array) -> list[str | None]:
    from lsml_dask.compute.workspace import Workspace
    from lsml_dask.sources.kinds import list_source

    manifest = generation.manifest
    try:
        listing = list_source(Workspace(), manifest.source, Settings(**manifest.settings), generation.files.url)
    except (InputError, OSError):
        return []
    return [listing.id_of(row) if row >= 0 else None for row in listing.lookup().exact(keys).tolist()]
