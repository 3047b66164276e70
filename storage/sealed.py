"""JSON documents that carry their own checksum, so that any flipped bit shows."""

import json
from typing import Any

from zlib_ng import zlib_ng

from lsml_dask.errors import DamagedStore
from lsml_dask.storage.files import Bytes, Files

Document = dict[str, Any]


def checksum(data: Bytes) -> str:
    return f"{zlib_ng.crc32(data):08x}"  # as zlib's, and six times as fast


def _encode(document: Document) -> bytes:
    return json.dumps(document, separators=(",", ":")).encode()


def with_checksum(document: Document) -> Document:
    return {**document, "checksum": checksum(_encode(document))}


def seal(document: Document) -> bytes:
    return _encode(with_checksum(document))


def damaged(files: Files, key: str, how: str) -> DamagedStore:
    return DamagedStore(f"{files.url}/{key} {how}")


def read_required(files: Files, key: str) -> bytes:
    try:
        return files.read(key)
    except FileNotFoundError:
        raise damaged(files, key, "is missing") from None


def read_sealed(files: Files, key: str) -> Document:
    data = read_required(files, key)
    try:
        document = json.loads(data)
        del document["checksum"]
    except (ValueError, KeyError, TypeError):
        document = None
    if document is None or seal(document) != data:
        raise damaged(files, key, "fails its checksum")
    return document
