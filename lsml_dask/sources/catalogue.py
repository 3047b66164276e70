"""A catalogue as a source: a table that names image files, and may give each an id."""

import posixpath
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial

from lsml_dask.compute.workspace import Shelf, Workspace
from lsml_dask.errors import InputError
from lsml_dask.ids import check_id, escape, unescape
from lsml_dask.settings import Settings
from lsml_dask.sources.delimited import ROW
from lsml_dask.sources.extras import Extras, sheet_extras
from lsml_dask.sources.files import FileListing, resolve
from lsml_dask.sources.find import examine, is_excluded
from lsml_dask.sources.headers import Columns
from lsml_dask.sources.opening import as_text, opened
from lsml_dask.sources.pages import Listed, Page, paged
from lsml_dask.sources.sheets import Column, open_sheet
from lsml_dask.storage.locations import is_url, locate

PATH_COLUMNS = ("path", "file", "filename", "file name", "filepath", "file path", "image", "image path")


@dataclass(kw_only=True)
class CatalogueListing(FileListing):
    columns: Columns = field(default_factory=dict)

    def kept_columns(self, names: list[str]) -> Extras:
        return sheet_extras(self.origin, self.columns, names)


def list_catalogue(workspace: Workspace, source: str, settings: Settings) -> FileListing:
    """One task reads the table, and many look for its files."""
    root, shelf = source.rpartition("/")[0] or "/", workspace.shelf()
    pages = workspace.call("list", _read_catalogue, source, settings, shelf)
    listing = CatalogueListing.of(workspace, source, root, pages, partial(_examined, source, root, settings.id_column))
    return replace(listing, columns=_columns(settings))


def _columns(settings: Settings) -> Columns:
    return {
        "id": Column([settings.id_column or "id"], default=None if settings.id_column else "", flag="--id-column"),
        "path": Column([settings.path_column] if settings.path_column else PATH_COLUMNS, flag="--path-column"),
    }


def _read_catalogue(source: str, settings: Settings, shelf: Shelf) -> list[Page]:
    rows = _catalogue_rows(source, settings)
    return list(paged(shelf, (row for row in rows if not is_excluded(row.path.strip(), settings.exclude or []))))


def _examined(source: str, root: str, id_column: str | None, row: Listed) -> Listed:
    if id_column and row.path.strip() and not row.id.strip():
        raise InputError(f"{source} row {row.line} has no {id_column}. Every row needs an id.")
    if row.path.strip():
        found = _examine_listed(root, row._replace(path=row.path.lstrip()) if is_url(row.path) else row)
    else:
        found = row._replace(path="", fault=f"row {row.line} of the catalogue gives no path")
    name = row.id.strip() or found.path or f"row {row.line}"
    return found._replace(id=check_id(escape(name), f"{source} row {row.line}"))


def _catalogue_rows(source: str, settings: Settings) -> Iterator[Listed]:
    if source.lower().endswith((".txt", ".lst")) and not (settings.path_column or settings.id_column):
        with opened(source) as file, as_text(file, source) as text:
            yield from (Listed("", line.rstrip("\r\n"), line=n) for n, line in enumerate(text, 1) if line.strip())
        return
    with open_sheet(source, columns := _columns(settings)) as sheet:
        for table in sheet.tables(empty_rows=True):
            for number, name, path in zip(*(table[name].to_pylist() for name in (ROW, *columns)), strict=True):
                yield Listed(name, path, line=number)


def _examine_listed(root: str, row: Listed) -> Listed:
    """The file as written; or else without the spaces, quotes and backslashes that other programs put in paths."""
    spellings = row.path, unescape(row.path), row.path.strip().strip('"').replace("\\", "/")
    for path in dict.fromkeys(spellings):
        path = path if is_url(path) else posixpath.normpath(path)
        path = path.removeprefix(f"{root}/")
        if is_url(address := resolve(root, escape(path))):
            try:
                files, name = locate(address)
                return row._replace(path=path, version=files.stat(name).version)
            except FileNotFoundError:
                found = row._replace(path=path, fault="cannot be read: no such object")
        elif not (found := examine(address, row._replace(path=path))).fault:
            break
    return found
