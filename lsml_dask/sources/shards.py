"""Read a range of rows from one array file: `.npy`, `.npz`, `.zarr` or Parquet."""

import math
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from lsml_dask.arrays import Array
from lsml_dask.errors import InputError, check_limit
from lsml_dask.storage.locations import is_url
from lsml_dask.tables.headers import plain, spelt
from lsml_dask.tables.opening import opened
from lsml_dask.tables.parquet import as_rows, depth, vector_columns

SUFFIXES = (".npy", ".npz", ".zarr", ".parquet", ".pq")
MAX_NPZ_BYTES = 4 << 30  # a zip member can only be read from its start, so the cost grows with the square
_DATA_NAMES = ("X", "images")


@dataclass(frozen=True)
class Contents:
    shape: tuple[int, ...]
    rows: Callable[[slice], Array]
    ids: Callable[[slice], list[Any]] | None = None
    facets: dict[str, int] = field(default_factory=dict)  # the width of each column of vectors, if there are several
    has_id_column: bool = False  # whether the ids may be those of the column that the user named


def side_by_side(facets: dict[str, Contents]) -> Contents:
    """Join columns of vectors into one array, whose rows hold them side by side."""
    first, *others = facets.values()
    if not others:
        return first
    for name, facet in facets.items():
        if len(facet.shape) != 2 or facet.shape[0] != first.shape[0]:
            raise InputError(
                f"{name} has shape {facet.shape}. Each of several columns must hold a vector for each row."
            )
    widths = {name: facet.shape[1] for name, facet in facets.items()}

    def rows(span: slice) -> Array:
        return np.hstack([facet.rows(span) for facet in facets.values()])

    return Contents((first.shape[0], sum(widths.values())), rows, facets=widths)


@dataclass(frozen=True)
class Shard:
    location: str
    vector_columns: tuple[str, ...] = ()
    id_column: str | None = None

    @contextmanager
    def open(self) -> Iterator[Contents]:
        suffix = self.location.lower().rpartition(".")[2]
        try:
            if suffix == "zarr":
                yield self._zarr()
                return
            with opened(self.location) as file:
                yield {"npy": _npy, "npz": self._npz}.get(suffix, self._parquet)(file)
        except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
            if self.location in str(error):
                raise InputError(str(error)) from None
            raise InputError(f"Cannot read {self.location}: {error}") from None

    def _parquet(self, file: IO[bytes]) -> Contents:
        table = pq.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
        schema = table.schema_arrow
        usual = vector_columns(schema)
        columns = [spelt(name, schema.names, "it") for name in self.vector_columns] or usual
        if (len(usual) != 1 and not self.vector_columns) or any(depth(schema.field(name).type) < 1 for name in columns):
            raise InputError(
                f"--vector-column must name a column of number lists or tensors. It has: {', '.join(usual) or 'none'}."
            )
        contents = side_by_side({name: _parquet_vectors(table, name) for name in columns})
        if not self.id_column and "id" not in schema.names:
            return contents
        ids = spelt(self.id_column or "id", schema.names, "it")
        return replace(contents, ids=lambda span: _parquet_cells(table, ids, span).to_pylist(), has_id_column=True)

    def _members(self, names: list[str], open_member: Callable[[str], Contents]) -> Contents:
        """Find the data and the ids in a file that holds several arrays: by the user's names, or by the usual ones."""
        if self.vector_columns:
            wanted = [spelt(name, names, "it") for name in self.vector_columns]
        elif not (wanted := [name for name in _DATA_NAMES if name in names][:1]):
            raise InputError(
                f"it needs an array named X or images, or --vector-column. It has: {', '.join(names) or 'none'}."
            )
        data = side_by_side({name: open_member(name) for name in wanted})
        named = [name for name in names if self.id_column and plain(name) == plain(self.id_column)]
        if (name := named[0] if named else "ids") not in names:
            return data
        ids = open_member(name)
        if ids.shape != data.shape[:1]:
            raise InputError(f"{name} has shape {ids.shape}, and {wanted[0]} has {data.shape}.")
        return replace(data, ids=lambda span: ids.rows(span).tolist(), has_id_column=bool(named))

    def _npz(self, file: IO[bytes]) -> Contents:
        archive = zipfile.ZipFile(file)
        largest = max((member.file_size for member in archive.infolist()), default=0)
        check_limit(largest, MAX_NPZ_BYTES, "bytes in .npz", "Use .npy.")
        names = [name.removesuffix(".npy") for name in archive.namelist()]
        return self._members(names, lambda name: _npy(archive.open(f"{name}.npy")))

    def _zarr(self) -> Contents:
        import zarr

        ask = partial(_ask_zarr, self.location)

        def contents(array: Any) -> Contents:
            return Contents(array.shape, lambda span: ask(lambda *_: array[span]))

        node = ask(lambda store, path: zarr.open(store, mode="r", path=path))
        if isinstance(node, zarr.Array):
            return contents(node)
        return self._members(ask(lambda *_: list(node.array_keys())), lambda name: contents(ask(lambda *_: node[name])))


