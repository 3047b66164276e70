"""`--keep`: delete old generations once the new one is committed."""

import logging

from lsml_dask.errors import CommitConflict
from lsml_dask.run.context import Run
from lsml_dask.storage.collect import collect

log = logging.getLogger(__name__)


def gc(run: Run, keep: int) -> None:
    assert run.workspace.scratch is not None
    try:
        collect(run.store, keep, own=run.workspace.scratch.path)
    except CommitConflict as error:  # the index is committed, and the next gc will do
        log.warning("%s", error)
