"""A catalogue as a source: a table that names image files, and may give each an id."""

import posixpath
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from unicodedata import normalize

from lsml_dask.compute.workspace import Shelf, Workspace
from lsml_dask.errors import InputError
from lsml_dask.ids import check_id, escape, unescape
from lsml_dask.settings import Settings
from lsml_dask.sources.exclusions import Exclusions
from lsml_dask.sources.files import FileListing
from lsml_dask.sources.find import examine_anywhere
from lsml_dask.sources.images.formats import lacking, suffix_of
from lsml_dask.sources.pages import Listed, Page, paged
from lsml_dask.sources.places import is_address
from lsml_dask.storage.locations import is_url
from lsml_dask.tables.delimited import ROW
from lsml_dask.tables.extras import Extras, sheet_extras
from lsml_dask.tables.headers import ADDRESS_NAMES, PATH_NAMES, Column, Columns
from lsml_dask.tables.matching import Names
from lsml_dask.tables.opening import as_text, opened
from lsml_dask.tables.sheets import open_sheet


@dataclass(kw_only=True)
class CatalogueListing(FileListing):
    columns: Columns = field(default_factory=dict)  # none for a plain list of paths

    def kept_columns(self, names: list[str]) -> Extras:
        return sheet_extras(self.origin, self.columns, names) if self.columns else super().kept_columns(names)

    def names(self, example: Callable[[], str]) -> Names:
        return partial(_ids_and_paths, self.pages)

    def all_columns(self) -> Extras:
        """Read the catalogue as its own metadata."""
        if not self.columns:
            raise InputError(f"--metadata {self.origin}: it is a list of paths, and has no other columns.")
        with open_sheet(self.origin, self.columns) as sheet:
            ids = sheet.layout.positions.get("id", sheet.layout.positions["path"])
            return self.kept_columns([name for at, name in enumerate(sheet.names) if name and at != ids])

    def other_columns(self) -> list[str]:
        """Name the columns that hold neither the ids nor the paths."""
        if not self.columns:
            return []
        with open_sheet(self.origin, self.columns) as sheet:
            return [name for name in sheet.others.values() if name]


def _ids_and_paths(pages: list[Page]) -> Iterator[tuple[int, list[str]]]:
    first = 0
    for page in pages:
        entries = page.read()
        yield first, [entry.id for entry in entries]
        yield first, [entry.path for entry in entries]
        first += page.rows


def list_catalogue(workspace: Workspace, source: str, settings: Settings) -> FileListing:
    """List a catalogue's files. One task reads the table, and many look for the files."""
    root = source.rpartition("/")[0] or "/"
    shelf = workspace.shelf()
    exclude = Exclusions(settings.exclude or [], root)
    pages, exclude.used = workspace.call("list", _read_catalogue, source, settings, exclude, shelf)
    exclude.warn_of_unused()
    listing = CatalogueListing.of(workspace, source, root, pages, partial(_examined, source, root, settings.id_column))
    columns = _columns(source, settings)
    return replace(listing, columns=columns, has_id_column=True, connections=settings.host_connections)


def _columns(source: str, settings: Settings) -> Columns:
    """Describe a catalogue's columns. One that the user has named must be there, and a plain list has none."""
    if source.lower().endswith((".txt", ".lst")) and not (settings.path_column or settings.id_column):
        return {}
    ids = Column([], settings.id_column, flag="--id-column") if settings.id_column else Column(["id"], default="")
    usual = [] if settings.path_column else [*PATH_NAMES, *ADDRESS_NAMES]
    return {"id": ids, "path": Column(usual, settings.path_column, flag="--path-column", may_be_shared=True)}


def _read_catalogue(source: str, settings: Settings, exclude: Exclusions, shelf: Shelf) -> tuple[list[Page], set[str]]:
    """Read the rows that are not excluded into pages, and also return the globs that have excluded any."""
    rows = (row for row in _catalogue_rows(source, settings) if not exclude.covers(_tidy(row.path)))
    return list(paged(shelf, rows)), exclude.used


def _tidy(path: str) -> str:
    """Take out the spaces, quotes and backslashes that other programs put in paths."""
    return path.strip().strip('"').replace("\\", "/")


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
    if not (columns := _columns(source, settings)):
        with opened(source) as file, as_text(file, source) as text:
            yield from (Listed("", line.rstrip("\r\n"), line=n) for n, line in enumerate(text, 1) if line.strip())
        return
    with open_sheet(source, columns) as sheet:
        for table in sheet.tables(empty_rows=True):
            for number, name, path in zip(*(table[name].to_pylist() for name in (ROW, *columns)), strict=True):
                yield Listed(name, path, line=number)


def _examine_listed(root: str, row: Listed) -> Listed:
    """Look for a file as it is written, tidied, and in each Unicode form.

    A web address gets no version, so it is fetched only once.
    """
    if is_address(row.path):
        return row._replace(path=row.path.rstrip())
    tidy = _tidy(row.path)
    tries = {}
    for written in dict.fromkeys([row.path, unescape(row.path), tidy, normalize("NFC", tidy), normalize("NFD", tidy)]):
        path = (written if is_url(written) else posixpath.normpath(written)).removeprefix(f"{root}/")
        found = examine_anywhere(path if is_url(path) else posixpath.join(root, path), row._replace(path=path))
        if not found.fault:
            return found._replace(fault=lacking(suffix_of(path)))
        tries[written] = found
    return tries[tidy]
