"""A label for every item of a generation, and a doubt for each label that it was given."""

import logging
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from lsml_dask.arrays import Array, Table, block_rows, spans
from lsml_dask.compute.workspace import Workspace
from lsml_dask.errors import InputError
from lsml_dask.methods.labelling.classifier import Classifier, Guesses, Judged, check_class_count, fit_classifier
from lsml_dask.methods.labelling.sample import Sample, sample_size
from lsml_dask.search.export import origin_of
from lsml_dask.search.labels import NamedLabels, model_guesses, published_labels, weighted_descriptors
from lsml_dask.search.outputs import output_path
from lsml_dask.search.tabular import TABLE_SUFFIXES, write_table
from lsml_dask.storage import schema
from lsml_dask.storage.generations import Generation
from lsml_dask.storage.store import Store

log = logging.getLogger(__name__)

TASK_ROWS = 1 << 15  # the classifier travels with each task, and this many rows are worth that


def export_predictions(workspace: Workspace, generation: Generation, out: str) -> int:
    """Write a row for each item, in the source's order, and return their number."""
    path = output_path(out, TABLE_SUFFIXES, Store(generation.files))
    return write_table(path, predicted_tables(workspace, generation), origin_of(generation))


def predicted_tables(workspace: Workspace, generation: Generation) -> Iterator[pa.Table]:
    named = published_labels(generation).over(model_guesses(workspace, generation))
    _check_labels(generation, named)
    descriptors = weighted_descriptors(generation)
    check_class_count(len(named.names), descriptors.shape[1])
    sample = Sample(descriptors, generation[schema.EMBEDDINGS], sample_size(descriptors.shape[1], len(named.names)))
    fit = workspace.call("fit", fit_classifier, sample, named.labels)

    order = generation.source_order().numbers()
    parts = spans(len(order), TASK_ROWS)
    found = workspace.map("predict", _guess, parts, order, generation[schema.IDS], descriptors, fit.classifier)
    for part, (ids, guesses) in zip(parts, found, strict=True):
        yield _table(ids, order[part], guesses, named, fit.judged)


def _check_labels(generation: Generation, named: NamedLabels) -> None:
    if not named.names:
        raise InputError(
            f"Generation {generation.manifest.generation} has no labels to predict from. Name some kinds on the page "
            "of `lsml serve`, or give `lsml index` --labels FILE or --labels-from-folders."
        )
    alone = named.labels.classes[named.labels.is_given & (np.bincount(named.labels.classes)[named.labels.classes] == 1)]
    if len(alone):
        log.warning(
            "Labels that only one item has: %d, such as %r. Their doubt is high.", len(alone), named.names[alone[0]]
        )


def _guess(
    part: slice, order: Table, ids: Table, descriptors: Table, classifier: Classifier
) -> tuple[pa.Array, Guesses]:
    rows = order[part]
    blocks = [
        classifier.guesses(descriptors[rows[span]]) for span in spans(len(rows), block_rows(descriptors.shape[1]))
    ]
    return pa.array(ids[rows].tolist(), pa.string()), Guesses(*map(np.concatenate, zip(*blocks, strict=True)))


def _table(ids: pa.Array, rows: Array, guesses: Guesses, named: NamedLabels, judged: Judged) -> pa.Table:
    """Make the rows of the file. An item that was given a label gets the verdict on that, in place of a guess."""
    labels = named.labels
    names = pa.array(named.names, pa.string())
    at = np.searchsorted(labels.rows, rows).clip(max=len(labels.rows) - 1)
    is_given = (labels.rows[at] == rows) & labels.is_given[at]
    table = pa.table(
        {
            "id": ids,
            "label": names.take(np.where(is_given, judged.verdicts.classes[at], guesses.classes)),
            "confidence": np.where(is_given, judged.verdicts.confidences[at], guesses.confidences),
            "given": names.take(pa.array(labels.classes[at], mask=~is_given)),
            "doubt": pa.array(judged.doubts[at], mask=~is_given),
        }
    )
    if labels.is_given.all():
        return table
    is_guessed = (labels.rows[at] == rows) & ~labels.is_given[at]
    return table.append_column("guessed", names.take(pa.array(labels.classes[at], mask=~is_guessed)))
