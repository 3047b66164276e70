"""A label for every item of a generation, and a doubt for each label that it was taught."""

import logging
import posixpath
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from lsml_dask.arrays import Table, spans
from lsml_dask.compute.workspace import Workspace
from lsml_dask.errors import InputError
from lsml_dask.feedback.feedback import Feedback
from lsml_dask.index.gathered import of_segments
from lsml_dask.index.taught import taught_feedback
from lsml_dask.methods.spreading import Spread, spread_labels
from lsml_dask.search.scoring import feedback_reader
from lsml_dask.settings import Settings
from lsml_dask.storage import schema
from lsml_dask.storage.generations import Generation
from lsml_dask.storage.store import Store

log = logging.getLogger(__name__)

_TASK_ROWS = 8192


def predicted_tables(workspace: Workspace, store: Store, generation: Generation) -> Iterator[pa.Table]:
    """In the source's order."""
    taught = taught_feedback(generation, named=True)
    if not taught.classes.any():
        has = "labels of only one class" if len(taught.classes) else "no labels"
        raise InputError(
            f"Generation {generation.manifest.generation} was taught {has}, and predicting needs two classes. "
            "Run `lsml index` with --labels FILE or --labels-from-folders, and let it refit."
        )
    names = pa.array(taught.names or _names_from_files(store, generation, taught), pa.string())
    if len(alone := np.flatnonzero(np.bincount(taught.classes) == 1)):
        example = names[alone[0]].as_py()
        log.warning("Labels that only one item has: %d, such as %r. Their doubt is high.", len(alone), example)
    descriptors = of_segments(generation, schema.DESCRIPTORS)
    spread = spread_labels(descriptors, generation[schema.EMBEDDINGS], taught.labelled, taught.classes)
    order = generation.source_order().numbers()
    return workspace.map("predict", _predicted, spans(len(order), _TASK_ROWS), order, generation, taught, names, spread)


def _predicted(
    part: slice, order: Table, generation: Generation, taught: Feedback, names: pa.Array, spread: Spread
) -> pa.Table:
    rows = order[part]
    at = np.searchsorted(taught.labelled, rows).clip(max=len(taught.labelled) - 1)
    classes, confidences, is_open = *(own[at] for own in spread.labelled), taught.labelled[at] != rows
    if is_open.any():
        classes[is_open], confidences[is_open] = spread.guesses(rows[is_open])
    return pa.table(
        {
            "id": pa.array(generation[schema.IDS][rows].tolist(), pa.string()),
            "label": names.take(classes),
            "confidence": confidences,
            "given": names.take(pa.array(taught.classes[at], mask=is_open)),
            "doubt": pa.array(spread.doubts[at].astype(np.float32), mask=is_open),
        }
    )


def _names_from_files(store: Store, generation: Generation, taught: Feedback) -> tuple[str, ...]:
    """For format 1, which keeps none."""
    try:
        now = _read_again(store, generation, taught)
    except (InputError, OSError) as error:
        raise _unnamed(f"they cannot be read: {str(error).rstrip('.')}") from None
    if not (np.array_equal(now.labelled, taught.labelled) and np.array_equal(now.classes, taught.classes)):
        raise _unnamed("they have changed")
    return now.names


def _read_again(store: Store, generation: Generation, taught: Feedback) -> Feedback:
    """What the remembered files and the folders now say of the items that were taught."""
    reader = feedback_reader(generation, settings := Settings(**generation.fitted.manifest.settings))
    if settings.labels_from_folders:
        ids, paths = (of_segments(generation, s)[taught.labelled].tolist() for s in (schema.IDS, schema.LOCATIONS))
        reader.add_labels("The folders", ids, list(map(posixpath.dirname, paths)))
    for path in settings.labels or []:
        reader.add_label_file(store.resolve(path))
    now = reader.feedback()
    return now.with_labels(np.isin(now.labelled, taught.labelled))


def _unnamed(reason: str) -> InputError:
    return InputError(
        f"The release that fitted this generation left the labels' names in their files, and {reason}. "
        "Put the files back as they were, or run `lsml index` with --labels FILE and let it refit."
    )
