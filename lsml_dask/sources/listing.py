"""What every kind of source is surveyed into."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, Protocol

import numpy as np

from lsml_dask.arrays import Array, Rows, Table
from lsml_dask.compute.keys import sort_keys
from lsml_dask.compute.tables import Derived, taken
from lsml_dask.compute.workspace import Workspace
from lsml_dask.errors import InputError
from lsml_dask.ids import Lookup
from lsml_dask.numbering import Numbering
from lsml_dask.sources.images.isolated import Failure
from lsml_dask.storage import schema
from lsml_dask.storage.generations import Generation, Skip
from lsml_dask.storage.manifests import ShardEntry
from lsml_dask.tables.extras import Extras
from lsml_dask.tables.matching import FILE_SUFFIX, NO_KEYS, Matcher, Names

HASHES = np.dtype([("key", np.uint64), ("stamp", np.uint64)])

IsKnown = Callable[[int], bool]


def as_hashes(keys: Array, stamps: Array) -> Array:
    return np.column_stack([keys, stamps]).view(HASHES)[:, 0]


@dataclass(frozen=True)
class Loaded:
    ids: list[str]
    keys: Array
    locations: list[str]
    stamps: Array
    contents: Iterable[Array | Failure | None]  # images as they are decoded, or one array of all the rows
    digests: Array | None = None  # of each file's bytes, or 0 if it is unread. Filled as `contents` is iterated.


class Named(Protocol):
    def ids(self) -> list[str]: ...


class Batch(Named, Protocol):
    def load(self, short_side: int, timeout: float, is_known: IsKnown | None = None) -> Loaded:
        """Read the items. Files are decoded to at most `short_side`, in at most `timeout` seconds each.

        A file whose digest `is_known` is not decoded, and its content is None.
        """


@dataclass(kw_only=True)
class Listing:
    """Every item of a source, in the order of the index, as a key and a stamp. Those are in tables, not in memory."""

    workspace: Workspace
    root: str  # what locations and relative ids are relative to
    old_rows: Numbering  # in `previous`, of the items that are known not to have changed
    fresh: Table  # the hashes of the others
    previous: Generation | None = None
    item_shape: tuple[int, ...] | None = None  # of an array's rows; None for image files
    vector_facets: dict[str, int] = field(default_factory=dict)  # the width of each, in the order of a row
    numbered: bool = False  # whether the ids are only row numbers
    has_id_column: bool = False  # whether --id-column, if it is given, may be meant for the source
    skips: list[Skip] = field(default_factory=list)
    unread: Numbering = field(default_factory=lambda: Numbering.none(0))  # the rows of the skips
    shards: dict[str, ShardEntry] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.old_rows)

    def where(self, row: int) -> str:
        """Name the place in the source that a row came from, for an error."""
        raise NotImplementedError

    def batches(self, rows: Numbering, size: int) -> list[tuple[Numbering, Batch]]:
        """Divide these sorted rows among tasks, and return the rows and the batch of each."""
        raise NotImplementedError

    def id_batches(self, rows: Numbering, size: int) -> Sequence[tuple[Numbering, Named]]:
        """Do as `batches`, for a caller that wants only the ids. That may spare opening the source."""
        return self.batches(rows, size)

    def batch_rows(self, most_images: int | None) -> int:
        """Choose the size of a task, and of a segment. `most_images` is what the extractor, if any, can take."""
        raise NotImplementedError

    def folders(self) -> Iterable[tuple[str, str]]:
        """Yield the id and the folder of each item."""
        raise InputError("--labels-from-folders needs image files, and this source is an array. Use --labels.")

    def kept_columns(self, names: list[str]) -> Extras:
        """Return the source's columns that `--keep-column` names, as metadata."""
        raise InputError(f"--keep-column {names[0]}: this source has no columns. Give them in a --metadata file.")

    def matcher(self, aliases: Lookup | None = None, forgotten: Array = NO_KEYS) -> Matcher:
        """Return what finds the items that the ids of a table name."""
        example = partial(_first_id, self.id_batches(Numbering.counting(1), 1)[0][1])
        return Matcher(self.lookup, self.root, example, self.names(example), aliases, forgotten)

    def names(self, example: Callable[[], str]) -> Names:
        """Return what yields the names that the items go by. `example` gives one of their ids."""
        batches = self.id_batches(Numbering.counting(len(self)), 1 << 16)
        return partial(_ids, batches, None if self.item_shape is None else example)

    def id_of(self, row: int) -> str:
        return self.id_batches(Numbering.counting(1, row), 1)[0][1].ids()[0]

    @cached_property
    def fresh_rows(self) -> Numbering:
        return self.old_rows.missing()

    @cached_property
    def _in_fresh(self) -> Numbering:
        return self.fresh_rows.inverse(len(self))

    def hashes(self, rows: Numbering) -> Table:
        """Return the keys and stamps of these rows, as a table."""
        old = self.old_rows.take(rows)
        new = self._in_fresh.take(rows)
        if self.previous is None or not len(old.present()):
            return taken(self.fresh, new)
        return _Mixed(self.previous, old, self.fresh, new, old.shape)

    @cached_property
    def fresh_lookup(self) -> Lookup:
        """Find the fresh rows by their keys. A repeated id is refused."""
        return self._sorted(self.fresh_rows)

    def lookup(self) -> Lookup:
        """Return what finds any row by its key. A repeated id is refused."""
        return self.fresh_lookup if len(self.fresh_rows) == len(self) else self._sorted(Numbering.counting(len(self)))

    def _sorted(self, rows: Numbering) -> Lookup:
        lookup, repeat = sort_keys(self.workspace, Derived(_keys, self.hashes(rows)))
        if repeat:
            first, second = rows[np.array(repeat)].tolist()
            name = self.id_of(first)
            raise InputError(f"The id {name!r} is repeated: {self.where(first)} and {self.where(second)}.")
        return lookup


def _first_id(batch: Named) -> str:
    return batch.ids()[0]


def _ids(
    batches: Sequence[tuple[Numbering, Named]], example: Callable[[], str] | None
) -> Iterator[tuple[int, list[str]]]:
    """Yield the ids of files, and those of an array's rows only if an example shows that they are files' names."""
    if example is None or FILE_SUFFIX.search(example()):
        yield from ((int(rows.firsts[0]), batch.ids()) for rows, batch in batches)


def _keys(hashes: Array) -> Array:
    return hashes["key"]


@dataclass(frozen=True)
class _Mixed:
    """Hashes, of which some are a generation's and the others fresh."""

    previous: Generation
    old_rows: Numbering
    fresh: Table
    fresh_rows: Numbering
    shape: tuple[int, ...]
    dtype: np.dtype[Any] = HASHES

    def __getitem__(self, rows: Rows, /) -> Array:
        old = self.old_rows[rows]
        new = self.fresh_rows[rows]
        out = np.empty(len(old), HASHES)
        is_old = old >= 0
        if is_old.any():
            out[is_old] = as_hashes(self.previous[schema.KEYS][old[is_old]], self.previous[schema.STAMPS][old[is_old]])
        out[~is_old] = self.fresh[new[~is_old]]
        return out
