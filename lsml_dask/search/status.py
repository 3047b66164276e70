"""What a store says about itself."""

from contextlib import suppress
from datetime import UTC, datetime

from lsml_dask.errors import DamagedStore, InputError
from lsml_dask.feedback.reading import read_so_far
from lsml_dask.index.columns import Metadata
from lsml_dask.metadata.conditions import kind_of
from lsml_dask.settings import Settings
from lsml_dask.storage import schema
from lsml_dask.storage.commits import View, read_root
from lsml_dask.storage.generations import Generation
from lsml_dask.storage.sealed import Document
from lsml_dask.storage.store import Store

_SHOWN = (
    *("view", "generation", "items", "skipped", "method", "source", "settings", "taught", "drift"),
    *("scores", "seconds", "notes", "reason", "verdict"),
)


def _timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds")


def info(generation: Generation) -> Document:
    manifest = generation.manifest
    shown = manifest.model_dump(include=set(_SHOWN))
    return {name: shown[name] for name in _SHOWN} | {
        "features": {"name": manifest.recipe.name, **manifest.recipe.facets[0].parameters},
        "dimensions": generation[schema.EMBEDDINGS].shape[1],
        "columns": {own.name: kind_of(own.type) for own in Metadata(generation).schema},
        "created": _timestamp(manifest.created),
        "refitted": generation.refitted,
        "unlearned": feedback_since(generation),
        "fitted": generation.fitted.manifest.generation,
        "format": read_root(generation.files)[0],
        "path": generation.path,
    }


def history(store: Store) -> list[Document]:
    """Every commit that bears on the view, oldest first. Counts are given while the generation is kept and readable."""
    head, entries = store.published(), []
    state = store.state(head)
    for commit in map(store.read_commit, range(1, head.number + 1)):
        then = commit.all_views.get(store.view)
        if then is None or then.clicks != state.clicks or commit.view not in (None, store.view):
            continue
        entry = {"commit": commit.number, "time": _timestamp(commit.time), "action": commit.action}
        kept = any(own.generation == then.generation for own in state.kept)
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
    def describe(name: str, view: View) -> Document:
        manifest = store.at(view.path_of(view.generation)).manifest
        facts = manifest.model_dump(include={"generation", "items", "method"})
        return {"view": name, **facts, "features": manifest.recipe.name, "created": _timestamp(manifest.created)}

    return [describe(name, view) for name, view in store.published().all_views.items()]


def feedback_since(generation: Generation) -> list[str]:
    """What the next run would read that this generation did not learn from."""
    store, settings = Store(generation.files, generation.manifest.view), Settings(**generation.manifest.settings)
    return read_so_far(store, settings, missing_ok=True).since(generation.manifest.feedback)
