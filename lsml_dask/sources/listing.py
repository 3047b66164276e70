"""What every kind of source is surveyed into."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from lsml_dask.arrays import Array
from lsml_dask.errors import InputError
from lsml_dask.ids import Lookup
from lsml_dask.sources.images.isolated import Failure
from lsml_dask.storage.generations import Skip
from lsml_dask.storage.manifests import ShardEntry

Mapper = Callable[..., Iterator[Any]]  # (step, function, jobs) to the results, in order


@dataclass(frozen=True)
class Loaded:
    ids: list[str]
    keys: Array
    locations: list[str]
    stamps: Array
    contents: Iterable[Array | Failure]  # images as they are decoded, or one array of all the rows


class Batch(Protocol):
    def load(self, short_side: int, timeout: float) -> Loaded:
        """Files are decoded to at most `short_side`, in at most `timeout` seconds each."""


@dataclass(kw_only=True)
class Listing:
    """Every item of a source, in the order of the index, as a key and a stamp."""

    root: str  # what locations and relative ids are relative to
    keys: Array
    stamps: Array  # 0 for a file that is listed in `skips`
    item_shape: tuple[int, ...] | None = None  # of an array's rows; None for image files
    skips: list[Skip] = field(default_factory=list)
    old_rows: Array | None = None  # in the previous generation, of those known not to have changed; -1 elsewhere
    shards: dict[str, ShardEntry] = field(default_factory=dict)

    def ids(self, rows: Array) -> list[str]:
        raise NotImplementedError

    def where(self, row: int) -> str:
        """The place in the source that a row came from, for an error."""
        raise NotImplementedError

    def batches(self, rows: Array, size: int) -> list[tuple[Array, Batch]]:
        """Tasks that cover these sorted rows, each with its own rows."""
        raise NotImplementedError

    def batch_rows(self, most_images: int | None) -> int:
        """A good size for a task, and for a segment. `most_images` is what the extractor can take, if there is one."""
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
