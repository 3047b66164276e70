"""The feedback that a generation keeps: what its chain learned from, and what stood when it was published."""

from collections.abc import Callable, Sequence, Sized
from hashlib import blake2b

import numpy as np

from lsml_dask.arrays import Array
from lsml_dask.feedback.feedback import Feedback, Kind
from lsml_dask.storage import schema
from lsml_dask.storage.drafts import Draft
from lsml_dask.storage.generations import Generation

WAITING_MARKS = "marks on items that were away at the last refit"


def write_feedback(draft: Draft, group: str, feedback: Feedback) -> None:
    """Store feedback by row, without its weights. Only the first array is written if it is empty."""
    arrays: list[Sized] = [feedback.labelled, feedback.classes, *marks_of(feedback), feedback.names]
    for spec, data in zip((*schema.FEEDBACK_ROWS, schema.CLASS_NAMES), arrays, strict=True):
        if len(data) or spec == schema.LABELLED:
            draft.write(spec.under(group), data)


def read_feedback(generation: Generation, group: str) -> Feedback:
    """Return the feedback that a generation's own folder holds in a group."""
    specs = (spec for spec in (*schema.FEEDBACK_ROWS, schema.CLASS_NAMES) if spec.under(group) in generation)
    arrays = {spec.name: generation[spec.under(group)][:] for spec in specs}
    names: Sequence[str] = arrays.pop(schema.CLASS_NAMES.name, np.empty(0)).tolist()
    return Feedback.of(**arrays, names=names)


def taught_feedback(generation: Generation) -> Feedback:
    """Return what the chain learned from, by this generation's rows."""
    feedback = read_feedback(generation.fitted, schema.TAUGHT)
    return feedback if generation.refitted else feedback.renumbered(_rows_since_the_fit(generation, feedback.taught))


def _rows_since_the_fit(generation: Generation, taught: Array) -> Callable[[Array], Array]:
    fitted = generation.fitted
    rows = generation.slots.rows_of(taught) if generation.base is fitted else np.full(len(taught), -1)
    lost = np.flatnonzero(rows < 0)  # an item that was changed or renamed has another slot, and keeps its feedback
    keys = generation.aliases.follow(fitted[schema.KEYS][taught[lost]], fitted.manifest.created)
    rows[lost] = generation.rows_of(keys)
    return lambda fitted_rows: rows[np.searchsorted(taught, fitted_rows)]


def published_feedback(generation: Generation) -> Feedback:
    """Return every label and mark that stood when the generation was published, whether or not it was learned."""
    if schema.LABELLED.under(schema.PUBLISHED) in generation:
        return read_feedback(generation, schema.PUBLISHED)
    return taught_feedback(generation)


def feedback_digest(feedback: Feedback) -> str:
    """Hash all that a chain learns from. It knows the classes only by number."""
    pairs = [feedback.similar, feedback.dissimilar]
    if feedback.kinds & (Kind.WEIGHTS | Kind.TRIPLETS):
        pairs += [feedback.similar_weights, feedback.dissimilar_weights, feedback.triplets]
    digest = blake2b(digest_size=16)
    for array in (feedback.labelled, feedback.classes, *pairs):
        digest.update(array.nbytes.to_bytes(8) + array.tobytes())
    return digest.hexdigest()


def has_more_marks(feedback: Feedback, learned: Feedback) -> bool:
    """Tell whether there are more pairs or triplets than were learned from the same files and clicks."""
    return sum(map(len, marks_of(feedback))) > sum(map(len, marks_of(learned)))


def marks_of(feedback: Feedback) -> list[Array]:
    return [feedback.similar, feedback.dissimilar, feedback.triplets]
