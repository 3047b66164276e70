"""Write a folder: new arrays, and arrays that share their unchanged chunks with those of another folder."""

import json
import math
import posixpath
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Any

import numpy as np

from lsml_dask.arrays import Array, groups
from lsml_dask.storage.files import Files
from lsml_dask.storage.folders import MANIFEST, Folder, chunk_key, row_bytes
from lsml_dask.storage.locations import is_url
from lsml_dask.storage.manifests import Checksums, Manifest
from lsml_dask.storage.overlap import overlapped
from lsml_dask.storage.schema import Spec
from lsml_dask.storage.sealed import checksum, seal

CHUNK_BYTES = 512 << 10
_GROUP = json.dumps({"zarr_format": 3, "node_type": "group", "attributes": {}}).encode()


def _codecs(spec: Spec, is_sparse: bool) -> list[Any]:
    """Choose how an array is packed.

    Numbers are compressed a byte of each at a time, since their high bytes repeat and their low ones do not.
    If most are zero, that would only cut each run of zeros into four.
    """
    from zarr.codecs import BloscCodec, Crc32cCodec, ZstdCodec

    packing = (
        ZstdCodec(level=1)
        if spec.dtype == "str"
        else BloscCodec(cname="zstd", clevel=1, shuffle="noshuffle" if is_sparse else "shuffle", blocksize=CHUNK_BYTES)
    )
    return [packing, Crc32cCodec()] if spec.compressed else [Crc32cCodec()]


@dataclass(frozen=True)
class Draft:
    """A folder being written. A task writes to a draft of its own with the same path, and returns its `written`."""

    files: Files
    path: str
    written: Checksums = field(default_factory=dict)

    def __contains__(self, spec: Spec) -> bool:
        return f"{spec.name}/zarr.json" in self.written

    def write(self, spec: Spec, data: Any) -> None:
        """Write a whole array. None writes nothing."""
        if data is not None:
            self.write_part(spec, data, 0, len(data), None)

    def write_all(self, arrays: Mapping[Spec, Any]) -> None:
        """Write several whole arrays. All their files go out at once, which takes a quarter less than a thread each."""
        contents: dict[str, bytes] = {}
        for spec, data in arrays.items():
            contents |= {} if data is None else self._part(spec, data, 0, len(data), None)
        self.put(contents)

    def write_part(self, spec: Spec, data: Any, start: int, length: int, part_rows: int | None) -> None:
        """Write one part of an array of `length` rows. No chunk spans two parts, so tasks never share one."""
        self.put(self._part(spec, data, start, length, part_rows))

    def _part(self, spec: Spec, data: Any, start: int, length: int, part_rows: int | None) -> dict[str, bytes]:
        if spec.dtype == "str" and isinstance(data, np.ndarray) and data.dtype.kind == "S":
            data = [name.decode() for name in data.tolist()]
        block = np.asarray(data, np.dtypes.StringDType() if spec.dtype == "str" else spec.dtype)
        rows = 1 << max(0, (CHUNK_BYTES // row_bytes(block.shape, block.dtype)).bit_length() - 1)
        rows = math.gcd(rows, part_rows) if part_rows and part_rows < length else min(rows, length)
        whole_floats = len(block) == length and block.dtype.kind == "f"
        is_sparse = whole_floats and bool(2 * np.count_nonzero(block[:64]) < block[:64].size)
        return self._encoded(spec, block, start, length, rows, _codecs(spec, is_sparse))

    def patch(self, source: Folder, spec: Spec, rows: Array, values: Any, length: int | None = None) -> None:
        """Write the array of `source` with other values in these rows, cut or extended to `length`."""
        old = source[spec]
        length = len(old) if length is None else length
        size = old.chunk_rows
        values = np.broadcast_to(np.asarray(values, old.dtype), (len(rows), *old.shape[1:]))
        changed = dict(groups(rows // size))
        if length != len(old):  # or the last chunk would keep what was cut off
            changed.setdefault((length - 1) // size, rows[:0])
        for chunk, inside in changed.items():
            block = np.zeros((min(size, length - chunk * size), *old.shape[1:]), old.dtype)
            kept = old[chunk * size : chunk * size + len(block)]
            block[: len(kept)] = kept
            block[rows[inside] - chunk * size] = values[inside]
            self.put(self._encoded(spec, block, chunk * size, length, size, old.codecs, describe=True))
        chunks = (chunk_key(spec.name, chunk, len(old.shape)) for chunk in range(-(-length // size)))
        self.share(source, [f"{spec.name}/zarr.json", *chunks])

    def share(self, source: Folder, keys: Iterable[str]) -> None:
        """Take those of these files that are not written yet: by hard link, or by a copy on the server."""
        keys = [key for key in keys if key not in self.written]
        remote = is_url(self.files.url)
        overlapped(lambda key: self.files.copy(f"{source.path}/{key}", f"{self.path}/{key}"), keys, remote)
        self.written.update({key: source.manifest.files[key] for key in keys})

    def _encoded(
        self, spec: Spec, block: Array, start: int, length: int, chunk_rows: int, codecs: Any, describe: bool = False
    ) -> dict[str, bytes]:
        import zarr  # it is slow to import, and only a command that writes an array needs it

        encoded: dict[str, Any] = {}
        array = zarr.create_array(
            zarr.storage.MemoryStore(encoded),
            shape=(length, *block.shape[1:]),
            dtype=str if spec.dtype == "str" else block.dtype,
            chunks=tuple(max(1, size) for size in (chunk_rows, *block.shape[1:])),
            compressors=codecs,
            chunk_key_encoding={"name": "default", "separator": "."},
            dimension_names=spec.dimensions,
            config={"write_empty_chunks": True},
        )
        if block.size:
            array[start : start + len(block)] = block
        if (start and not describe) or spec in self:
            del encoded["zarr.json"]
        return {f"{spec.name}/{key}": buffer.to_bytes() for key, buffer in encoded.items()}

    def put(self, contents: dict[str, bytes]) -> None:
        """Write some files at once, since each has to wait for its server or for the disk to flush it."""
        overlapped(lambda key: self.files.write(f"{self.path}/{key}", contents[key]), contents)
        self.written.update({key: checksum(data) for key, data in contents.items()})

    def seal(self, manifest: Manifest) -> None:
        """Finish the folder. Until its manifest exists, it does not count."""
        folders = map(PurePosixPath, {posixpath.dirname(key) for key in self.written})
        markers = {str(group / "zarr.json") for folder in folders for group in (folder, *folder.parents)}
        self.put(dict.fromkeys(markers - self.written.keys(), _GROUP))  # every folder that is no array is a group
        self.files.sync(f"{self.path}/{key}" for key in self.written)
        manifest = manifest.model_copy(update={"path": self.path, "files": self.written})
        self.files.write(f"{self.path}/{MANIFEST}", seal(manifest.model_dump(mode="json")))
        self.files.sync([f"{self.path}/{MANIFEST}"])
