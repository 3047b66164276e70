"""One self-contained HTML file about a generation: first for someone who decides, and then for an engineer."""

from base64 import b64encode
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import numpy as np
from jinja2 import Environment, PackageLoader

from lsml_dask.arrays import Array, sample_rows
from lsml_dask.errors import plural
from lsml_dask.feedback.feedback import Feedback
from lsml_dask.index.chain import stored_features
from lsml_dask.index.taught import taught_feedback
from lsml_dask.search import blind, scoring, status
from lsml_dask.search.compared import BEFORE, SMOOTHED, compared
from lsml_dask.search.evaluation import Evaluation
from lsml_dask.search.pictures import Pictures
from lsml_dask.search.query import Query
from lsml_dask.search.searcher import Searcher
from lsml_dask.settings import Settings
from lsml_dask.storage import schema
from lsml_dask.storage.disk import replacing
from lsml_dask.storage.generations import Generation
from lsml_dask.storage.manifests import Taught
from lsml_dask.web import charts

EXAMPLES = 3  # at random, and as many of those that changed most
RESULTS = 8
MAP_ITEMS = 1000
SKIPS_SHOWN = 500
_QUERIES_TRIED = 60
_PICTURE_SIDE = 112

Progress = Callable[[str, str, int, int], None]  # as a run reports it


@dataclass(frozen=True)
class Tile:
    id: str
    picture: str | None  # a data URL
    is_wrong: bool  # its label is known, and is not the query's


@dataclass(frozen=True)
class Example:
    query: Tile
    before: list[Tile]
    after: list[Tile]


def write_report(generation: Generation, path: Path, given: Settings, progress: Progress) -> None:
    """Write the report. `given` may name a file of true labels; otherwise those that were taught are used."""
    pictures = Pictures(generation)
    taught = taught_feedback(generation)
    truth = scoring.read_truth(generation, given) if given.labels else taught
    labels = np.full(generation.manifest.items, -1, np.int32)
    labels[truth.labelled] = truth.classes
    jpeg = cache(lambda row: pictures.jpeg(row, _PICTURE_SIDE)) if pictures.exist else None
    sample = sample_rows(len(labels), MAP_ITEMS, 0)

    @contextmanager
    def stage(name: str) -> Iterator[None]:
        progress(name, "", 0, 1)
        yield
        progress(name, "", 1, 1)

    with stage("examples"):
        at_random, changed = _examples(Searcher(generation), taught.taught, labels, jpeg)
    with stage("map"):
        colours = charts.colouring(labels[sample], truth.names)
        chart = charts.map_chart(
            stored_features(generation)[sample],
            generation[schema.EMBEDDINGS][sample],
            colours.points,
            jpeg and (lambda place: jpeg(int(sample[place]))),
        )
    with stage("scores"):
        evaluations = _evaluations(generation, truth, partial(progress, "scores"))
    check = blind.last_outcome(generation)
    held_out = [evaluation for evaluation in evaluations if not evaluation.is_fit]
    environment = Environment(loader=PackageLoader("lsml_dask.web", "assets"), autoescape=True)
    page = environment.get_template("report.jinja").render(
        info=status.info(generation),
        manifest=generation.manifest,
        taught=_in_words(generation.manifest.taught),
        answer=_answer(generation, held_out, check),
        check=check,
        held_out=held_out,
        changed=changed,
        at_random=at_random,
        has_labels=len(truth.labelled) > 1,
        evaluations=[(evaluation, _curves(evaluation)) for evaluation in evaluations],
        map=_data_url("png", chart),
        legend=colours.legend,
        mapped=len(sample),
        skips=generation.skips()[:SKIPS_SHOWN],
    )
    with replacing(path) as file:
        file.write(page.encode(errors="backslashreplace"))


def _evaluations(
    generation: Generation, truth: Feedback, progress: Callable[[str, int, int], None]
) -> list[Evaluation]:
    """Score the generation by the labels and by the marks made after its fit, as far as there are any."""
    marks = scoring.later_marks(generation)
    scorers = []
    if len(truth.labelled) > 1:
        scorers.append(partial(scoring.by_labels, truth=truth))
    if len(marks.taught):
        scorers.append(partial(scoring.by_later_marks, marks=marks))
    if not scorers:
        return []
    with compared(generation, progress=progress) as spaces:
        return [score(spaces) for score in scorers]


def _answer(generation: Generation, held_out: list[Evaluation], check: blind.Outcome | None) -> str:
    """Answer "did it help?" in a few words, from the best evidence that there is."""
    if not any(dict(generation.manifest.taught).values()):
        return "There is nothing to judge yet."
    if check and check.better:
        fitted = generation.fitted.manifest.generation
        is_ours = fitted <= check.better <= generation.manifest.generation
        (other,) = set(check.generations) - {check.better}
        return f"Yes: it beats generation {other}." if is_ours else f"No: generation {check.better} is better."
    if not held_out:
        return "That has not been shown on fresh examples yet."
    effect = held_out[0].effect(BEFORE)
    if effect <= 0:
        return "No: the results got worse." if effect else "There is no sure difference."
    if SMOOTHED in held_out[0].gains and held_out[0].effect(SMOOTHED) <= 0:
        return "The results got better, but not surely by what was taught."
    return "Yes."


def _in_words(taught: Taught) -> str:
    counts = {
        "label": taught.labels,
        "similar pair": taught.similar,
        "dissimilar pair": taught.dissimilar,
        "triplet": taught.triplets,
    }
    *others, last = [plural(count, noun) for noun, count in counts.items() if count] or ["Nothing"]
    return f"{', '.join(others)} and {last}." if others else f"{last}."


def _examples(
    searcher: Searcher, taught: Array, labels: Array, jpeg: Callable[[int], bytes] | None
) -> tuple[list[Example], list[Example]]:
    """Choose some queries at random, and some whose results changed most. No label has a say in that."""
    everything = np.arange(len(searcher))
    untaught = np.setdiff1d(everything, taught, assume_unique=True)
    pool = untaught if len(untaught) else everything
    queries = np.random.default_rng(0).choice(pool, min(_QUERIES_TRIED, len(pool)), replace=False)
    before, after = (
        searcher.rank_rows(queries, Query(k=RESULTS, learned=learned, obey=False)).rows for learned in (False, True)
    )

    def tile(row: int, query: int) -> Tile:
        is_wrong = min(labels[row], labels[query]) >= 0 and labels[row] != labels[query]
        return Tile(searcher.ids([row])[0], _data_url("jpeg", jpeg(row)) if jpeg else None, bool(is_wrong))

    def example(number: int) -> Example:
        query = int(queries[number])
        old, new = ([tile(row, query) for row in rows[number].tolist() if row >= 0] for rows in (before, after))
        return Example(tile(query, query), old, new)

    numbers = np.arange(len(queries))
    staying = (before[:, :, None] == after[:, None, :]).sum(axis=(1, 2))
    changed = numbers[EXAMPLES:][np.argsort(staying[EXAMPLES:], kind="stable")]
    return list(map(example, numbers[:EXAMPLES])), list(map(example, changed[:EXAMPLES]))


def _curves(evaluation: Evaluation) -> str | None:
    if not evaluation.curves:
        return None
    return _data_url(
        "png", charts.purity_chart({evaluation.title(space): curve for space, curve in evaluation.curves.items()})
    )


def _data_url(kind: str, content: bytes) -> str:
    return f"data:image/{kind};base64,{b64encode(content).decode()}"
