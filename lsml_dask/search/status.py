"""What a store says about itself."""

from contextlib import suppress
from datetime import UTC, datetime

from lsml_dask.errors import DamagedStore, InputError
from lsml_dask.feedback.reading import file_digest
from lsml_dask.settings import Settings
from lsml_dask.storage import schema
from lsml_dask.storage.clicks import count_batches
from lsml_dask.storage.generations import Generation
from lsml_dask.storage.manifests import FeedbackRead
from lsml_dask.storage.sealed import Document
from lsml_dask.storage.store import Store

_SHOWN = (
    "generation",
    "items",
    "skipped",
    "method",
    "source",
    "settings",
    "taught",
    "scores",
    "seconds",
    "notes",
    "verdict",
)


def _timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds")


def info(generation: Generation) -> Document:
    manifest = generation.manifest
    shown = manifest.model_dump(include=set(_SHOWN))
    return {name: shown[name] for name in _SHOWN} | {
        "features": {"name": manifest.recipe.name, **manifest.recipe.parameters},
        "dimensions": generation[schema.EMBEDDINGS].shape[1],
        "created": _timestamp(manifest.created),
        "refitted": generation.refitted,
        "unlearned": feedback_since(generation),
        "format": schema.FORMAT,
        "path": generation.path,
    }


def history(store: Store) -> list[Document]:
    """Every commit, oldest first. Counts are given while the generation is kept and readable."""
    head, entries = store.published(), []
    kept = {entry.generation: entry.path for entry in head.kept}
    for number in range(1, head.number + 1):
        commit = store.read_commit(number)
        entry = {"commit": number, "time": _timestamp(commit.time), "action": commit.action}
        entry |= {"generation": commit.generation, "kept": commit.generation in kept, "current": number == head.number}
        try:
            manifest = Generation(store.files, kept[commit.generation]).manifest
        except (KeyError, DamagedStore):
            manifest = None
        entries.append(
            entry | {name: getattr(manifest, name, None) for name in ("items", "added", "changed", "removed", "method")}
        )
    return entries


def feedback_since(generation: Generation) -> list[str]:
    """What the next run would read that this generation did not learn from."""
    settings, digests = Settings(**generation.manifest.settings), {}
    for path in settings.feedback_files:
        with suppress(InputError, OSError):
            digests[path] = file_digest(path)
    read = FeedbackRead(
        files=digests, batches=count_batches(Store(generation.files)), folders=bool(settings.labels_from_folders)
    )
    return read.since(generation.manifest.feedback)
