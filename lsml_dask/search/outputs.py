"""Decide whether a command may write a file. None may overwrite the store, or anything that the store reads."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from urllib.parse import urlparse
from urllib.request import url2pathname

from lsml_dask.errors import DamagedStore, InputError
from lsml_dask.settings import path_settings
from lsml_dask.sources import globs, shards
from lsml_dask.sources.find import has_image_suffix
from lsml_dask.storage.locations import absolute, is_url
from lsml_dask.storage.store import Store


def output_path(location: str, suffixes: Iterable[str], store: Store, also: Iterable[str] = ()) -> Path:
    """Check where a file is to go, before the work of making it. `also` names the inputs of this command alone."""
    path = Path(location).expanduser()
    if is_url(location) or path.suffix.lower() not in suffixes:
        raise InputError(f"{location} must be a local file whose name ends in {' or '.join(suffixes)}.")
    if path.is_dir():
        raise InputError(f"Cannot write {location}: it is a folder.")
    if not path.parent.is_dir():
        raise InputError(f"Cannot write {location}: its folder does not exist.")
    if (folder := _local(store.url)) and _is_inside(path, folder):
        raise InputError(f"Cannot write {location}: it is inside the store. Choose another folder.")
    for role, source in [*_inputs(store), *(("an input of this command", source) for source in also)]:
        if (local := _local(source)) and _belongs_to(path, local):
            raise InputError(f"Cannot write {location}: that would change {source}, {role}. Choose another name.")
    return path


def _inputs(store: Store) -> Iterator[tuple[str, str]]:
    """Yield the role and the location of everything that the next run of any view would read."""
    for name, generation in store.current_generations(store.head()).items():
        try:
            manifest = generation.manifest
        except DamagedStore:  # what is still whole must remain possible to rescue
            continue
        yield f"the source of the view {name!r}", manifest.source
        for setting in path_settings():
            for location in manifest.settings.get(setting) or []:
                yield f"which the view {name!r} reads as --{setting}", store.resolve(location)
        for facet in manifest.recipe.facets:
            if model := facet.parameters.get("model"):
                yield f"the model of the view {name!r}", model


def _local(location: str) -> str | None:
    """Return the path of a location on this machine, or None for one on a server."""
    if location.startswith("file://"):
        return url2pathname(urlparse(location).path)
    return None if is_url(location) else absolute(location)


def _belongs_to(path: Path, source: str) -> bool:
    """Tell whether a file at `path` is read as the source, or as a part of it."""
    if globs.is_glob(source):
        root, names = globs.expand(source)
        if any(_belongs_to(path, os.path.join(root, name)) for name in names):
            return True
        # A new file would become a shard if it matched, by whatever way its folder is reached.
        below_root = os.path.relpath(path.parent.resolve() / path.name, os.path.realpath(root))
        is_shard = path.suffix.lower() in shards.SUFFIXES and not below_root.startswith(os.pardir + os.sep)
        return is_shard and globs.matches(source, os.path.join(root, below_root))
    if not os.path.isdir(source):
        return _is_same(path, source)
    if source.lower().endswith(".zarr"):
        return _is_inside(path, source)
    # A folder without pictures is read as one Parquet table. Among pictures, other files are ignored.
    if path.suffix.lower() != ".parquet" or any(has_image_suffix(file.name) for file in Path(source).rglob("*")):
        return False
    return _is_inside(path, source) or any(_is_same(path, part) for part in Path(source).rglob("*.parquet"))


def _is_same(path: Path, other: str | Path) -> bool:
    if path.exists() and os.path.exists(other):
        return path.samefile(other)  # also under a hard link, a second mount or another letter case
    return os.path.realpath(path) == os.path.realpath(other)


def _is_inside(path: Path, folder: str) -> bool:
    """Tell whether the file, or what it links to, lies at any depth in the folder."""
    places = (path.parent.resolve() / path.name, Path(os.path.realpath(path)))
    return any(_is_same(parent, folder) for place in places for parent in place.parents)
