"""Find out whether a file system or an object store can hold a store, before anything is entrusted to it."""

import errno
import uuid
from contextlib import suppress

from lsml_dask.errors import InputError
from lsml_dask.storage.files import Files


def probe(files: Files, folder: str) -> None:
    """Refuse a place that lacks something a store relies on. The trial files are made below `folder`, and removed."""
    trial = f"{folder}/probe-{uuid.uuid4().hex}"
    try:
        fault = _lack(files, trial)
    except OSError as error:
        if error.errno not in (errno.EPERM, errno.EOPNOTSUPP, errno.ENOSYS):
            raise
        fault = f"it has no hard links or conditional writes, which a commit needs ({error.strerror})"
    finally:
        with suppress(OSError):
            files.delete(trial)
    if fault:
        raise InputError(f"{files.url} cannot hold a store: {fault}. Put the store elsewhere.")


def _lack(files: Files, trial: str) -> str | None:
    """Try what a store relies on, and say what does not work."""
    key = f"{trial}/first"
    with suppress(FileExistsError):  # as when its answer was lost, and it was sent again
        files.create(key, b"first")
    with suppress(FileExistsError):
        files.create(key, b"second")
        return "it ignores If-None-Match, so two runs could overwrite each other's commits"
    files.copy(key, f"{trial}/second")
    if files.children(trial) != ["first", "second"]:
        return "it does not list a new file at once, so a run could miss the latest commit"
    if files.read_ranges(f"{trial}/second", [1], [4]) != b"irs":
        return "it does not give back what was written"
    return None