def _parquet_cells(table: pq.ParquetFile, column: str, span: slice) -> pa.Array:
    """Read some rows of a column, streaming from the start of their row group, which may be far larger than memory."""
    ends = np.cumsum([table.metadata.row_group(group).num_rows for group in range(table.num_row_groups)])
    group = int(np.searchsorted(ends, span.start, "right"))
    at = int(ends[group - 1]) if group else 0
    pieces = []
    for batch in table.iter_batches(4096, range(group, len(ends)), [column], use_threads=False):
        if at + len(batch) > span.start:
            pieces.append(batch.column(0)[max(span.start - at, 0) : span.stop - at])
        at += len(batch)
        if at >= span.stop:
            break
    return pa.concat_arrays(pieces)


def _parquet_vectors(table: pq.ParquetFile, column: str) -> Contents:
    length = table.metadata.num_rows
    saved_shape = as_rows(_parquet_cells(table, column, slice(0, 1))).shape[1:] if length else (0,)
    shape = saved_shape[1:] if saved_shape[:-1] == (1,) else saved_shape  # a vector that was saved as a batch of one

    def rows(span: slice) -> Array:
        return as_rows(_parquet_cells(table, column, span), span.start, saved_shape).reshape(-1, *shape)

    return Contents((length, *shape), rows)


def _npy(file: IO[bytes]) -> Contents:
    version = np.lib.format.read_magic(file)
    header = np.lib.format.read_array_header_1_0 if version == (1, 0) else np.lib.format.read_array_header_2_0
    shape, fortran, dtype = header(file)
    if dtype.hasobject:
        raise InputError("it holds pickled objects. Save numbers, or text as in np.array(ids, dtype=str).")
    start = file.tell()
    width = math.prod(shape[1:])

    def read(first: int, count: int) -> Array:
        file.seek(start + first * dtype.itemsize)
        if len(data := file.read(count * dtype.itemsize)) < count * dtype.itemsize:
            raise InputError("the file is cut short.")
        return np.frombuffer(data, dtype)

    def rows(span: slice) -> Array:
        count = span.stop - span.start
        if not fortran:
            return read(span.start * width, count * width).reshape(count, *shape[1:])
        columns = [read(column * shape[0] + span.start, count) for column in range(width)]
        return np.concatenate(columns).reshape((count, *shape[1:]), order="F")

    return Contents(shape, rows)


def _ask_zarr(location: str, request: Callable[[Any, str | None], Any]) -> Any:
    """Call `request(store, path)`, with the patience and the errors of any other read."""
    from zarr.storage import ObjectStore

    try:
        if not is_url(location):
            return request(location, None)
        from lsml_dask.storage.bucket import Bucket

        return Bucket(location).ask("", lambda client, path: request(ObjectStore(client, read_only=True), path))
    except FileNotFoundError:
        raise InputError("it is not a zarr array or group.") from None
    except PermissionError as error:
        raise InputError(f"Cannot read {location}: {error}") from None
    except (OSError, MemoryError, ValueError):
        raise
    except Exception as error:  # each codec raises what it likes for a damaged chunk
        raise InputError(f"it is damaged ({error}).") from None
