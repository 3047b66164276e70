"""Score a generation against labels, before and after learning."""

from dataclasses import dataclass

import numpy as np

from lsml_dask.arrays import Array, sample_rows
from lsml_dask.errors import InputError
from lsml_dask.evaluate.scores import Retrieval, retrieval
from lsml_dask.feedback.feedback import Feedback
from lsml_dask.feedback.reading import FeedbackReader, Matcher
from lsml_dask.ids import Lookup
from lsml_dask.storage import schema
from lsml_dask.storage.generations import Generation

_DISTANCES = 2e8  # by default, as many queries as this allows
_MIN_QUERIES = 200


@dataclass(frozen=True)
class Evaluation:
    before: Retrieval
    after: Retrieval
    labelled: int
    queries: int
    queries_were_taught: bool  # if so, the scores show fit and not generalisation


def _lookup(generation: Generation) -> Lookup:
    return Lookup(generation[schema.LOOKUP_KEYS][:], generation[schema.LOOKUP_ROWS][:])


def read_labels(generation: Generation, locations: list[str]) -> Feedback:
    matcher = Matcher(_lookup(generation), generation.manifest.root, lambda: generation[schema.IDS][:1][0])
    reader = FeedbackReader(matcher)
    for location in locations:
        reader.add_label_file(location)
    return reader.feedback()


def taught_feedback(generation: Generation) -> Feedback:
    """What the chain was taught, by this generation's rows."""
    fitted = generation.fitted
    feedback = Feedback(*(fitted[spec][:] for spec in schema.TAUGHT))
    return feedback if fitted is generation else feedback.renumbered(_lookup(generation).exact(fitted[schema.KEYS][:]))


def evaluate(generation: Generation, truth: Feedback, k: int = 20, most_queries: int | None = None) -> Evaluation:
    """Labelled items are ranked for each other. Those that were taught are not used as queries, unless all were."""
    if len(truth.labelled) < 2:
        raise InputError("Scoring needs labels for at least two items.")
    labels = np.full(generation.manifest.items, -1, np.int32)
    labels[truth.labelled] = truth.classes
    untaught: Array = np.setdiff1d(truth.labelled, taught_feedback(generation).taught, assume_unique=True)
    pool = untaught if len(untaught) else truth.labelled
    queries = pool[sample_rows(len(pool), most_queries or max(_MIN_QUERIES, int(_DISTANCES / len(labels))), 0)]
    gallery = None if len(truth.labelled) == len(labels) else labels >= 0
    before, after = (
        retrieval(generation[spec], labels, k, queries, gallery) for spec in (schema.FEATURES, schema.EMBEDDINGS)
    )
    return Evaluation(before, after, len(truth.labelled), len(queries), not len(untaught))
