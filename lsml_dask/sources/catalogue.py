"""A catalogue as a source: a table that names image files, and may give each an id."""

import posixpath
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import NamedTuple

from lsml_dask.errors import InputError
from lsml_dask.ids import check_id, escape, unescape
from lsml_dask.settings import Settings
from lsml_dask.sources.delimited import ROW
from lsml_dask.sources.files import FileListing, Listed, resolve
from lsml_dask.sources.find import Found, examine, is_excluded
from lsml_dask.sources.opening import as_text, opened
from lsml_dask.sources.sheets import Column, read_sheet
from lsml_dask.storage.locations import is_url, locate
from lsml_dask.storage.overlap import REQUESTS

PATH_COLUMNS = ("path", "file", "filename", "file name", "filepath", "file path", "image", "image path")


class _Line(NamedTuple):
    number: int
    path: str
    id: str


def list_catalogue(source: str, settings: Settings) -> FileListing:
    root = source.rpartition("/")[0] or "/"

    def entry(row: _Line) -> Listed:
        number, path, name = row
        found = (
            _examine_listed(root, path.lstrip() if is_url(path) else path)
            if path.strip()
            else Found("", fault="the catalogue gives no path")
        )
        if settings.id_column and not name.strip():
            raise InputError(f"{source} row {number} has no {settings.id_column}. Every row needs an id.")
        return Listed(check_id(escape(name.strip() or found.path), f"{source} row {number}"), found, number)

    def entries() -> Iterator[Listed]:
        rows = (
            row
            for row in _catalogue_rows(source, settings)
            if not is_excluded(row.path.strip(), settings.exclude or [])
        )
        with ThreadPoolExecutor(REQUESTS) as pool:
            while group := list(islice(rows, 1024)):
                yield from (pool.map if is_url(root) or is_url(group[0].path.strip()) else map)(entry, group)

    return FileListing.of(source, root, entries(), sort=False)


def _catalogue_rows(source: str, settings: Settings) -> Iterator[_Line]:
    if source.lower().endswith((".txt", ".lst")) and not (settings.path_column or settings.id_column):
        with opened(source) as file, as_text(file, source) as text:
            yield from (_Line(n, line.rstrip("\r\n"), "") for n, line in enumerate(text, 1) if line.strip())
        return
    columns = {
        "path": Column([settings.path_column] if settings.path_column else PATH_COLUMNS),
        "id": Column([settings.id_column or "id"], default=None if settings.id_column else ""),
    }
    for table in read_sheet(source, columns, needs_header=True):
        yield from map(_Line, *(table[name].to_pylist() for name in (ROW, *columns)))


def _examine_listed(root: str, written: str) -> Found:
    """The file as written; or else without the spaces, quotes and backslashes that other programs put in paths."""
    spellings = written, unescape(written), written.strip().strip('"').replace("\\", "/")
    for path in dict.fromkeys(spellings):
        path = path if is_url(path) else posixpath.normpath(path)
        path = path.removeprefix(f"{root}/")
        if is_url(address := resolve(root, escape(path))):
            try:
                files, name = locate(address)
                return Found(path, files.stat(name).version)
            except FileNotFoundError:
                found = Found(path, fault="cannot be read: no such object")
        elif not (found := examine(address, path)).fault:
            break
    return found
