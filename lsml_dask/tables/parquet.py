"""Parquet as one file or as a dataset folder, and its columns of vectors and tensors."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from hashlib import blake2b
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from lsml_dask.arrays import Array
from lsml_dask.errors import InputError, may_pass
from lsml_dask.storage.locations import open_files
from lsml_dask.tables.opening import is_folder, opened

if TYPE_CHECKING:
    import pyarrow.dataset as ds  # only when it is needed, since it imports pandas

SUFFIXES = (".parquet", ".pq")

_WHOLE_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,17}")


def is_parquet(location: str) -> bool:
    return location.lower().endswith(SUFFIXES) or (is_folder(location) and bool(parts_of(location)))


def parts_of(folder: str) -> list[str]:
    """List the files of a dataset as Spark, dask and pyarrow write it, relative to its folder and in their order."""
    keys = [entry.key for entry in open_files(folder).walk("")]
    if any(key.startswith("_delta_log/") or key.endswith(".metadata.json") for key in keys):
        raise InputError(f"{folder} is a Delta or Iceberg table, whose files hold old rows too. Export it as Parquet.")
    parts = (key for key in keys if key.lower().endswith(SUFFIXES) and not re.search(r"(^|/)[._]", key))
    return sorted(parts, key=lambda key: re.sub(r"\d+", lambda digits: digits[0].zfill(20), key))


def files_of(location: str) -> list[str]:
    """List the files of a dataset's folder, or else the location itself."""
    return [f"{location}/{part}" for part in (parts_of(location) if is_folder(location) else [])] or [location]


def digest(location: str) -> str:
    """Hash the content of a table in any format."""
    hashed = blake2b(digest_size=16)
    for path in files_of(location):
        hashed.update(path.removeprefix(location).encode(errors="surrogateescape"))
        with opened(path) as file:
            while chunk := file.read(1 << 20):
                hashed.update(chunk)
    return hashed.hexdigest()


@dataclass(frozen=True)
class Dataset:
    """Files as one table. A folder `year=1900` between them and `root` gives their rows that column.

    pyarrow.dataset reads each as a fragment. It is handed open files, so that a bucket is reached as everywhere else.
    """

    root: str
    files: list[str]

    @classmethod
    def at(cls, location: str) -> "Dataset":
        return cls(location, files_of(location))

    @cached_property
    def schema(self) -> pa.Schema:
        with _fragment(self.files[0]) as fragment:
            return pa.schema([*fragment.physical_schema, *self._partitioning.schema])

    @cached_property
    def _partitioning(self) -> "ds.Partitioning":
        """The columns that the folders give. Their types are not left to pyarrow, which would take `007` for 7."""
        import pyarrow.dataset as ds

        with _fragment(self.files[0]) as fragment:
            saved = fragment.physical_schema.names
        keys = re.findall(r"/([^/=]+)=[^/]*(?=/)", self.files[0].removeprefix(self.root))
        as_text = ds.HivePartitioning(pa.schema({key: pa.string() for key in keys if key not in saved}))
        values = [ds.get_partition_keys(as_text.parse(path.removeprefix(self.root))) for path in self.files]

        def type_of(key: str) -> pa.DataType:
            return pa.int64() if all(_WHOLE_NUMBER.fullmatch(row.get(key) or "0") for row in values) else pa.string()

        return ds.HivePartitioning(pa.schema({key: type_of(key) for key in as_text.schema.names}))

    def batches(self, size: int, names: list[str], files: list[str] | None = None) -> Iterator[pa.Table]:
        """Yield these columns of all its files, or of `files`."""
        for location in files or self.files:
            with _fragment(location, self._partitioning.parse(location.removeprefix(self.root))) as fragment:
                schema = pa.schema([*fragment.physical_schema, *self._partitioning.schema])
                if missing := [name for name in names if name not in schema.names]:
                    raise InputError(f"{location} has no column {missing[0]!r}, which {self.files[0]} has.")
                for batch in fragment.to_batches(schema, names, batch_size=size, batch_readahead=0, use_threads=False):
                    yield pa.table(batch)


@contextmanager
def _fragment(location: str, partition: "ds.Expression | None" = None) -> Iterator["ds.Fragment"]:
    import pyarrow.dataset as ds

    streamed = ds.ParquetFileFormat(pre_buffer=False, use_buffered_stream=True, buffer_size=1 << 20)
    with opened(location) as file:
        try:
            yield streamed.make_fragment(file, partition_expression=partition)
        except (pa.ArrowInvalid, OSError) as error:
            if may_pass(error):
                raise
            raise InputError(f"{location} is not a readable Parquet file: {error}") from None


def is_list(kind: pa.DataType) -> bool:
    return pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)


def vector_columns(schema: pa.Schema) -> list[str]:
    """Name the columns that hold lists of numbers, or tensors. Lists of lists count only where there is neither."""
    depths = {field.name: depth(field.type) for field in schema}
    flat = [name for name, levels in depths.items() if levels == 1]
    return flat or [name for name, levels in depths.items() if levels > 1]


def depth(kind: pa.DataType) -> int:
    """Count the lists that enclose a type's numbers. It is negative if the type holds none."""
    kind = getattr(kind, "storage_type", kind)
    if is_list(kind):
        inner = depth(kind.value_type)
        return inner + 1 if inner >= 0 else -1
    return 0 if pa.types.is_floating(kind) or pa.types.is_integer(kind) else -1


def as_rows(cells: pa.Array, first: int = 0, like: tuple[int, ...] | None = None) -> Array:
    """Turn a column of vectors into an array. `first` is the number of its first row, and `like` the shape of row 0."""
    tensor = cells.type if isinstance(cells.type, pa.FixedShapeTensorType) else None
    values = getattr(cells, "storage", cells)
    size = math.prod(tensor.shape) if tensor else 0
    shape: list[int] = []
    for level in range(depth(cells.type)):
        lengths = values.value_lengths().fill_null(0).to_numpy()
        width = like[level] if like and not tensor else size or int(lengths[:1].sum())
        if len(wrong := np.flatnonzero(lengths != width)):
            row = first + wrong[0] // math.prod(shape)
            raise InputError(f"row {row} has {lengths[wrong[0]]} values, and row 0 has {width}.")
        values = values.flatten()
        shape.append(width)
    rows = values.to_numpy(zero_copy_only=False).reshape(len(cells), *(tensor.shape if tensor else shape))
    return rows.transpose(0, *(1 + axis for axis in tensor.permutation)) if tensor and tensor.permutation else rows
