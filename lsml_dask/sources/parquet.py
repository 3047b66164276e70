"""Parquet as one file or as a dataset folder, and its columns of vectors and tensors."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from hashlib import blake2b
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from lsml_dask.arrays import Array
from lsml_dask.errors import InputError, may_pass
from lsml_dask.sources.opening import is_folder, opened
from lsml_dask.storage.locations import open_files

SUFFIXES = (".parquet", ".pq")

_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


def is_parquet(location: str) -> bool:
    return location.lower().endswith(SUFFIXES) or (is_folder(location) and bool(parts_of(location)))


def parts_of(folder: str) -> list[str]:
    """The files of a dataset as Spark, dask and pyarrow write it, relative to its folder and in their order."""
    keys = [entry.key for entry in open_files(folder).walk("")]
    if any(key.startswith("_delta_log/") or key.endswith(".metadata.json") for key in keys):
        raise InputError(f"{folder} is a Delta or Iceberg table, whose files hold old rows too. Export it as Parquet.")
    parts = (key for key in keys if key.lower().endswith(SUFFIXES) and not re.search(r"(^|/)[._]", key))
    return sorted(parts, key=lambda key: re.sub(r"\d+", lambda digits: digits[0].zfill(20), key))


def files_of(location: str) -> list[str]:
    """The location itself, unless it is a dataset's folder."""
    return [f"{location}/{part}" for part in (parts_of(location) if is_folder(location) else [])] or [location]


def digest(location: str) -> str:
    """Of a table's content, in any format."""
    hashed = blake2b(digest_size=16)
    for own in files_of(location):
        hashed.update(own.removeprefix(location).encode(errors="surrogateescape"))
        with opened(own) as file:
            while chunk := file.read(1 << 20):
                hashed.update(chunk)
    return hashed.hexdigest()


@dataclass(frozen=True)
class Dataset:
    """Files as one table. A folder `year=1900` between them and `root` gives their rows that column."""

    root: str
    files: list[str]

    @classmethod
    def at(cls, location: str) -> "Dataset":
        return cls(location, files_of(location))

    @cached_property
    def schema(self) -> pa.Schema:
        with _reading(self.files[0]) as parquet:
            own = parquet.schema_arrow
        keys = [key for key in self._partition(self.files[0]) if key not in own.names]
        return pa.schema([*own, *(pa.field(key, self._folders_type(key)) for key in keys)])

    def batches(self, size: int, names: list[str], files: list[str] | None = None) -> Iterator[pa.Table]:
        """Of all its files, or of these."""
        for location in files or self.files:
            with _reading(location) as parquet:
                saved, values = [n for n in names if n in parquet.schema_arrow.names], self._partition(location)
                if missing := [name for name in names if name not in saved and name not in values]:
                    raise InputError(f"{location} has no column {missing[0]!r}, which {self.files[0]} has.")
                for batch in parquet.iter_batches(size, columns=saved):
                    folders = {
                        n: pa.repeat(pa.scalar(values[n], pa.string()), len(batch)) for n in names if n not in saved
                    }
                    yield pa.table(
                        {n: batch[n] if n in saved else folders[n].cast(self.schema.field(n).type) for n in names}
                    )

    def _partition(self, location: str) -> dict[str, str | None]:
        pairs = (name.partition("=") for name in location.removeprefix(self.root).split("/")[:-1] if "=" in name)
        return {unquote(key): None if value == _NO_VALUE else unquote(value) for key, _, value in pairs}

    def _folders_type(self, key: str) -> pa.DataType:
        values = (self._partition(location).get(key) or "0" for location in self.files)
        return pa.int64() if all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", value) for value in values) else pa.string()


@contextmanager
def _reading(location: str) -> Iterator[Any]:
    with opened(location) as file:
        try:
            yield pa.parquet.ParquetFile(file)
        except (pa.ArrowInvalid, OSError) as error:
            if may_pass(error):
                raise
            raise InputError(f"{location} is not a readable Parquet file: {error}") from None


def vector_columns(schema: pa.Schema) -> list[str]:
    """Lists of numbers, and tensors. Lists of lists count only where there is neither."""
    depths = {field.name: _depth(field.type) for field in schema}
    return [name for name, depth in depths.items() if depth == 1] or [
        name for name, depth in depths.items() if depth > 1
    ]


def _depth(kind: pa.DataType) -> int:
    """How many lists enclose its numbers; negative if it holds none."""
    kind = getattr(kind, "storage_type", kind)
    if pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind):
        return inner + 1 if (inner := _depth(kind.value_type)) >= 0 else -1
    return 0 if pa.types.is_floating(kind) or pa.types.is_integer(kind) else -1


def as_rows(cells: pa.Array, first: int = 0, like: tuple[int, ...] | None = None) -> Array:
    """One of `vector_columns` as an array. `first` is the number of its first row, and `like` the shape of row 0."""
    kind, values, shape = cells.type, getattr(cells, "storage", cells), list[int]()
    tensor = kind if isinstance(kind, pa.FixedShapeTensorType) else None
    for level in range(_depth(kind)):
        lengths = values.value_lengths().fill_null(0).to_numpy()
        width = math.prod(tensor.shape) if tensor else like[level] if like else int(lengths[0]) if len(lengths) else 0
        if len(wrong := np.flatnonzero(lengths != width)):
            row = first + wrong[0] // math.prod(shape)
            raise InputError(f"row {row} has {lengths[wrong[0]]} values, and row 0 has {width}.")
        values, shape = values.flatten(), [*shape, width]
    rows = values.to_numpy(zero_copy_only=False).reshape(len(cells), *(tensor.shape if tensor else shape))
    return rows.transpose(0, *(1 + axis for axis in tensor.permutation)) if tensor and tensor.permutation else rows
