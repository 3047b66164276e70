"""Arrays as a source: one file or a glob of shards, of vectors or of images."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from itertools import chain, pairwise
from typing import NamedTuple, Protocol

import numpy as np
import pyarrow as pa

from lsml_dask.arrays import Array, Table, WritableTable, as_slice, check_finite, spans, spans_of
from lsml_dask.compute.workspace import Workspace
from lsml_dask.errors import InputError, LsmlError
from lsml_dask.ids import cell_text, check_id, escape, keys_of, stamps_of
from lsml_dask.numbering import Numbering
from lsml_dask.settings import Settings
from lsml_dask.sources.exclusions import Exclusions
from lsml_dask.sources.listing import HASHES, Batch, IsKnown, Listing, Loaded, as_hashes
from lsml_dask.sources.shards import Contents, Shard
from lsml_dask.storage.generations import Generation
from lsml_dask.storage.locations import is_url, locate
from lsml_dask.storage.manifests import ShardEntry
from lsml_dask.storage.overlap import overlapped
from lsml_dask.tables.extras import ExtraRows, Extras
from lsml_dask.tables.headers import spelt
from lsml_dask.tables.parquet import Dataset, is_parquet

_BATCH_VALUES = 4 << 20
_MAX_BATCH_ROWS = 65536
_MAX_PIECES = 256

# Given the number of rows and the shape of one, it refuses what is too large before any row is read.
CheckSize = Callable[[int, tuple[int, ...]], None]


class Piecewise(Protocol):
    """A `Shard`, or an array that is read like one."""

    @property
    def location(self) -> str: ...

    def open(self) -> AbstractContextManager[Contents]: ...


class _Part(NamedTuple):
    shard: Piecewise
    prefix: str  # of the ids of a shard that has none of its own
    version: str
    facets: dict[str, int]  # which every shard must have

    def ids(self, contents: Contents, numbers: Array) -> list[str]:
        """Read the ids of some sorted rows."""
        if contents.ids is None:
            return [f"{self.prefix}{number}" for number in numbers.tolist()]
        first = int(numbers[0])
        given = contents.ids(slice(first, int(numbers[-1]) + 1))
        where = f"{self.shard.location} row"
        return [check_id(escape(cell_text(given[row - first])), f"{where} {row}") for row in numbers.tolist()]


@dataclass(frozen=True)
class _Piece:
    """Sorted rows of one shard. All that lies between the first and the last is read."""

    part: _Part
    rows: Numbering

    def ids(self) -> list[str]:
        with self.part.shard.open() as contents:
            return self.part.ids(contents, self.rows[:])

    def read(self) -> tuple[list[str], Array]:
        """Read the ids and the numbers."""
        part = self.part
        location = part.shard.location
        numbers = self.rows[:]
        with part.shard.open() as contents:
            block = contents.rows(slice(int(numbers[0]), int(numbers[-1]) + 1))
            ids = part.ids(contents, numbers)
        if _version(part.shard, part.prefix) != part.version:
            raise LsmlError(f"{location} changed while it was being read. Run again.")
        if contents.facets != part.facets:
            raise InputError(f"{location} has vectors of the widths {contents.facets}, and the first {part.facets}.")
        if block.dtype.kind not in "fiub":
            raise InputError(f"{location} holds {block.dtype}, not real numbers.")
        block = np.ascontiguousarray(block[as_slice(numbers - numbers[0])], block.dtype.newbyteorder("="))
        check_finite(block, location, numbers)
        return ids, block


def _read(pieces: list[_Piece]) -> tuple[list[str], Sequence[Array]]:
    names, blocks = zip(*(piece.read() for piece in pieces), strict=True)
    return list(chain.from_iterable(names)), blocks


@dataclass(frozen=True)
class ArrayBatch:
    """Pieces of one shard or, if they are small, of several."""

    pieces: list[_Piece]
    hashes: Table

    def ids(self) -> list[str]:
        return [name for piece in self.pieces for name in piece.ids()]

    def load(self, short_side: int, timeout: float, is_known: IsKnown | None = None) -> Loaded:
        ids, blocks = _read(self.pieces)
        block = blocks[0] if len(blocks) == 1 else np.concatenate(blocks)
        contents = block[..., 0] if block.shape[3:] == (1,) else block
        hashes = self.hashes[:]
        return Loaded(ids, hashes["key"], [""] * len(ids), hashes["stamp"], contents)


@dataclass(kw_only=True)
class ArrayListing(Listing):
    parts: list[_Part]
    starts: Array

    def where(self, row: int) -> str:
        part = int(np.searchsorted(self.starts, row, "right")) - 1
        return f"{self.parts[part].shard.location} row {row - self.starts[part]}"

    def batches(self, rows: Numbering, size: int) -> list[tuple[Numbering, Batch]]:
        packed = _packed(self.parts, np.append(self.starts, len(self)), rows, size)
        return [(covered, ArrayBatch(pieces, self.hashes(covered))) for covered, pieces in packed]

    def batch_rows(self, most_images: int | None) -> int:
        assert self.item_shape is not None
        rows = _batch_rows(self.item_shape)
        return min(rows, 4 * most_images) if most_images else rows

    def kept_columns(self, names: list[str]) -> Extras:
        if not all(is_parquet(part.shard.location) for part in self.parts):
            return super().kept_columns(names)
        version = repr([names, *(part.version for part in self.parts)])
        return Extras(self.parts[0].shard.location, version, partial(_column_rows, self.root, self.parts, names))


def _column_rows(root: str, parts: list[_Part], names: list[str]) -> Iterator[ExtraRows]:
    """Read some columns of Parquet shards, beside their ids."""
    dataset = Dataset(root, [part.shard.location for part in parts])
    saved = [spelt(name, dataset.schema.names, dataset.files[0]) for name in names]
    for part in parts:
        with part.shard.open() as contents:
            first = 0
            for batch in filter(len, dataset.batches(_MAX_BATCH_ROWS, saved, [part.shard.location])):
                numbers = np.arange(first, first + len(batch))
                first += len(batch)
                yield ExtraRows(pa.chunked_array([part.ids(contents, numbers)]), pa.chunked_array([numbers]), batch)


def _packed(parts: list[_Part], bounds: Array, rows: Numbering, size: int) -> list[tuple[Numbering, list[_Piece]]]:
    """Cut rows into batches. A piece keeps to one stretch of `size` rows in its shard, and small ones share a batch."""
    if not len(rows):
        return []
    first, last = rows[np.array([0, len(rows) - 1])].tolist()  # only between them, or one row would cost as all do
    stretches = [
        np.arange(start + max(first - start, 0) // size * size, min(stop, last + 1), size)
        for start, stop in pairwise(bounds.tolist())
    ]
    cuts = np.unique(rows.rank(np.concatenate(stretches)))
    batches: list[tuple[list[Numbering], list[_Piece]]] = []
    room = 0
    for stretch in rows.split(cuts[cuts < len(rows)]):
        if len(stretch) > room or len(batches[-1][1]) == _MAX_PIECES:
            batches.append(([], []))
            room = size
        part = int(np.searchsorted(bounds, stretch.firsts[0], "right")) - 1
        covered, pieces = batches[-1]
        covered.append(stretch)
        pieces.append(_Piece(parts[part], Numbering(stretch.firsts - bounds[part], stretch.bounds)))
        room -= len(stretch)
    return [(Numbering.joined(covered), pieces) for covered, pieces in batches]


def _batch_rows(item_shape: tuple[int, ...]) -> int:
    return min(_MAX_BATCH_ROWS, max(1, _BATCH_VALUES // math.prod(item_shape)))


def _version(shard: Piecewise, prefix: str) -> str:
    """Return a text that changes whenever a shard's ids or values may have. An array that is no file has none."""
    if not isinstance(shard, Shard):
        return ""
    files, name = locate(shard.location)
    try:
        entries = sorted(files.walk(name)) if name.lower().endswith(".zarr") else [files.stat(name)]
    except FileNotFoundError:
        raise InputError(f"{shard.location} does not exist.") from None
    return f"{stamps_of([repr((shard, prefix, [(entry.key, entry.version) for entry in entries]))])[0]:016x}"


