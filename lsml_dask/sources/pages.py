"""Lists of files, which tasks hand to each other a page at a time, so that no process holds all the names."""

import json
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from lsml_dask.arrays import Table
from lsml_dask.compute.workspace import Shelf

PAGE_ROWS = 4096
_SLIP_ROWS = 64


class Listed(NamedTuple):
    id: str
    path: str  # relative to the source, with forward slashes
    version: str = ""  # changes when the file does
    fault: str | None = None
    line: int = 0  # of the catalogue, if there is one

    @property
    def size(self) -> int | None:
        """The bytes that the file had when it was listed, with which its version starts."""
        return int(self.version.partition(":")[0]) if self.version else None


class Page(NamedTuple):
    data: Table
    rows: int

    @property
    def is_slip(self) -> bool:
        """Tell whether it is so short that it travels with the tasks, and is not worth a file."""
        return self.rows < _SLIP_ROWS

    def read(self) -> list[Listed]:
        return [Listed(*entry) for entry in json.loads(self.data[:].tobytes())]


def paged(shelf: Shelf, entries: Iterable[Listed]) -> Iterator[Page]:
    """Pack entries into pages, and put on the shelf those that are worth a file."""
    entries = iter(entries)
    while group := list(islice(entries, PAGE_ROWS)):
        data = np.frombuffer(json.dumps(group).encode(), np.uint8)
        page = Page(data, len(group))
        yield page if page.is_slip else page._replace(data=shelf.put(data))
