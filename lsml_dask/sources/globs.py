"""A glob as a source: `shards/*.npy`, or WebDataset's `shard-{000..099}.tar`."""

import glob
import os
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase

from lsml_dask.storage.locations import is_url, open_files

_BRACES = re.compile(r"\{(?:(\d+)\.\.(\d+)|([^{}/]*,[^{}/]*))\}")


def is_glob(source: str) -> bool:
    is_braced = bool(_BRACES.search(source) and os.path.splitext(source)[1])
    return (glob.has_magic(source) or is_braced) and not os.path.exists(source)


def root_of(pattern: str) -> str:
    """Return the folder above the first wildcard."""
    names = pattern.split("/")
    is_wild = (
        (glob.has_magic(name) or _BRACES.search(name)) and not os.path.isdir("/".join(names[: at + 1]))
        for at, name in enumerate(names)
    )
    return "/".join(names[: next(at for at, wild in enumerate(is_wild) if wild)]) or "/"


def expand(pattern: str) -> tuple[str, list[str]]:
    """Return the folder above the first wildcard, and the sorted matches relative to it."""
    root = root_of(pattern)
    patterns = set(_unbraced(pattern.removeprefix(root).lstrip("/")))
    if not is_url(root):
        return root, sorted({match for part in patterns for match in glob.glob(part, root_dir=root, recursive=True)})
    wild = list(filter(glob.has_magic, patterns))
    keys = (entry.key for entry in open_files(root).walk(""))
    return root, sorted(key for key in keys if key in patterns or any(_matches(key, part) for part in wild))


def matches(pattern: str, path: str) -> bool:
    """Tell whether a glob takes in this absolute path, whether or not the file exists."""
    root = root_of(pattern).rstrip("/") + "/"
    parts = _unbraced(pattern.removeprefix(root))
    return path.startswith(root) and any(_matches(path.removeprefix(root), part) for part in parts)


def _matches(key: str, pattern: str) -> bool:
    return fnmatchcase(key, pattern.replace("**/", "*")) and ("**" in pattern or key.count("/") == pattern.count("/"))


def _unbraced(pattern: str) -> Iterator[str]:
    if not (found := _BRACES.search(pattern)):
        yield pattern
        return
    first, last, listed = found.groups()
    for choice in listed.split(",") if listed else (f"{n:0{len(first)}}" for n in range(int(first), int(last) + 1)):
        yield from _unbraced(pattern[: found.start()] + choice + pattern[found.end() :])
