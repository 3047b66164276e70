"""Which files in a folder are meant as images."""

import os
import stat
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from typing import NamedTuple

SUFFIXES = frozenset(
    {"jpg", "jpeg", "jpe", "jfif", "png", "apng", "webp", "tif", "tiff", "bmp", "gif", "avif", "heic", "heif", "hif"}
    | {"jp2", "j2k", "ppm", "pgm", "pbm"}
)
_SIGNATURES = (b"\xff\xd8\xff", b"\x89PNG", b"GIF8", b"II*\0", b"MM\0*")
_LITTER = frozenset({"__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information", "lost+found"})


class Found(NamedTuple):
    path: str  # relative to the folder, with forward slashes
    version: str = ""  # changes when the file does
    fault: str | None = None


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


def examine(path: str, name: str) -> Found:
    try:
        status = os.stat(path)
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", error)
        return Found(name, fault="broken link" if os.path.islink(path) else f"cannot be read: {reason}")
    if not stat.S_ISREG(status.st_mode):
        return Found(name, fault="not a regular file")
    return Found(name, f"{status.st_size}:{status.st_mtime_ns}")


def find_images(root: str, exclude: Sequence[str], store: str) -> Iterator[Found]:
    """Search a folder recursively. Linked folders go last and none is entered twice, so real paths name the items."""
    real_root = os.path.join(os.path.realpath(root), "")
    seen, folders = {os.path.realpath(store)}, deque([""])
    while folders:
        folder = folders.popleft()
        real = os.path.realpath(os.path.join(root, folder))
        if real in seen or (folder and real_root.startswith(os.path.join(real, ""))):
            continue
        seen.add(real)
        try:
            names = sorted(os.listdir(real))
        except OSError as error:
            yield Found(folder or "./", fault=f"the folder cannot be read: {error.strerror}")
            continue
        if "zarr.json" in names and not any(map(has_image_suffix, names)):
            continue  # another store
        for name in names:
            path, full = folder + name, os.path.join(real, name)
            if is_ignored(path, exclude):
                continue
            if has_image_suffix(name) and not ((found := examine(full, path)).fault and os.path.isdir(full)):
                yield found
            elif os.path.isdir(full):
                (folders.append if os.path.islink(full) else folders.appendleft)(f"{path}/")
            elif "." not in name and _starts_like_image(full):
                yield examine(full, path)


def _starts_like_image(path: str) -> bool:
    with suppress(OSError):
        if os.path.isfile(path):
            with open(path, "rb") as file:
                head = file.read(12)
            return head.startswith(_SIGNATURES) or head[8:] in (b"WEBP", b"heic", b"avif")
    return False