def _item_shape(location: str, shape: tuple[int, ...]) -> tuple[int, ...]:
    if len(shape) < 2 or 0 in shape[1:] or shape[3:] not in ((), (1,), (3,)):
        raise InputError(f"{location} has shape {shape}. Give vectors (n, d), or images (n, h, w) or (n, h, w, 3).")
    return shape[1:]


def _hash(job: tuple[slice, list[_Piece]], out: WritableTable) -> None:
    """Write the key and the stamp of each row. The stamp is a hash of its values, as its shard holds them."""
    span, pieces = job
    ids, blocks = _read(pieces)
    out[span] = as_hashes(keys_of(ids), stamps_of(row.tobytes() for block in blocks for row in block))


def _open_shards(jobs: list[tuple[Piecewise, str, ShardEntry | None]]) -> list[ShardEntry]:
    """Find the version and the shape of each shard. One that has not changed is not opened."""

    def entry(job: tuple[Piecewise, str, ShardEntry | None]) -> ShardEntry:
        shard, prefix, old = job
        version = _version(shard, prefix)
        if old and old.version == version:
            return old
        with shard.open() as contents:
            return ShardEntry(version=version, shape=list(contents.shape), start=0)

    return overlapped(entry, jobs, is_url(jobs[0][0].location))


def list_arrays(
    workspace: Workspace,
    source: str,
    root: str,
    names: list[str],
    settings: Settings,
    previous: Generation | None,
    check: CheckSize,
) -> ArrayListing:
    """List the rows of some array files, whose `names` are relative to `root`."""
    exclude = Exclusions(settings.exclude or [], root)
    columns = tuple(dict.fromkeys(settings.vector_column or []))
    shards = {}
    for name in names:
        if not exclude.covers(name):
            location = f"{root}/{name}"
            prefix = "" if location == source else f"{escape(name)}:"
            shards[name] = Shard(location, columns, settings.id_column), prefix
    exclude.warn_of_unused()
    return list_shards(workspace, source, root, shards, previous, check)


