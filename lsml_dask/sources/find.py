"""Which files in a folder are meant as images."""

import os
import posixpath
import stat
from collections.abc import Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from itertools import accumulate
from typing import NamedTuple

from lsml_dask.ids import escape
from lsml_dask.sources.pages import Listed
from lsml_dask.storage.odd_keys import FAULT, is_odd

SUFFIXES = frozenset(
    {"jpg", "jpeg", "jpe", "jfif", "png", "apng", "webp", "tif", "tiff", "bmp", "gif", "avif", "heic", "heif", "hif"}
    | {"jp2", "j2k", "ppm", "pgm", "pbm"}
)
_SPLIT_DEPTH = 2
_SIGNATURES = (b"\xff\xd8\xff", b"\x89PNG", b"GIF8", b"II*\0", b"MM\0*")
_LITTER = frozenset({"__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information", "lost+found"})


class Branch(NamedTuple):
    """A folder that is still to be searched."""

    path: str  # relative to the source, and ending in a slash unless it is the source itself
    real: str = ""  # on a disk, with no link in it
    is_link: bool = False


def has_image_suffix(name: str) -> bool:
    return "." in name and name.rpartition(".")[2].lower() in SUFFIXES


def is_ignored(path: str, exclude: Sequence[str]) -> bool:
    """Whether the last name of a relative path is hidden or litter, or the path is excluded."""
    name = path.rpartition("/")[2]
    return name.startswith(".") or name in _LITTER or is_excluded(path, exclude)


def is_excluded(path: str, exclude: Sequence[str]) -> bool:
    """A glob may match any run of whole names in the path, and its `*` may span folders."""
    globs = (glob.removeprefix("./").removeprefix("**/").strip("/") for glob in exclude)
    return any(fnmatchcase(f"/{path}/", f"*/{glob}/*") for glob in globs)


def is_hidden(path: str, exclude: Sequence[str]) -> bool:
    """Whether a relative path is ignored, or lies in a folder that is."""
    ancestry = accumulate((name for name in path.split("/") if name.strip(".")), posixpath.join)
    return any(is_ignored(own, exclude) for own in ancestry)


def examine(address: str, entry: Listed) -> Listed:
    """With the file's version, or with what is wrong with it."""
    try:
        status = os.stat(address)
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", error)
        return entry._replace(fault="broken link" if os.path.islink(address) else f"cannot be read: {reason}")
    if not stat.S_ISREG(status.st_mode):
        return entry._replace(fault="not a regular file")
    return Listed(entry.id, entry.path, f"{status.st_size}:{status.st_mtime_ns}", None, entry.line)


def scan_folder(exclude: Sequence[str], branch: Branch) -> Iterator[Listed | Branch]:
    """The images and folders in one folder. A file is not asked for its version yet."""
    try:
        with os.scandir(branch.real) as scan:
            entries = list(scan)
    except OSError as error:
        path = branch.path or "./"
        yield Listed(escape(path), path, fault=f"the folder cannot be read: {error.strerror}")
        return
    if any(entry.name == "zarr.json" for entry in entries) and not any(has_image_suffix(e.name) for e in entries):
        return  # another store
    for entry in entries:
        if is_ignored(path := branch.path + entry.name, exclude):
            continue
        if os.path.isdir(entry.path) if entry.is_symlink() else entry.is_dir():
            yield Branch(f"{path}/", os.path.realpath(entry) if entry.is_symlink() else entry.path, entry.is_symlink())
        elif has_image_suffix(entry.name) or ("." not in entry.name and _starts_like_image(entry.path)):
            yield Listed(escape(path), path)


def scan_bucket(url: str, exclude: Sequence[str], branch: Branch) -> Iterator[Listed | Branch]:
    """Near the top, one level. Below that, all that the prefix holds, which takes fewer requests."""
    from lsml_dask.storage.bucket import Bucket

    bucket, folder = Bucket(url), branch.path.removesuffix("/")
    level = bucket.level(folder) if branch.path.count("/") < _SPLIT_DEPTH else None
    objects, names = level if level and not any(map(is_odd, level[1])) else (bucket.walk(folder), [])
    for key, version in ((entry.key, entry.version) for entry in objects):
        if has_image_suffix(key) and not is_hidden(key, exclude):
            yield Listed(escape(key), key, version, f"cannot be read: {FAULT}" if is_odd(key) else None)
    yield from (Branch(f"{branch.path}{name}/") for name in names if not is_ignored(branch.path + name, exclude))


def _starts_like_image(path: str) -> bool:
    with suppress(OSError):
        if os.path.isfile(path):
            with open(path, "rb") as file:
                head = file.read(12)
            return head.startswith(_SIGNATURES) or head[8:] in (b"WEBP", b"heic", b"avif")
    return False
