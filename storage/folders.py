"""An immutable folder of zarr arrays, finished by a manifest that lists the checksum of every file.

zarr reads a missing chunk as its fill value and checks no metadata, so it is only ever handed bytes that have been
compared with the manifest.
"""

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any, ClassVar, Generic, TypeVar, cast

import numpy as np
import zarr
from zarr.codecs import Crc32cCodec, ZstdCodec
from zarr.core.buffer.cpu import Buffer
from zarr.storage import MemoryStore

from lsml_dask.arrays import Array, Rows
from lsml_dask.errors import DamagedStore
from lsml_dask.storage.cache import ChunkCache
from lsml_dask.storage.chunked import Chunked
from lsml_dask.storage.files import Files
from lsml_dask.storage.manifests import Checksums, Manifest
from lsml_dask.storage.schema import Spec
from lsml_dask.storage.sealed import checksum, damaged, read_required, read_sealed, seal

M = TypeVar("M", bound=Manifest)

MANIFEST = "manifest.json"
CHUNK_BYTES = 512 << 10
_TEXT_ROW_BYTES = 128
_GROUP = json.dumps({"zarr_format": 3, "node_type": "group", "attributes": {}}).encode()


def _row_bytes(shape: tuple[int, ...], dtype: np.dtype[Any]) -> int:
    return _TEXT_ROW_BYTES if dtype.kind == "T" else max(1, math.prod(shape[1:]) * dtype.itemsize)


@dataclass(frozen=True)
class Draft:
    """A folder being written. Any number of tasks write to it, and one seals it with the checksums they return."""

    files: Files
    path: str

    def write(self, spec: Spec, data: Any) -> Checksums:
        """Write a whole array."""
        return self.write_part(spec, data, 0, len(data), None)

    def write_part(self, spec: Spec, data: Any, start: int, length: int, part_rows: int | None) -> Checksums:
        """Write one part of an array of `length` rows. No chunk spans two parts, so tasks never share one."""
        if spec.dtype == "str" and isinstance(data, np.ndarray) and data.dtype.kind == "S":
            data = [name.decode() for name in data.tolist()]
        block = np.asarray(data, np.dtypes.StringDType() if spec.dtype == "str" else spec.dtype)
        rows = 1 << max(0, (CHUNK_BYTES // _row_bytes(block.shape, block.dtype)).bit_length() - 1)
        rows = math.gcd(rows, part_rows) if part_rows and part_rows < length else min(rows, length)
        encoded: dict[str, Any] = {}
        array = zarr.create_array(
            MemoryStore(encoded),
            shape=(length, *block.shape[1:]),
            dtype=str if spec.dtype == "str" else block.dtype,
            chunks=tuple(max(1, size) for size in (rows, *block.shape[1:])),
            compressors=[ZstdCodec(level=1), Crc32cCodec()] if spec.compressed else [Crc32cCodec()],
            chunk_key_encoding={"name": "default", "separator": "."},
            dimension_names=spec.dimensions,
            config={"write_empty_chunks": True},
        )
        if block.size:
            array[start : start + len(block)] = block
        if start:
            del encoded["zarr.json"]
        return self._put({f"{spec.name}/{key}": buffer.to_bytes() for key, buffer in encoded.items()})

    def _put(self, contents: dict[str, bytes]) -> Checksums:
        for key, data in contents.items():
            self.files.write(f"{self.path}/{key}", data)
        return {key: checksum(data) for key, data in contents.items()}

    def seal(self, written: Checksums, manifest: Manifest) -> None:
        """Finish the folder. Until its manifest exists, it does not count."""
        parents = {"/".join(names[:depth]) for names in (k.split("/") for k in written) for depth in range(len(names))}
        groups = {f"{parent}/zarr.json".lstrip("/") for parent in parents} - written.keys()
        written = written | self._put(dict.fromkeys(groups, _GROUP))
        self.files.sync(f"{self.path}/{key}" for key in written)
        manifest = manifest.model_copy(update={"path": self.path, "files": written})
        self.files.write(f"{self.path}/{MANIFEST}", seal(manifest.model_dump(mode="json")))
        self.files.sync([f"{self.path}/{MANIFEST}"])


@dataclass(frozen=True)
class Folder(Generic[M]):
    declared: ClassVar[type[Manifest]] = Manifest

    files: Files
    path: str
    _arrays: dict[str, "StoredArray"] = field(default_factory=dict, repr=False, compare=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.files, self.path)

    @cached_property
    def manifest(self) -> M:
        manifest = self.declared.model_validate(read_sealed(self.files, f"{self.path}/{MANIFEST}"))
        if manifest.path != self.path:
            raise damaged(self.files, f"{self.path}/{MANIFEST}", f"belongs to {manifest.path}")
        return cast(M, manifest)

    def read(self, key: str) -> bytes:
        data = read_required(self.files, f"{self.path}/{key}")
        if checksum(data) != self.manifest.files.get(key):
            raise damaged(self.files, f"{self.path}/{key}", "fails its checksum")
        return data

    def __contains__(self, spec: Spec) -> bool:
        return f"{spec.name}/zarr.json" in self.manifest.files

    def __getitem__(self, spec: Spec) -> "StoredArray":
        if spec.name not in self._arrays:
            self._arrays[spec.name] = StoredArray(self, spec.name, False)
        return self._arrays[spec.name]

    def cached(self, spec: Spec) -> "StoredArray":
        """The array, keeping the chunks read most recently. For readers that come back to them."""
        return StoredArray(self, spec.name, True)

    def faults(self) -> Iterator[str]:
        """What is wrong with the folder, reading every byte of it."""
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


class _CheckedFiles(dict[str, Any]):
    """What zarr sees of one array."""

    def __init__(self, folder: Folder, name: str) -> None:
        self._folder, self._name = folder, name

    def __missing__(self, key: str) -> Buffer:
        return Buffer.from_bytes(self._folder.read(f"{self._name}/{key}"))


class StoredArray(Chunked):
    def __init__(self, folder: Folder, name: str, cached: bool) -> None:
        self._arguments = folder, name, cached
        array = zarr.open_array(MemoryStore(_CheckedFiles(folder, name), read_only=True), mode="r", zarr_format=3)
        self.shape, self.dtype, size = array.shape, array.dtype, array.chunks[0]
        self.chunk_rows = size
        is_raw, zeros = [type(codec) for codec in array.compressors] == [Crc32cCodec], ".0" * (array.ndim - 1)
        shape, dtype = array.chunks, self.dtype

        def load(chunk: int) -> Any:
            if not is_raw:
                return array[chunk * size : (chunk + 1) * size]
            # The bytes are the numbers. A search reads many chunks once each, and zarr's overhead would show.
            data = folder.read(f"{name}/c.{chunk}{zeros}")
            return np.frombuffer(data, dtype, math.prod(shape)).reshape(shape)

        self._chunk = ChunkCache(load, size * _row_bytes(shape, dtype)) if cached else lru_cache(1)(load)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self._arguments

    def read(self, chunk: int, rows: Rows) -> Array:
        return self._chunk(chunk)[rows]
