"""The folder that an item counts as lying in."""

import posixpath
import re
from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

from lsml_dask.arrays import Array

_HOST = r"^\w+://[^/]*"


def _whole(paths: Array, root: str) -> pa.Array:
    """Spell out paths from the top of their disk or host. Those that start with `../` stay as they are."""
    texts = pa.array(paths.tolist(), pa.string())
    is_below_root = pc.invert(pc.match_substring_regex(texts, rf"{_HOST}|^/|^\.\./"))
    texts = pc.if_else(is_below_root, pc.binary_join_element_wise(root.rstrip("/"), texts, "/"), texts)
    return pc.replace_substring_regex(texts, _HOST, "")


def shared_folder(blocks: Iterable[Array], root: str) -> str:
    """Find the folders that all the paths of a catalogue start with, and that therefore tell no two items apart."""
    extremes = []
    for block in blocks:
        folders = pc.replace_substring_regex(_whole(block[block != ""], root), "[^/]*$", "")
        extremes += [folder for folder in pc.min_max(folders).as_py().values() if folder]
    shared = posixpath.commonprefix(extremes)
    if len(set(extremes)) == 1 and shared != f"{re.sub(_HOST, '', root).rstrip('/')}/":
        shared = shared.rstrip("/")  # all lie in one folder, which is then the one to name
    return shared[: shared.rfind("/") + 1]


def top_folders(paths: Array, root: str = "", shared: str = "") -> pa.Array:
    """Return the first folder of each path after `shared`. A file that lies directly there has none."""
    rests = pc.utf8_slice_codeunits(_whole(paths, root), len(shared))
    return pc.struct_field(pc.extract_regex(rests, r"^(?:\.\./)*/?(?P<folder>[^/]+)/"), "folder")
