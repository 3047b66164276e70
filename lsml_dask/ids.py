"""Item ids as text, and the 8-byte keys that stand for them where all must be held at once."""

import os
import posixpath
import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from hashlib import blake2b
from typing import Any, Self
from urllib.parse import unquote

import numpy as np

from lsml_dask.arrays import Array, Table, insertion_points
from lsml_dask.errors import InputError

MAX_ID_BYTES = 1024
SPELLING_MASK = np.uint64(0xFFFF)

_NEEDS_ESCAPE = re.compile(r"[\udc80-\udcff]|\\(?=x(?:5c|[89a-f][0-9a-f]))")
_WHOLE_NUMBER = re.compile(r"^(\d+)\.0$")  # as a data frame writes a column of ids that has a gap
_ORDINARY_SPACES = str.maketrans("\xa0\u2007\u2009\u202f", "    ", "\u200b\ufeff")
_ESCAPED = re.compile(r"\\x(5c|[89a-f][0-9a-f])")


def escape(name: str) -> str:
    r"""Make a file name valid Unicode: a byte that is not UTF-8 becomes `\xe9`. Reversible."""
    return _NEEDS_ESCAPE.sub(lambda match: f"\\x{ord(match[0]) & 0xFF:02x}", name)


def unescape(text: str) -> str:
    return _ESCAPED.sub(lambda match: "\\" if match[1] == "5c" else chr(0xDC00 + int(match[1], 16)), text)


def check_id(name: str, where: str) -> str:
    """Refuse an id from a table that could not be stored and found again."""
    if not name.strip() or "\0" in name or len(name.encode()) > MAX_ID_BYTES:
        raise InputError(f"{where}: the id {name[:60]!r} is empty, holds a NUL, or is over {MAX_ID_BYTES} bytes long.")
    return name


def _digest(text: str, size: int) -> bytes:
    return blake2b(text.encode(errors="surrogatepass"), digest_size=size).digest()


def plain_id(name: str) -> str:
    """Return what the spellings of one id have in common."""
    return unicodedata.normalize("NFC", unescape(name)).strip().replace("\\", "/").removeprefix("./")


def keys_of(ids: Iterable[str]) -> Array:
    r"""Hash each id to a key. `a/1.jpg`, `./a/1.jpg` and `a\1.jpg` share its high 48 bits, and differ in the rest."""
    return np.frombuffer(b"".join(_digest(name, 2) + _digest(plain_id(name), 6) for name in ids), "<u8")


def stamps_of(versions: Iterable[str | bytes]) -> Array:
    """Hash each text or buffer to a stamp, which changes whenever its item does."""
    digests = (_digest(v, 8) if isinstance(v, str) else blake2b(v, digest_size=8).digest() for v in versions)
    return np.frombuffer(b"".join(digests), "<u8")


def fingerprints(keys: Array, stamps: Array) -> Array:
    """Join each key and stamp into one number, which changes with an item's id or with its content."""
    return keys * np.uint64(0x9E3779B97F4A7C15) + stamps


@dataclass(frozen=True)
class Lookup:
    """Finds the row of a key."""

    keys: Table
    rows: Table

    @classmethod
    def of(cls, keys: Array) -> Self:
        order = np.argsort(keys, kind="stable")
        return cls(keys[order], order.astype(np.int32))

    def exact(self, wanted: Array) -> Array:
        """Return the first row that holds each key, or -1."""
        rows = np.full(len(wanted), -1, np.int32)
        if not (length := self.keys.shape[0]):
            return rows
        at = np.minimum(insertion_points(self.keys, wanted), length - 1)
        found = self.keys[at] == wanted
        rows[found] = self.rows[at[found]]
        return rows

    def find(self, ids: Sequence[str]) -> Array:
        """Return the row of each id, or of the only id that it could be another spelling of, or -1."""
        return self.meant(keys_of(ids))

    def meant(self, wanted: Array) -> Array:
        """Do as `find` does, given the keys of the ids."""
        rows = self.exact(wanted)
        missing = np.flatnonzero(rows < 0)
        first, stop = self.alike(wanted[missing])
        rows[missing[stop == first + 1]] = self.rows[first[stop == first + 1]]
        return rows

    def alike(self, keys: Array) -> Array:
        """Find where the keys of all the spellings of each id start, and where they stop."""
        return insertion_points(self.keys, np.append(keys & ~SPELLING_MASK, (keys | SPELLING_MASK) + 1)).reshape(2, -1)

    def first_rows(self) -> Array:
        """Return for each row the first row that has its key."""
        keys = self.keys[:]
        rows = self.rows[:]
        first = np.empty_like(rows)
        first[rows] = rows[np.searchsorted(keys, keys)]
        return first

    def first_repeat(self) -> tuple[int, int] | None:
        """Find the earliest row that repeats a key, and return the row that it repeats and itself."""
        keys = self.keys[:]
        rows = self.rows[:]
        if not len(repeats := np.flatnonzero(keys[1:] == keys[:-1])):
            return None
        at = repeats[np.argmin(rows[repeats + 1])]
        return int(rows[at]), int(rows[at + 1])


def respelt(name: str, root: str) -> str:
    """Return what else an id may mean: it may be a path or a `file:` URL inside the source, `12.0`, or `'=x`."""
    name = name.strip().replace("\\", "/")
    if "/" in name:
        name = name.strip('"')
        if name.startswith("file:"):
            name = unquote(re.sub(r"^file:(//(localhost)?)?", "", name))
        name = name if "://" in name else posixpath.normpath(name)
        for folder in (root, _real_path(root)) if root else ():
            if name.startswith(prefix := escape(folder).rstrip("/") + "/"):
                return name.removeprefix(prefix)
    return _WHOLE_NUMBER.sub(r"\1", name.removeprefix("'"))


@lru_cache(16)
def _real_path(root: str) -> str:
    return os.path.realpath(root)


def normal(text: str) -> str:
    """Give text that a person wrote its one form: trimmed, composed, and with ordinary spaces."""
    return unicodedata.normalize("NFC", text.translate(_ORDINARY_SPACES).strip())


def cell_text(value: Any) -> str:
    """Write a value of a typed table as its owner would."""
    if isinstance(value, float):  # spreadsheets and data frames turn whole numbers into these
        return "" if value != value else str(int(value) if value.is_integer() else value)
    if isinstance(value, bytes):
        return value.decode(errors="surrogateescape")
    return "" if value is None else str(value)
