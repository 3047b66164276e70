"""What every kind of source is surveyed into."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np

from lsml_dask.errors import InputError
from lsml_dask.features.extractor import Extractor
from lsml_dask.ids import Lookup
from lsml_dask.tables import Array

Mapper = Callable[..., Iterator[Any]]  # (step, function, jobs) to the results, in order


class Skip(NamedTuple):
    id: str
    reason: str
    stamp: int = 0  # the file is not tried again while it has this stamp; with 0, it is tried on every run


@dataclass(frozen=True)
class Described:
    """The items of a batch that could be read."""

    kept: Array  # their places in the batch
    ids: list[str]
    keys: Array
    locations: list[str]
    stamps: Array
    descriptors: Array
    pixels: Array | None
    skips: list[Skip] = field(default_factory=list)


class Batch(Protocol):
    def describe(self, extractor: Extractor | None, timeout: float) -> Described: ...


@dataclass(kw_only=True)
class Listing:
    """Every item of a source, in the order of the index, as a key and a stamp."""

    root: str  # what locations and relative ids are relative to
    keys: Array
    stamps: Array  # 0 for a file that is listed in `skips`
    item_shape: tuple[int, ...] | None = None  # of an array's rows; None for image files
    skips: list[Skip] = field(default_factory=list)
    shards: dict[str, dict[str, Any]] = field(default_factory=dict)  # lets the next survey pass over unchanged ones

    def ids(self, rows: Array) -> list[str]:
        raise NotImplementedError

    def where(self, row: int) -> str:
        """The place in the source that a row came from, for an error."""
        raise NotImplementedError

    def batches(self, rows: Array, size: int) -> list[tuple[Array, Batch]]:
        """Tasks that cover these sorted rows, each with its own rows."""
        raise NotImplementedError

    def batch_rows(self, extractor: Extractor | None) -> int:
        """A good size for a task, and for a segment."""
        raise NotImplementedError

    def folders(self) -> list[str]:
        """The folder of each item."""
        raise InputError("--labels-from-folders needs image files, and this source is an array. Use --labels.")

    def lookup(self) -> Lookup:
        lookup = Lookup.of(self.keys)
        if repeat := lookup.first_repeat():
            first, second = repeat
            name = self.ids(np.array([first]))[0]
            raise InputError(f"The id {name!r} is repeated: {self.where(first)} and {self.where(second)}.")
        return lookup
