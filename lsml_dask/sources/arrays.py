"""Arrays as a source: one file or a glob of shards, of vectors or of images."""

import glob
import math
import os
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from lsml_dask.arrays import Array, check_finite
from lsml_dask.errors import InputError, LsmlError
from lsml_dask.ids import cell_text, check_id, escape, fingerprints, keys_of, stamps_of
from lsml_dask.settings import Settings
from lsml_dask.sources.find import is_excluded
from lsml_dask.sources.listing import Batch, Listing, Loaded, Mapper
from lsml_dask.sources.shards import SUFFIXES, Shard
from lsml_dask.storage import schema
from lsml_dask.storage.generations import Generation
from lsml_dask.storage.locations import is_url, locate, open_files
from lsml_dask.storage.manifests import ShardEntry

_BATCH_VALUES = 4 << 20
_MAX_BATCH_ROWS = 65536
_MAX_PIECES = 256


@dataclass(frozen=True)
class _Piece:
    """Sorted rows of one shard. All that lies between the first and the last is read."""

    shard: Shard
    prefix: str  # of the ids of a shard that has none of its own
    rows: Array | slice

    def read(self) -> tuple[list[str], Array]:
        """Ids and rows."""
        numbers = np.arange(self.rows.start, self.rows.stop) if isinstance(self.rows, slice) else self.rows
        span, location = slice(int(numbers[0]), int(numbers[-1]) + 1), self.shard.location
        with self.shard.open() as contents:
            block = contents.rows(span)
            given = contents.ids and contents.ids(span)
        if block.dtype.kind not in "fiub":
            raise InputError(f"{location} holds {block.dtype}, not real numbers.")
        block = np.ascontiguousarray(block[numbers - span.start], block.dtype.newbyteorder("="))
        check_finite(block, location, numbers)
        if given:
            ids = [check_id(escape(cell_text(given[n - span.start])), f"{location} row {n}") for n in numbers.tolist()]
        else:
            ids = [f"{self.prefix}{number}" for number in numbers.tolist()]
        return ids, block


class _Hashed(NamedTuple):
    ids: list[str]
    keys: Array
    stamps: Array
    rows: Array


@dataclass(frozen=True)
class ArrayBatch:
    """Pieces of one shard or, if they are small, of several."""

    pieces: list[_Piece]
    surveyed: int | None = None  # the digest of the rows as the survey saw them

    def read(self) -> _Hashed:
        """A row's stamp is a hash of its values, as its own shard holds them."""
        names, blocks = zip(*(piece.read() for piece in self.pieces), strict=True)
        ids, stamps = list(chain.from_iterable(names)), stamps_of(row.tobytes() for block in blocks for row in block)
        return _Hashed(ids, keys_of(ids), stamps, blocks[0] if len(blocks) == 1 else np.concatenate(blocks))

    def load(self, short_side: int, timeout: float) -> Loaded:
        ids, keys, stamps, block = self.read()
        if _digest(keys, stamps) != self.surveyed:
            names = dict.fromkeys(piece.shard.location for piece in self.pieces)
            raise LsmlError(f"{' or '.join(islice(names, 3))} changed while it was being read. Run again.")
        return Loaded(ids, keys, [""] * len(ids), stamps, block[..., 0] if block.shape[3:] == (1,) else block)


