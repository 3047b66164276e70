"""Open a user's file, on a disk or in an object store, with errors that name it."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

from lsml_dask.errors import InputError
from lsml_dask.storage.locations import is_url, locate, open_files


def is_folder(location: str) -> bool:
    """Tell whether a location is a folder. In an object store, that is a name with objects only below it."""
    if not is_url(location):
        return os.path.isdir(location)
    files, name = locate(location)
    try:
        files.stat(name)
    except FileNotFoundError:
        return next(open_files(location).walk(""), None) is not None
    except PermissionError:  # which opening it will report
        pass
    return False


@contextmanager
def opened(location: str) -> Iterator[BinaryIO]:
    files, name = locate(location)
    try:
        file = files.open(name)
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError, PermissionError) as error:
        raise InputError(f"Cannot read {location}: {error.strerror or error}.") from None
    with file:
        yield file


@contextmanager
def as_text(file: BinaryIO, location: str) -> Iterator[io.TextIOWrapper]:
    try:
        yield io.TextIOWrapper(file, "utf-8-sig", newline="")
    except UnicodeDecodeError:
        raise not_utf8(location) from None


def not_utf8(location: str) -> InputError:
    return InputError(f'{location} is not UTF-8 text. Save it as UTF-8 (in a spreadsheet, "CSV UTF-8").')
