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
from lsml_dask.sources.extras import ExtraRows, Extras, spelt
from lsml_dask.sources.listing import HASHES, Batch, Listing, Loaded, as_hashes
from lsml_dask.sources.parquet import Dataset, is_parquet
from lsml_dask.sources.shards import Contents, Shard
from lsml_dask.storage.generations import Generation
from lsml_dask.storage.locations import is_url, locate
from lsml_dask.storage.manifests import ShardEntry
from lsml_dask.storage.overlap import overlapped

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


@dataclass(frozen=True)
class _Piece:
    """Sorted rows of one shard. All that lies between the first and the last is read."""

    part: _Part
    rows: Numbering

    def read(self) -> tuple[list[str], Array]:
        """Ids and rows."""
        (shard, prefix, version), numbers = self.part, self.rows[:]
        span, location = slice(int(numbers[0]), int(numbers[-1]) + 1), shard.location
        with shard.open() as contents:
            block = contents.rows(span)
            given = contents.ids and contents.ids(span)
        if _version(shard, prefix) != version:
            raise LsmlError(f"{location} changed while it was being read. Run again.")
        if block.dtype.kind not in "fiub":
            raise InputError(f"{location} holds {block.dtype}, not real numbers.")
        block = np.ascontiguousarray(block[as_slice(numbers - span.start)], block.dtype.newbyteorder("="))
        check_finite(block, location, numbers)
        if given:
            ids = [check_id(escape(cell_text(given[n - span.start])), f"{location} row {n}") for n in numbers.tolist()]
        else:
            ids = [f"{prefix}{number}" for number in numbers.tolist()]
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
        return _read(self.pieces)[0]

    def load(self, short_side: int, timeout: float) -> Loaded:
        (ids, blocks), hashes = _read(self.pieces), self.hashes[:]
        block = blocks[0] if len(blocks) == 1 else np.concatenate(blocks)
        contents = block[..., 0] if block.shape[3:] == (1,) else block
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
        return [(own, ArrayBatch(pieces, self.hashes(own))) for own, pieces in packed]

    def batch_rows(self, most_images: int | None) -> int:
        assert self.item_shape is not None
        rows = _batch_rows(self.item_shape)
        return min(rows, 4 * most_images) if most_images else rows

    def kept_columns(self, names: list[str]) -> Extras:
        if not all(is_parquet(part.shard.location) for part in self.parts):
            return super().kept_columns(names)
        version = repr([names, *(part.version for part in self.parts)])
        return Extras(self.parts[0].shard.location, version, partial(_kept_rows, self.root, self.parts, names))


def _kept_rows(root: str, parts: list[_Part], names: list[str]) -> Iterator[ExtraRows]:
    whole = Dataset(root, [part.shard.location for part in parts])
    saved = [spelt(name, whole.schema.names, whole.files[0]) for name in names]
    for shard, prefix, _ in parts:
        with shard.open() as contents:
            first = 0
            for batch in whole.batches(_MAX_BATCH_ROWS, saved, [shard.location]):
                numbers = np.arange(first, first := first + len(batch))
                given = contents.ids and contents.ids(slice(int(numbers[0]), first))
                ids = [escape(cell_text(name)) for name in given] if given else [f"{prefix}{n}" for n in numbers]
                yield ExtraRows(pa.chunked_array([ids]), pa.chunked_array([numbers]), batch)


def _packed(parts: list[_Part], bounds: Array, rows: Numbering, size: int) -> list[tuple[Numbering, list[_Piece]]]:
    """Each piece keeps to one stretch of `size` rows in its shard, and small pieces share a batch."""
    stretches = np.concatenate([np.arange(start, stop, size) for start, stop in pairwise(bounds.tolist())])
    batches: list[list[tuple[Numbering, _Piece]]] = []
    room, cuts = 0, np.unique(rows.rank(stretches))
    for own in rows.split(cuts[cuts < len(rows)]):
        if len(own) > room or len(batches[-1]) == _MAX_PIECES:
            batches.append([])
            room = size
        part = int(np.searchsorted(bounds, own.firsts[0], "right")) - 1
        batches[-1].append((own, _Piece(parts[part], Numbering(own.firsts - bounds[part], own.bounds))))
        room -= len(own)
    return [(Numbering.joined(own for own, _ in batch), [piece for _, piece in batch]) for batch in batches]


def _batch_rows(item_shape: tuple[int, ...]) -> int:
    return min(_MAX_BATCH_ROWS, max(1, _BATCH_VALUES // math.prod(item_shape)))


def _version(shard: Piecewise, prefix: str) -> str:
    """Changes whenever the shard's ids or values may have. It is empty for an array that is no file."""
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
    """A row's stamp is a hash of its values, as its own shard holds them."""
    ids, blocks = _read(job[1])
    out[job[0]] = as_hashes(keys_of(ids), stamps_of(row.tobytes() for block in blocks for row in block))


def _open_shards(jobs: list[tuple[Piecewise, str, ShardEntry | None]]) -> list[ShardEntry]:
    """The version and the shape of each. One that has not changed is not opened."""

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
    """`names` are relative to `root`."""
    exclude = Exclusions(settings.exclude or [], root)
    shards = {
        name: (
            Shard(location, next(iter(settings.vector_column or []), None), settings.id_column),
            f"{escape(name)}:" * (location != source),
        )
        for name in names
        for location in [f"{root}/{name}"]
        if not exclude.covers(name)
    }
    exclude.warn_of_unused()
    return list_shards(workspace, source, root, shards, previous, check)


def list_shards(
    workspace: Workspace,
    source: str,
    root: str,
    named: Mapping[str, tuple[Piecewise, str]],
    previous: Generation | None,
    check: CheckSize,
) -> ArrayListing:
    """Check and hash every row of the shards that have changed, before anything is stored. Each has its ids' prefix."""
    known, order = (previous.manifest.shards, previous.source_order()) if previous else ({}, Numbering.none(0))
    jobs = [(shard, prefix, known.get(name)) for name, (shard, prefix) in named.items()]
    entries = workspace.map("shards", _open_shards, [jobs[span] for span in spans(len(jobs), _MAX_PIECES)])
    parts, shards, before, length, item_shape = [], dict[str, ShardEntry](), [], 0, None
    for name, (shard, prefix, old), entry in zip(named, jobs, chain.from_iterable(entries), strict=True):
        if (shape := tuple(entry.shape))[:1] == (0,):
            continue
        item_shape = item_shape or _item_shape(shard.location, shape)
        if shape[1:] != item_shape:
            raise InputError(f"{shard.location} has rows of shape {shape[1:]}, and earlier shards have {item_shape}.")
        before.append((entry.start if entry == old else -1, shape[0]))
        parts.append(_Part(shard, prefix, entry.version))
        shards[name] = entry.model_copy(update={"start": length})
        length += shape[0]
    if item_shape is None:
        raise InputError(f"{source} holds no rows.")
    check(length, item_shape)

    old_rows, starts = order.take(Numbering.of_runs(*np.array(before).T)), np.array([s.start for s in shards.values()])
    packed = _packed(parts, np.append(starts, length), old_rows.missing(), _batch_rows(item_shape))
    places = spans_of(len(own) for own, _ in packed)
    fresh = workspace.table((len(old_rows.missing()),), HASHES, places)
    workspace.run("hash", _hash, [(at, pieces) for at, (_, pieces) in zip(places, packed, strict=True)], fresh)
    return ArrayListing(
        workspace=workspace,
        root=root,
        old_rows=old_rows,
        fresh=fresh,
        previous=previous,
        item_shape=item_shape,
        shards=shards,
        parts=parts,
        starts=starts,
    )