@dataclass(kw_only=True)
class ArrayListing(Listing):
    parts: list[tuple[Shard, str]]
    starts: Array

    def ids(self, rows: Array) -> list[str]:
        return [name for _, batch in self.packed(rows, _MAX_BATCH_ROWS) for name in batch.read().ids]

    def where(self, row: int) -> str:
        part = int(np.searchsorted(self.starts, row, "right")) - 1
        return f"{self.parts[part][0].location} row {row - self.starts[part]}"

    def batches(self, rows: Array, size: int) -> list[tuple[Array, Batch]]:
        return [
            (own, replace(batch, surveyed=_digest(self.keys[own], self.stamps[own])))
            for own, batch in self.packed(rows, size)
        ]

    def packed(self, rows: Array, size: int) -> list[tuple[Array, ArrayBatch]]:
        """Each piece keeps to one stretch of `size` rows in its shard, and small pieces share a batch."""
        batches: list[list[tuple[Array, _Piece]]] = []
        room, bounds = 0, np.append(np.searchsorted(rows, self.starts), len(rows))
        for part in np.flatnonzero(np.diff(bounds)).tolist():
            within = (rows[bounds[part] : bounds[part + 1]] - self.starts[part]).astype(np.int32)
            for own in np.split(within, np.flatnonzero(np.diff(within // size)) + 1):
                if len(own) > room or len(batches[-1]) == _MAX_PIECES:
                    batches.append([])
                    room = size
                run = slice(int(own[0]), int(own[-1]) + 1) if own[-1] - own[0] + 1 == len(own) else own
                batches[-1].append((own + int(self.starts[part]), _Piece(*self.parts[part], run)))
                room -= len(own)
        return [
            (np.concatenate([own for own, _ in batch]), ArrayBatch([piece for _, piece in batch])) for batch in batches
        ]

    def batch_rows(self, most_images: int | None) -> int:
        assert self.item_shape is not None
        rows = _batch_rows(self.item_shape)
        return min(rows, 4 * most_images) if most_images else rows


def _batch_rows(item_shape: tuple[int, ...]) -> int:
    return min(_MAX_BATCH_ROWS, max(1, _BATCH_VALUES // math.prod(item_shape)))


def is_glob(source: str) -> bool:
    return glob.has_magic(source) and not os.path.exists(source)


def _expand(pattern: str) -> tuple[str, list[str]]:
    """The folder above the first wildcard, and the matches relative to it."""
    names = pattern.split("/")
    first = next(
        i for i, name in enumerate(names) if glob.has_magic(name) and not os.path.isdir("/".join(names[: i + 1]))
    )
    root, rest = "/".join(names[:first]) or "/", "/".join(names[first:])
    if is_url(root):
        keys = (entry.key for entry in open_files(root).walk(""))
        matches = [key for key in keys if fnmatchcase(key, rest.replace("**/", "*"))]
        matches = [key for key in matches if "**" in rest or key.count("/") == rest.count("/")]
    else:
        matches = glob.glob(rest, root_dir=root, recursive=True)
    return root, sorted({match for match in matches if match.lower().endswith(SUFFIXES)})


def _version(shard: Shard, prefix: str) -> str:
    """Changes whenever the shard's ids or values may have."""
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


def _survey(batch: ArrayBatch) -> tuple[Array, Array]:
    hashed = batch.read()
    return hashed.keys, hashed.stamps


def _digest(keys: Array, stamps: Array) -> int:
    return int(stamps_of([fingerprints(keys, stamps).tobytes()])[0])


def list_arrays(source: str, settings: Settings, mapper: Mapper, previous: Generation | None) -> ArrayListing:
    """Check and hash every row before anything is written. A shard that has not changed is not opened."""
    root, names = _expand(source) if is_glob(source) else (source.rpartition("/")[0], [source.rpartition("/")[2]])
    known = previous.manifest.shards if previous else {}
    parts, shards, kept = [], dict[str, ShardEntry](), []
    length, item_shape = 0, None
    for name in (name for name in names if not is_excluded(name, settings.exclude or [])):
        shard = Shard(f"{root}/{name}", settings.vector_column, settings.id_column)
        prefix = f"{escape(name)}:" if is_glob(source) else ""
        version, old = _version(shard, prefix), known.get(name)
        if unchanged := old if old and old.version == version else None:
            shape = tuple(unchanged.shape)
        else:
            with shard.open() as contents:
                shape = contents.shape
        if shape[:1] == (0,):
            continue
        item_shape = item_shape or _item_shape(shard.location, shape)
        if shape[1:] != item_shape:
            raise InputError(f"{shard.location} has rows of shape {shape[1:]}, and earlier shards have {item_shape}.")
        if unchanged:
            kept.append((slice(length, length + shape[0]), slice(unchanged.start, unchanged.start + shape[0])))
        parts.append((shard, prefix))
        shards[name] = ShardEntry(version=version, shape=list(shape), start=length)
        length += shape[0]
    if not length:
        raise InputError(
            f"{source} holds no rows." if names else f"No {', '.join(SUFFIXES[:4])} file matches {source}."
        )

    keys, stamps, old_rows = np.empty(length, np.uint64), np.empty(length, np.uint64), np.full(length, -1, np.int32)
    if previous and kept:
        order = previous.source_order()
        for new, before in kept:
            old_rows[new] = order[before]
        keys, stamps = previous[schema.KEYS][:][old_rows], previous[schema.STAMPS][:][old_rows]
    starts = np.array([entry.start for entry in shards.values()])
    listing = ArrayListing(
        root=root,
        keys=keys,
        stamps=stamps,
        item_shape=item_shape,
        old_rows=old_rows,
        shards=shards,
        parts=parts,
        starts=starts,
    )
    batches = listing.packed(np.flatnonzero(old_rows < 0), listing.batch_rows(None))
    for (rows, _), hashes in zip(batches, mapper("hash", _survey, [batch for _, batch in batches]), strict=True):
        keys[rows], stamps[rows] = hashes
    return listing
