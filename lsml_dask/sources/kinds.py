"""Tell what kind of source a location is, and list it."""

import os

from lsml_dask.compute.workspace import Workspace
from lsml_dask.errors import InputError
from lsml_dask.settings import Settings
from lsml_dask.sources import shards, tars
from lsml_dask.sources.arrays import CheckSize, list_arrays
from lsml_dask.sources.catalogue import list_catalogue
from lsml_dask.sources.files import FileListing
from lsml_dask.sources.find import as_listed, examine, has_image_suffix
from lsml_dask.sources.globs import expand, is_glob
from lsml_dask.sources.listing import Listing
from lsml_dask.sources.pages import paged
from lsml_dask.sources.tree import list_folder
from lsml_dask.storage.files import BadCredentials
from lsml_dask.storage.generations import Generation
from lsml_dask.storage.locations import is_url, open_files
from lsml_dask.tables import parquet
from lsml_dask.tables.headers import PATH_NAMES, plain
from lsml_dask.tables.opening import is_folder

_CATALOGUE_SUFFIXES = (".csv", ".tsv", ".txt", ".lst", ".xlsx", ".xlsm", *parquet.SUFFIXES)
_SHARD_SUFFIXES = (*shards.SUFFIXES, ".tar", *tars.COMPRESSED)


def check_exists(source: str) -> None:
    if not is_url(source) and not is_glob(source) and not os.path.exists(source):
        raise InputError(f"The source {source} does not exist. Is it mounted?")


def list_source(
    workspace: Workspace,
    source: str,
    settings: Settings,
    store: str,
    previous: Generation | None = None,
    check: CheckSize = lambda *_: None,
) -> Listing:
    """List the items of a source, given its absolute location. What `previous` knows may spare some reading."""
    try:
        return _list_by_kind(workspace, source, settings, store, previous, check)
    except BadCredentials as error:
        raise InputError(str(error)) from None


def _list_by_kind(
    workspace: Workspace, source: str, settings: Settings, store: str, previous: Generation | None, check: CheckSize
) -> Listing:
    def of_shards(root: str, names: list[str]) -> Listing:
        if archives := _tar_shards(root, names):
            return tars.list_tars(workspace, source, root, archives, settings.exclude or [], previous)
        if not (arrays := [name for name in names if name.lower().endswith(shards.SUFFIXES)]):
            raise InputError(f"No {', '.join(shards.SUFFIXES[:4])} or .tar file matches {source}.")
        return list_arrays(workspace, source, root, arrays, settings, previous, check)

    check_exists(source)
    if is_glob(source):
        return of_shards(*expand(source))
    folder, _, file = source.rpartition("/")
    name = file.lower()
    is_table = name.endswith(_CATALOGUE_SUFFIXES)
    if name.endswith(".zarr") or ((is_table or name.endswith(_SHARD_SUFFIXES)) and not is_folder(source)):
        is_catalogue = is_table and (not name.endswith(parquet.SUFFIXES) or _names_pictures(source, settings))
        return list_catalogue(workspace, source, settings) if is_catalogue else of_shards(folder, [file])
    if is_url(source) or os.path.isdir(source):
        if len(listing := list_folder(workspace, source, settings.exclude or [], store)):
            return listing
        if archives := [child for child in open_files(source).children("") if child.lower().endswith(".tar")]:
            return of_shards(source, archives)
        if not (parts := parquet.parts_of(source)):
            return listing
        is_catalogue = _names_pictures(source, settings)
        return list_catalogue(workspace, source, settings) if is_catalogue else of_shards(source, parts)
    if has_image_suffix(name):
        entry = as_listed(file)
        pages = list(paged(workspace.shelf(), [entry if entry.fault else examine(source, entry)]))
        return FileListing.of(workspace, source, folder or "/", pages, None)
    kinds = ", ".join(dict.fromkeys([*shards.SUFFIXES, ".tar", *_CATALOGUE_SUFFIXES]))
    raise InputError(f"{source} is not a source. Give a folder, a URL, a glob of shards, or one of: {kinds}.")


def _tar_shards(root: str, names: list[str]) -> list[str]:
    """Pick out the tar shards, or none if there are arrays. The table that img2dataset leaves beside each is none."""
    archives = {name.rpartition(".")[0]: name for name in names if name.lower().endswith(".tar")}
    if any(name.lower().endswith(shards.SUFFIXES) and name.rpartition(".")[0] not in archives for name in names):
        return []
    if compressed := [name for name in names if name.lower().endswith(tars.COMPRESSED)]:
        raise InputError(
            f"{root}/{compressed[0]} is compressed, so no picture can be read alone. Decompress it to .tar."
        )
    return list(archives.values())


def _names_pictures(source: str, settings: Settings) -> bool:
    """Tell whether a Parquet source is a catalogue, and not vectors."""
    if settings.vector_column:
        return False
    schema = parquet.Dataset.at(source).schema
    vectors = parquet.vector_columns(schema)
    has_paths = any(plain(name) in map(plain, PATH_NAMES) and name not in vectors for name in schema.names)
    return bool(settings.path_column) or has_paths or not vectors
