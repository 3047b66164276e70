"""What `--exclude` matches."""

import logging
import os
import re
from collections.abc import Sequence
from fnmatch import translate
from unicodedata import normalize

from lsml_dask.storage.locations import is_url

log = logging.getLogger(__name__)


class Exclusions:
    """A glob may match any run of whole names in a path, and its `*` may span folders.

    One that starts with the path of `root` matches from there.
    """

    def __init__(self, globs: Sequence[str], root: str) -> None:
        self.root = root
        self.used = set[str]()  # the globs that have matched
        roots = [_normal(path).rstrip("/") for path in (root, root if is_url(root) else os.path.realpath(root))]
        self._patterns = {glob: re.compile(translate(_pattern(glob, roots))) for glob in globs}

    def covers(self, path: str) -> bool:
        """Tell whether a path is excluded. It is relative to the root, or absolute."""
        if not self._patterns:
            return False
        path = f"/{_normal(path.removeprefix(f'{self.root}/'))}/"
        matching = [glob for glob, pattern in self._patterns.items() if pattern.match(path)]
        self.used.update(matching)
        return bool(matching)

    def warn_of_unused(self) -> None:
        for glob in self._patterns:
            if glob not in self.used:
                log.warning("--exclude %s matches nothing in %s.", glob, self.root)


def _normal(path: str) -> str:
    return normalize("NFC", path)


def _pattern(glob: str, roots: list[str]) -> str:
    """Turn a glob into a pattern for paths that are relative to the root, and start and end with a slash."""
    glob = _normal(os.path.expanduser(glob) if glob.startswith("~/") else glob)
    if glob.startswith("/") or is_url(glob):
        for names in (path.rstrip("/").split("/") for path in (glob, os.path.realpath(glob))):
            for root in roots:
                depth = root.count("/") + 1
                top = "/".join(names[:depth])
                rest = "/".join(names[depth:])
                if rest and root and (top == root or re.match(translate(top), root)):
                    return f"/{rest}/*"
    return f"*/{glob.removeprefix('./').removeprefix('**/').strip('/')}/*"
