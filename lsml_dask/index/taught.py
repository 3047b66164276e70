"""The feedback that a generation keeps, by its own rows."""

import numpy as np

from lsml_dask.feedback.feedback import Feedback
from lsml_dask.storage import schema
from lsml_dask.storage.generations import Generation


def taught_feedback(generation: Generation, *, named: bool = False) -> Feedback:
    """What the chain was taught, without weights, by this generation's rows. An older store has no names to give."""
    fitted = generation.fitted
    names = fitted[schema.CLASS_NAMES][:].tolist() if named and schema.CLASS_NAMES in fitted else ()
    feedback = Feedback.of(*(fitted[spec][:] for spec in schema.TAUGHT if spec in fitted), names=names)
    if generation.refitted:
        return feedback
    taught = feedback.taught
    rows = generation.slots.rows_of(taught) if generation.base is fitted else np.full(len(taught), -1)
    lost = np.flatnonzero(rows < 0)  # an item that has changed has another slot, and keeps its feedback
    rows[lost] = generation.rows_of(fitted[schema.KEYS][taught[lost]])
    return feedback.renumbered(lambda own: rows[np.searchsorted(taught, own)])


def published_feedback(generation: Generation) -> Feedback:
    """Every label and mark that stood when the generation was published, whether or not its chain learned them."""
    return taught_feedback(generation, named=True)
