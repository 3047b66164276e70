"""An immutable folder of zarr arrays, finished by a manifest that lists the checksum of every file.

Arrays are read with zarr's own codecs but without zarr, which takes a missing chunk for its fill value, and takes
longer to import than a query takes to answer. Every byte is first compared with the manifest.
"""

import json
import math
from collections.abc import Iterator, MutableMapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any, ClassVar, Generic, TypeVar, cast
from weakref import WeakValueDictionary

import numpy as np
from numcodecs import VLenUTF8, blosc, zstd

from lsml_dask.arrays import Array, Rows
from lsml_dask.errors import Collected, DamagedStore
from lsml_dask.storage.cache import ChunkCache
from lsml_dask.storage.chunked import Chunked
from lsml_dask.storage.commits import read_head
from lsml_dask.storage.earlier import upgraded_manifest
from lsml_dask.storage.files import Files
from lsml_dask.storage.locations import is_url
from lsml_dask.storage.manifests import Manifest
from lsml_dask.storage.schema import Spec
from lsml_dask.storage.sealed import checksum, damaged, read_required, read_sealed

M = TypeVar("M", bound=Manifest)

MANIFEST = "manifest.json"
_TEXT_ROW_BYTES = 128
_UNPACKERS = {"blosc": blosc.decompress, "zstd": zstd.decompress}


def row_bytes(shape: tuple[int, ...], dtype: np.dtype[Any]) -> int:
    return _TEXT_ROW_BYTES if dtype.kind == "T" else max(1, math.prod(shape[1:]) * dtype.itemsize)


def chunk_key(name: str, chunk: int, dimensions: int) -> str:
    return f"{name}/c.{chunk}{'.0' * (dimensions - 1)}"


@dataclass(frozen=True)
class Folder(Generic[M]):
    declared: ClassVar[type[Manifest]] = Manifest

    files: Files
    path: str
    owner: str = ""  # the generation through which it is being read, if any
    _arrays: dict[str, "StoredArray"] = field(default_factory=dict, repr=False, compare=False)
    _cached: MutableMapping[str, "StoredArray"] = field(default_factory=WeakValueDictionary, repr=False, compare=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.files, self.path, self.owner)

    @cached_property
    def manifest(self) -> M:
        with self._unless_collected():
            stored = read_sealed(self.files, f"{self.path}/{MANIFEST}")
        manifest = self.declared.model_validate(upgraded_manifest(stored))
        if manifest.path != self.path:
            raise damaged(self.files, f"{self.path}/{MANIFEST}", f"belongs to {manifest.path}")
        return cast(M, manifest)

    def read(self, key: str) -> bytes:
        with self._unless_collected():
            data = read_required(self.files, f"{self.path}/{key}")
        if checksum(data) != self.manifest.files.get(key):
            raise damaged(self.files, f"{self.path}/{key}", "fails its checksum")
        return data

    @contextmanager
    def _unless_collected(self) -> Iterator[None]:
        try:
            yield
        except DamagedStore:
            views = read_head(self.files).all_views.values() if self.owner else []
            if views and not any(kept.path == self.owner for view in views for kept in view.kept):
                raise Collected(f"This generation of {self.files.url} was collected; open the store again.") from None
            raise

    def __contains__(self, spec: Spec) -> bool:
        return f"{spec.name}/zarr.json" in self.manifest.files

    def keys_of(self, spec: Spec) -> list[str]:
        """List the files of an array, or none if it is absent."""
        return [key for key in self.manifest.files if key.startswith(f"{spec.name}/")]

    def __getitem__(self, spec: Spec) -> "StoredArray":
        if spec.name not in self._arrays:
            self._arrays[spec.name] = StoredArray(self, spec.name, False)
        return self._arrays[spec.name]

    def cached(self, spec: Spec) -> "StoredArray":
        """Open an array that keeps the chunks read most recently. Its readers share them, until the last lets go."""
        if (array := self._cached.get(spec.name)) is None:
            self._cached[spec.name] = array = StoredArray(self, spec.name, True)
        return array

    def faults(self) -> Iterator[str]:
        """Read every byte of the folder, and yield what is wrong with it."""
        try:
            keys = list(self.manifest.files)
        except DamagedStore as error:
            yield str(error)
            return
        for key in keys:
            try:
                self.read(key)
            except DamagedStore as error:
                yield str(error)


class StoredArray(Chunked):
    """A zarr array of a folder, of which every chunk is checked as it is read."""

    def __init__(self, folder: Folder, name: str, cached: bool) -> None:
        self._arguments = (folder, name, cached)
        self.remote = is_url(folder.files.url)
        described = json.loads(folder.read(f"{name}/zarr.json"))
        layout, *self.codecs = described["codecs"]
        shape = tuple(described["chunk_grid"]["configuration"]["chunk_shape"])
        is_text = layout["name"] == "vlen-utf8"
        packing = self.codecs[0]["name"]
        self.dtype = dtype = np.dtypes.StringDType() if is_text else np.dtype(described["data_type"])
        self.shape = tuple(described["shape"])
        self.chunk_rows = shape[0]
        self.packed = packing == "blosc"
        self.starts = range(0, self.shape[0], self.chunk_rows)

        def load(chunk: int) -> Array:
            data = memoryview(folder.read(chunk_key(name, chunk, len(shape))))[:-4]  # which are its crc32c
            data = _UNPACKERS[packing](data) if packing in _UNPACKERS else data
            return (VLenUTF8().decode(data).astype(dtype) if is_text else np.frombuffer(data, dtype)).reshape(shape)

        self._chunk = ChunkCache(load, shape[0] * row_bytes(shape, dtype)) if cached else lru_cache(1)(load)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self._arguments

    def read(self, chunk: int, rows: Rows) -> Array:
        return self._chunk(chunk)[rows]
