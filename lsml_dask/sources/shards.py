"""Read a range of rows from one array file: `.npy`, `.npz`, `.zarr` or Parquet."""

import math
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from lsml_dask.arrays import Array
from lsml_dask.errors import InputError, check_limit
from lsml_dask.sources.opening import opened
from lsml_dask.sources.parquet import as_rows, vector_columns
from lsml_dask.storage.locations import is_url

SUFFIXES = (".npy", ".npz", ".zarr", ".parquet", ".pq")
MAX_NPZ_BYTES = 4 << 30  # a zip member can only be read from its start, so the cost grows with the square
_DATA_NAMES = ("X", "images")


@dataclass(frozen=True)
class Contents:
    shape: tuple[int, ...]
    rows: Callable[[slice], Array]
    ids: Callable[[slice], list[Any]] | None = None


@dataclass(frozen=True)
class Shard:
    location: str
    vector_column: str | None = None
    id_column: str | None = None

    @contextmanager
    def open(self) -> Iterator[Contents]:
        suffix = self.location.lower().rpartition(".")[2]
        try:
            if suffix == "zarr":
                yield _zarr(self.location)
                return
            with opened(self.location) as file:
                yield _npy(file) if suffix == "npy" else _npz(file) if suffix == "npz" else self._parquet(file)
        except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
            if self.location in str(error):
                raise InputError(str(error)) from None
            raise InputError(f"Cannot read {self.location}: {error}") from None

    def _parquet(self, file: IO[bytes]) -> Contents:
        table = pq.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
        names, lists = table.schema_arrow.names, vector_columns(table.schema_arrow)
        column = self.vector_column or (lists[0] if len(lists) == 1 else None)
        if column not in lists:
            raise InputError(
                f"--vector-column must name a column of number lists or tensors. It has: {', '.join(lists) or 'none'}."
            )
        id_column = self.id_column or ("id" if "id" in names else None)
        if id_column and id_column not in names:
            raise InputError(f"there is no column {id_column!r}. It has: {', '.join(names)}.")
        ends = np.cumsum([table.metadata.row_group(group).num_rows for group in range(table.num_row_groups)])

        def read(name: str, span: slice) -> Any:
            """Stream from the start of the row group, which may be far larger than memory."""
            group = int(np.searchsorted(ends, span.start, "right"))
            at, pieces = int(ends[group - 1]) if group else 0, []
            for batch in table.iter_batches(4096, range(group, len(ends)), [name], use_threads=False):
                if at + len(batch) > span.start:
                    pieces.append(batch.column(0)[max(span.start - at, 0) : span.stop - at])
                if (at := at + len(batch)) >= span.stop:
                    break
            return pa.concat_arrays(pieces)

        length = table.metadata.num_rows
        like = as_rows(read(column, slice(0, 1))).shape[1:] if length else (0,)
        shape = like[1:] if like[:-1] == (1,) else like  # a vector that was saved as a batch of one

        def rows(span: slice) -> Array:
            return as_rows(read(column, span), span.start, like).reshape(-1, *shape)

        return Contents((length, *shape), rows, (lambda span: read(id_column, span).to_pylist()) if id_column else None)


def _npy(file: IO[bytes]) -> Contents:
    version = np.lib.format.read_magic(file)
    header = np.lib.format.read_array_header_1_0 if version == (1, 0) else np.lib.format.read_array_header_2_0
    shape, fortran, dtype = header(file)
    if dtype.hasobject:
        raise InputError("it holds pickled objects. Save numbers, or text as in np.array(ids, dtype=str).")
    start, width = file.tell(), math.prod(shape[1:])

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


def _named(names: list[str], open_member: Callable[[str], Contents]) -> Contents:
    """The data and the ids of a file that holds several arrays."""
    if (name := next((name for name in _DATA_NAMES if name in names), None)) is None:
        raise InputError(f"it needs an array named X or images. It has: {', '.join(names) or 'none'}.")
    data = open_member(name)
    if "ids" not in names:
        return data
    if (ids := open_member("ids")).shape != data.shape[:1]:
        raise InputError(f"ids has shape {ids.shape}, and {name} has {data.shape}.")
    return Contents(data.shape, data.rows, lambda span: ids.rows(span).tolist())


def _npz(file: IO[bytes]) -> Contents:
    archive = zipfile.ZipFile(file)
    check_limit(max((i.file_size for i in archive.infolist()), default=0), MAX_NPZ_BYTES, "bytes in .npz", "Use .npy.")
    names = [name.removesuffix(".npy") for name in archive.namelist()]
    return _named(names, lambda name: _npy(archive.open(f"{name}.npy")))


def _zarr(location: str) -> Contents:
    import zarr
    from zarr.storage import ObjectStore

    def ask(request: Callable[[Any, str | None], Any]) -> Any:
        """`request(store, path)`, with the patience and the errors of any other read."""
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

    def contents(array: Any) -> Contents:
        return Contents(array.shape, lambda span: ask(lambda *_: array[span]))

    node = ask(lambda store, path: zarr.open(store, mode="r", path=path))
    if isinstance(node, zarr.Array):
        return contents(node)
    return _named(ask(lambda *_: list(node.array_keys())), lambda name: contents(ask(lambda *_: node[name])))
