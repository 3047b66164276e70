"""Which files in a folder are meant as images."""

import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from lsml_dask.errors import InputError, may_pass
from lsml_dask.ids import escape
from lsml_dask.sources.exclusions import Exclusions
from lsml_dask.sources.images.formats import CAMERA_JPEGS, RAW, SUFFIXES, lacking, suffix_of
from lsml_dask.sources.images.isolated import NOT_FETCHED
from lsml_dask.sources.members import Member
from lsml_dask.sources.pages import Listed
from lsml_dask.sources.places import path_on_disk, resolve
from lsml_dask.storage.files import BadCredentials
from lsml_dask.storage.locations import locate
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
    """Tell whether the last name of a relative path is hidden or litter, or the path is excluded."""
    return exclude.covers(path) or _is_litter(path.rpartition("/")[2])


def is_hidden(path: str, exclude: Exclusions) -> bool:
    """Tell whether a relative path is ignored, or lies in a folder that is."""
    return exclude.covers(path) or any(_is_litter(name) for name in path.split("/") if name.strip("."))


def _is_litter(name: str) -> bool:
    return name.startswith(".") or name.lower() in _LITTER


def without_twins(images: list[Listed]) -> list[Listed]:
    """Leave out each raw file that has a JPEG of the same name, since a camera may save a shot twice."""
    if not any(suffix_of(image.path) in RAW for image in images):
        return images
    shots = {_stem(image) for image in images if suffix_of(image.path) in CAMERA_JPEGS}
    return [image for image in images if suffix_of(image.path) not in RAW or _stem(image) not in shots]


def _stem(image: Listed) -> str:
    return image.path.rpartition(".")[0].lower()


def as_listed(path: str, version: str = "") -> Listed:
    return Listed(escape(path), path, version, lacking(suffix_of(path)))


def examine(address: str, entry: Listed) -> Listed:
    """Give an entry the version of its file on a disk, or say what is wrong with that file."""
    try:
        status = os.stat(address)
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", error)
        return entry._replace(fault="broken link" if os.path.islink(address) else f"cannot be read: {reason}")
    if not stat.S_ISREG(status.st_mode):
        return entry._replace(fault="not a regular file")
    return Listed(entry.id, entry.path, f"{status.st_size}:{status.st_mtime_ns}", None, entry.line)


def examine_anywhere(location: str, entry: Listed) -> Listed:
    """Do as `examine`, for a path or for any URL but a web address."""
    if (path := path_on_disk(location)) is not None:
        return examine(path, entry)
    try:
        files, name = locate(location)
        return entry._replace(version=files.stat(name).version)
    except InputError as error:  # such as ftp://
        return entry._replace(fault=f"cannot be read: {error}")
    except FileNotFoundError:
        return entry._replace(fault="cannot be read: no such object")
    except OSError as error:
        if may_pass(error) or isinstance(error, BadCredentials | InterruptedError):
            raise
        return entry._replace(fault=f"{NOT_FETCHED}: {error}")


def vacated_folder(root: str, location: str) -> str | None:
    """Name the folder on a disk that has taken a lost file with it, as in "/photos/2019 is empty".

    That is how a mount looks while it is away. Return None if the file alone is gone, or is not on a disk.
    """
    place = resolve(root, location)
    if (path := path_on_disk(place.shard if isinstance(place, Member) else place)) is None:
        return None
    verdict = None
    for folder in Path(path).parents:
        try:
            with os.scandir(folder) as entries:
                return verdict if any(not _is_litter(entry.name) for entry in entries) else f"{folder} is empty"
        except (FileNotFoundError, NotADirectoryError):
            verdict = f"{folder} is a broken link" if folder.is_symlink() else f"{folder} is gone"
        except OSError as error:
            return f"{folder} cannot be read: {error.strerror}"
    return verdict


def scan_folder(exclude: Exclusions, branch: Branch) -> Iterator[Listed | Branch]:
    """Yield the images and folders in one folder. A file is not asked for its version yet."""
    try:
        with os.scandir(branch.real) as scan:
            entries = list(scan)
    except OSError as error:
        path = branch.path or "./"
        yield Listed(escape(path), path, fault=f"the folder cannot be read: {error.strerror}")
        return
    names = [entry.name for entry in entries]
    if "zarr.json" in names and not any(map(has_image_suffix, names)):
        return  # another store
    images = []
    for entry in entries:
        if is_ignored(path := branch.path + entry.name, exclude):
            continue
        if entry.is_dir(follow_symlinks=False):
            yield Branch(f"{path}/", entry.path)
        elif entry.is_symlink() and os.path.isdir(entry.path):
            yield Branch(f"{path}/", os.path.realpath(entry), is_link=True)
        elif has_image_suffix(entry.name) or ("." not in entry.name and _starts_like_image(entry.path)):
            images.append(as_listed(path))
    yield from without_twins(images)


def scan_bucket(url: str, exclude: Exclusions, branch: Branch) -> Iterator[Listed | Branch]:
    """Yield one level of a prefix near the top, and all that a deeper one holds, which takes fewer requests."""
    from lsml_dask.storage.bucket import Bucket

    bucket = Bucket(url)
    folder = branch.path.removesuffix("/")
    level = bucket.level(folder) if branch.path.count("/") < _SPLIT_DEPTH else None
    objects, names = level if level and not any(map(is_odd, level[1])) else (bucket.walk(folder), [])
    visible = (entry for entry in objects if not is_hidden(entry.key, exclude))
    images = [as_listed(entry.key, entry.version) for entry in visible if has_image_suffix(entry.key)]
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
