"""Which files in a folder are meant as images."""

import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from lsml_dask.ids import escape
from lsml_dask.sources.exclusions import Exclusions
from lsml_dask.sources.images.formats import CAMERA_JPEGS, RAW, SUFFIXES, lacking, suffix_of
from lsml_dask.sources.pages import Listed
from lsml_dask.storage.odd_keys import FAULT, is_odd

_SPLIT_DEPTH = 2
_SIGNATURES = (b"\xff\xd8\xff", b"\x89PNG", b"GIF8", b"II*\0", b"MM\0*")
_LITTER = frozenset(
    {"__macosx", "$recycle.bin", "system volume information", "lost+found", "network trash folder", "temporary items"}
    | {"#recycle", "#snapshot", "~snapshot", "@eadir", "@recycle", "@recently-snapshot", "@sharesnap", "@__thumb"}
)


class Branch(NamedTuple):
    """A folder that is still to be searched."""

    path: str  # relative to the source, and ending in a slash unless it is the source itself
    real: str = ""  # on a disk, with no link in it
    is_link: bool = False


def has_image_suffix(name: str) -> bool:
    return suffix_of(name) in SUFFIXES


def is_ignored(path: str, exclude: Exclusions) -> bool:
    """Whether the last name of a relative path is hidden or litter, or the path is excluded."""
    return exclude.covers(path) or _is_litter(path.rpartition("/")[2])


def is_hidden(path: str, exclude: Exclusions) -> bool:
    """Whether a relative path is ignored, or lies in a folder that is."""
    return exclude.covers(path) or any(_is_litter(name) for name in path.split("/") if name.strip("."))


def _is_litter(name: str) -> bool:
    return name.startswith(".") or name.lower() in _LITTER


def without_twins(images: list[Listed]) -> list[Listed]:
    """A camera may save each shot twice. Its JPEG stands for its raw file."""
    if not any(suffix_of(image.path) in RAW for image in images):
        return images
    stems = [image.path.rpartition(".")[0].lower() for image in images]
    shots = {stem for stem, image in zip(stems, images, strict=True) if suffix_of(image.path) in CAMERA_JPEGS}
    return [i for stem, i in zip(stems, images, strict=True) if stem not in shots or suffix_of(i.path) not in RAW]


def as_listed(path: str, version: str = "") -> Listed:
    return Listed(escape(path), path, version, lacking(suffix_of(path)))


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


def scan_folder(exclude: Exclusions, branch: Branch) -> Iterator[Listed | Branch]:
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
    images = []
    for entry in entries:
        if is_ignored(path := branch.path + entry.name, exclude):
            continue
        if os.path.isdir(entry.path) if entry.is_symlink() else entry.is_dir():
            yield Branch(f"{path}/", os.path.realpath(entry) if entry.is_symlink() else entry.path, entry.is_symlink())
        elif has_image_suffix(entry.name) or ("." not in entry.name and _starts_like_image(entry.path)):
            images.append(as_listed(path))
    yield from without_twins(images)


def scan_bucket(url: str, exclude: Exclusions, branch: Branch) -> Iterator[Listed | Branch]:
    """Near the top, one level. Below that, all that the prefix holds, which takes fewer requests."""
    from lsml_dask.storage.bucket import Bucket

    bucket, folder = Bucket(url), branch.path.removesuffix("/")
    level = bucket.level(folder) if branch.path.count("/") < _SPLIT_DEPTH else None
    objects, names = level if level and not any(map(is_odd, level[1])) else (bucket.walk(folder), [])
    images = [as_listed(o.key, o.version) for o in objects if not is_hidden(o.key, exclude) and has_image_suffix(o.key)]
    for image in without_twins(images):
        yield image._replace(fault=f"cannot be read: {FAULT}") if is_odd(image.path) else image
    yield from (Branch(f"{branch.path}{name}/") for name in names if not is_ignored(branch.path + name, exclude))


def _starts_like_image(path: str) -> bool:
    with suppress(OSError):
        if os.path.isfile(path):
            with open(path, "rb") as file:
                head = file.read(12)
            return head.startswith(_SIGNATURES) or head[8:] in (b"WEBP", b"heic", b"avif")
    return False
