"""Where an item's bytes are: in a file, in an object, in a member of a shard, or behind a web address."""

import os
import re
from urllib.parse import unquote

from lsml_dask.ids import unescape
from lsml_dask.sources.members import Member
from lsml_dask.storage.locations import is_url

Place = str | Member

_FILE_URL = re.compile(r"file:(?://(?:localhost)?)?(/(?!/).*)", re.I | re.S)


class _Key(str):
    """An object below a source's root. That may be an https:// URL too, but is no web address."""


def resolve(root: str, location: str) -> Place:
    """Turn a location that a store recorded into a path, a URL or a member."""
    path = unescape(location)
    if is_url(path) or _FILE_URL.match(path):
        return path
    if member := Member.at(path):
        return member._replace(shard=os.path.join(root, member.shard))
    return _Key(os.path.join(root, path)) if is_url(root) else os.path.join(root, path)


def is_address(place: Place) -> bool:
    """Tell whether a place is a web address."""
    return type(place) is str and place[:8].lower().startswith(("http://", "https://"))


def path_on_disk(location: str) -> str | None:
    """Return the path that a location names, or None if it is on a server.

    In a `file:` URL, `%20` is a space unless only the name as written exists.
    """
    if found := _FILE_URL.match(location):
        written = found[1]
        decoded = unquote(written, errors="surrogateescape")
        return written if decoded != written and not os.path.lexists(decoded) and os.path.lexists(written) else decoded
    return None if is_url(location) else location
