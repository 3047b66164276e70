"""Tell what kind of source a location is, and list it."""

import os

from lsml_dask.compute.workspace import Workspace
from lsml_dask.errors import InputError
from lsml_dask.ids import escape
from lsml_dask.settings import Settings
from lsml_dask.sources import shards
from lsml_dask.sources.arrays import is_glob, list_arrays
from lsml_dask.sources.catalogue import PATH_COLUMNS, list_catalogue
from lsml_dask.sources.files import FileListing
from lsml_dask.sources.find import examine, has_image_suffix
from lsml_dask.sources.listing import Listing
from lsml_dask.sources.opening import opened
from lsml_dask.sources.pages import Listed, paged
from lsml_dask.sources.tree import list_folder
from lsml_dask.storage.generations import Generation
from lsml_dask.storage.locations import is_url

_CATALOGUE_SUFFIXES = (".csv", ".tsv", ".txt", ".lst", ".xlsx", ".parquet", ".pq")


def check_exists(source: str) -> None:
    if not is_url(source) and not is_glob(source) and not os.path.exists(source):
        raise InputError(f"The source {source} does not exist. Is it mounted?")


def list_source(
    workspace: Workspace, source: str, settings: Settings, store: str, previous: Generation | None = None
) -> Listing:
    """`source` is absolute. `previous` is the generation whose survey may spare some of this one."""
    name = source.lower()
    check_exists(source)
    if is_glob(source):
        return list_arrays(workspace, source, settings, previous)
    if os.path.isdir(source) and not name.endswith(".zarr"):
        return list_folder(workspace, source, settings.exclude or [], store)
    if name.endswith(shards.SUFFIXES) and not _is_parquet_catalogue(source, settings):
        return list_arrays(workspace, source, settings, previous)
    if name.endswith(_CATALOGUE_SUFFIXES):
        return list_catalogue(workspace, source, settings)
    if is_url(source):
        return list_folder(workspace, source, settings.exclude or [], store)
    if has_image_suffix(name):
        folder, file = os.path.split(source)
        pages = list(paged(workspace.shelf(), [examine(source, Listed(escape(file), file))]))
        return FileListing.of(workspace, source, folder, pages, None)
    kinds = ", ".join(dict.fromkeys([*shards.SUFFIXES, *_CATALOGUE_SUFFIXES]))
    raise InputError(f"{source} is not a source. Give a folder, a URL, a glob of shards, or one of: {kinds}.")


def _is_parquet_catalogue(source: str, settings: Settings) -> bool:
    if not source.lower().endswith((".parquet", ".pq")) or settings.vector_column:
        return False
    import pyarrow
    import pyarrow.parquet

    with opened(source) as file:
        try:
            schema = pyarrow.parquet.read_schema(file)
        except pyarrow.ArrowInvalid as error:
            raise InputError(f"{source} is not a readable Parquet file: {error}") from None
    has_paths = settings.path_column or any(name.casefold() in PATH_COLUMNS for name in schema.names)
    return bool(has_paths) or not shards.vector_columns(schema)
