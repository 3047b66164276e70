"""From a path or a URL to its `Files`."""

import os

from lsml_dask.storage.disk import Disk
from lsml_dask.storage.files import Files


def is_url(location: str) -> bool:
    return "://" in location


def absolute(location: str | os.PathLike[str]) -> str:
    location = os.fspath(location)
    return location.rstrip("/") if is_url(location) else os.path.abspath(os.path.expanduser(location))


def open_files(location: str | os.PathLike[str]) -> Files:
    location = absolute(location)
    if not is_url(location):
        return Disk(location)
    from lsml_dask.storage.bucket import Bucket

    return Bucket(location)


def locate(location: str) -> tuple[Files, str]:
    """Open the folder that holds a file, and return it with the file's name."""
    folder, _, name = absolute(location).rpartition("/")
    return open_files(folder or "/"), name