class _Form(NamedTuple):
    facets: dict[str, int]  # the width of each
    numbered: bool  # its ids are only its row numbers
    has_id_column: bool


def _form(shard: Piecewise) -> _Form:
    if shard.location.lower().endswith(".npy"):  # which needs no opening
        return _Form({}, numbered=True, has_id_column=False)
    with shard.open() as contents:
        return _Form(contents.facets, contents.ids is None, contents.has_id_column)


def list_shards(
    workspace: Workspace,
    source: str,
    root: str,
    named: Mapping[str, tuple[Piecewise, str]],
    previous: Generation | None,
    check: CheckSize,
) -> ArrayListing:
    """Check and hash every row of the shards that have changed, before anything is stored. Each has its ids' prefix."""
    known = previous.manifest.shards if previous else {}
    jobs = [(shard, prefix, known.get(name)) for name, (shard, prefix) in named.items()]
    entries = workspace.map("shards", _open_shards, [jobs[span] for span in spans(len(jobs), _MAX_PIECES)])
    parts = []
    shards: dict[str, ShardEntry] = {}
    old_runs = []  # for each shard: where it began in the last order, or -1 if it has changed; and its length
    length = 0
    item_shape = None
    for name, (shard, prefix, old), entry in zip(named, jobs, chain.from_iterable(entries), strict=True):
        if (shape := tuple(entry.shape))[:1] == (0,):
            continue
        if item_shape is None:
            item_shape = _item_shape(shard.location, shape)
            form = _form(shard)
        if shape[1:] != item_shape:
            raise InputError(f"{shard.location} has rows of shape {shape[1:]}, and earlier shards have {item_shape}.")
        old_runs.append((entry.start if entry == old else -1, shape[0]))
        parts.append(_Part(shard, prefix, entry.version, form.facets))
        shards[name] = entry.model_copy(update={"start": length})
        length += shape[0]
    if item_shape is None:
        raise InputError(f"{source} holds no rows.")
    check(length, item_shape)

    order = previous.source_order() if previous else Numbering.none(0)
    old_rows = order.take(Numbering.of_runs(*np.array(old_runs).T))
    starts = np.array([entry.start for entry in shards.values()])
    packed = _packed(parts, np.append(starts, length), old_rows.missing(), _batch_rows(item_shape))
    places = spans_of(len(covered) for covered, _ in packed)
    fresh = workspace.table((len(old_rows.missing()),), HASHES, places)
    workspace.run("hash", _hash, [(at, pieces) for at, (_, pieces) in zip(places, packed, strict=True)], fresh)
    return ArrayListing(
        workspace=workspace,
        root=root,
        old_rows=old_rows,
        fresh=fresh,
        previous=previous,
        item_shape=item_shape,
        vector_facets=form.facets,
        numbered=form.numbered,
        has_id_column=form.has_id_column,
        shards=shards,
        parts=parts,
        starts=starts,
    )
