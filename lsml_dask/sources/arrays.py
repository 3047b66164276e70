"""Arrays as a source: one file or a glob of shards, of vectors or of images."""

import glob
import math
import os
from dataclasses import dataclass
from fnmatch import fnmatchcase

import numpy as np

from lsml_dask.arrays import Array, check_finite, groups, spans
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


@dataclass(frozen=True)
class ArrayBatch:
    shard: Shard
    prefix: str  # of the ids of a shard that has none of its own
    rows: Array | slice
    surveyed: int | None = None  # the digest of the rows as the survey saw them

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

    def load(self, short_side: int, timeout: float) -> Loaded:
        ids, block = self.read()
        keys, stamps = _hashes(ids, block)
        if _digest(keys, stamps) != self.surveyed:
            raise LsmlError(f"{self.shard.location} changed while it was being read. Run again.")
        return Loaded(ids, keys, [""] * len(ids), stamps, block[..., 0] if block.shape[3:] == (1,) else block)


@dataclass(kw_only=True)
class ArrayListing(Listing):
    parts: list[tuple[Shard, str]]
    starts: Array

    def ids(self, rows: Array) -> list[str]:
        return [name for _, batch in self._batches(rows, _MAX_BATCH_ROWS) for name in batch.read()[0]]

    def where(self, row: int) -> str:
        part = int(np.searchsorted(self.starts, row, "right")) - 1
        return f"{self.parts[part][0].location} row {row - self.starts[part]}"

    def batches(self, rows: Array, size: int) -> list[tuple[Array, Batch]]:
        return list(self._batches(rows, size))

    def _batches(self, rows: Array, size: int) -> list[tuple[Array, ArrayBatch]]:
        """A batch reads all between its first row and its last, so it keeps to one stretch of one shard."""
        found = []
        for part, members in groups(np.searchsorted(self.starts, rows, "right") - 1):
            within = (rows[members] - self.starts[part]).astype(np.int32)
            for _, run in groups(within // size):
                own = rows[members[run]]
                found.append(
                    (own, ArrayBatch(*self.parts[part], within[run], _digest(self.keys[own], self.stamps[own])))
                )
        return found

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
    return _hashes(*batch.read())


def _hashes(ids: list[str], block: Array) -> tuple[Array, Array]:
    """Keys and stamps. A row's stamp is a hash of its values."""
    return keys_of(ids), stamps_of(row.tobytes() for row in block)


def _digest(keys: Array, stamps: Array) -> int:
    return int(stamps_of([fingerprints(keys, stamps).tobytes()])[0])


def list_arrays(source: str, settings: Settings, mapper: Mapper, previous: Generation | None) -> ArrayListing:
    """Check and hash every row before anything is written. A shard that has not changed is not opened."""
    root, names = _expand(source) if is_glob(source) else (source.rpartition("/")[0], [source.rpartition("/")[2]])
    known = previous.manifest.shards if previous else {}
    parts, shards, jobs, kept = [], dict[str, ShardEntry](), [], []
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
        else:
            jobs += [(length, ArrayBatch(shard, prefix, span)) for span in spans(shape[0], _batch_rows(item_shape))]
        parts.append((shard, prefix))
        shards[name] = ShardEntry(version=version, shape=list(shape), start=length)
        length += shape[0]
    if not length:
        raise InputError(
            f"{source} holds no rows." if names else f"No {', '.join(SUFFIXES[:4])} file matches {source}."
        )

    keys, stamps = np.empty(length, np.uint64), np.empty(length, np.uint64)
    for new, before in kept:
        assert previous is not None
        keys[new], stamps[new] = previous[schema.KEYS][before], previous[schema.STAMPS][before]
    for (start, batch), hashes in zip(jobs, mapper("hash", _survey, [batch for _, batch in jobs]), strict=True):
        assert isinstance(batch.rows, slice)
        span = slice(start + batch.rows.start, start + batch.rows.stop)
        keys[span], stamps[span] = hashes
    starts = np.array([entry.start for entry in shards.values()])
    return ArrayListing(
        root=root, keys=keys, stamps=stamps, item_shape=item_shape, shards=shards, parts=parts, starts=starts
    )
