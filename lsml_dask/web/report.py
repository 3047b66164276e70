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
from lsml_dask.build.mixture import meaning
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
from lsml_dask.storage.manifests import GenerationManifest
from lsml_dask.storage.store import Store
from lsml_dask.web import charts

EXAMPLES = 3  # at random, and as many of those that changed most
RESULTS = 8
MAP_ITEMS = 1000
SKIPS_SHOWN = 500
_NAMES_SHOWN = 5
_QUERIES_TRIED = 60
_PICTURE_SIDE = 112

Progress = Callable[[str, str, int, int], None]  # as a run reports it


@dataclass(frozen=True)
class Tile:
    """One item, as the page shows it."""

    id: str
    picture: str | None  # a data URL
    is_wrong: bool  # its label is known, and is not the query's


@dataclass(frozen=True)
class Example:
    """A query with its first results."""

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
    best = next((evaluation for evaluation in evaluations if not evaluation.is_fit), None)
    environment = Environment(loader=PackageLoader("lsml_dask.web", "assets"), autoescape=True)
    page = environment.get_template("report.jinja").render(
        info=status.info(generation),
        manifest=generation.manifest,
        taught=_what_was_taught(generation.manifest, taught),
        about=_what_it_is_about(generation.manifest),
        meanings={facet.name: meaning(facet) for facet in generation.manifest.recipe.facets},
        answer=_answer(generation, best, check),
        check=check,
        can_check=blind.opponent(Store(generation.files, generation.manifest.view), generation) is not None,
        best=best,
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


def _answer(generation: Generation, best: Evaluation | None, check: blind.Outcome | None) -> str:
    """Answer "did it help?" in a few words, from the best evidence that there is."""
    manifest = generation.manifest
    if check and check.better:
        is_winner_later = check.better == max(check.generations)
        if blind.numbers_of_fit(generation, [check.better]):
            return f"Yes: this index beat {'an earlier' if is_winner_later else 'a later'} one in a blind check."
        return f"No: {'a later' if is_winner_later else 'an earlier'} index beat this one in a blind check."
    if not any(dict(manifest.taught).values()) and not manifest.settings.get("kind"):
        return "There is nothing to judge yet."
    if best is None or (best.is_handicapped and not best.effect(BEFORE)):
        return "There is no sure difference." if check and check.is_settled else "That has not been shown yet."
    if best.effect(BEFORE) < 0:
        return "No: the results got worse."
    if best.first_results_effect < 0:
        return "Only further down the lists." if best.effect(BEFORE) else "No: the first results got worse."
    if not best.effect(BEFORE):
        return "There is no sure difference."
    if SMOOTHED in best.gains and best.effect(SMOOTHED) <= 0:
        return "The results got better, but not surely by what was taught."
    return "Yes."


def _what_was_taught(manifest: GenerationManifest, feedback: Feedback) -> list[str]:
    """Say in a sentence each what labels, marks and words the fit learned from."""
    taught = manifest.taught
    sentences = []
    if taught.labels:
        sizes = np.bincount(feedback.classes, minlength=len(feedback.names))
        names = [feedback.names[at] for at in np.argsort(-sizes, kind="stable")] if feedback.names else []
        sentences.append(f"{plural(taught.labels, 'label')}{_some_of(names)}.")
    if marks := taught.similar + taught.dissimilar:
        sentences.append(f"{plural(marks, 'mark')}: {taught.similar:,} ✓ and {taught.dissimilar:,} ✕.")
    if taught.triplets:
        sentences.append(f"{plural(taught.triplets, 'triplet')}, each of which says which of two items is closer.")
    if kinds := manifest.settings.get("kind"):
        sentences.append(f"The model's guesses for {plural(len(kinds), 'kind')} named in words{_some_of(kinds)}.")
    return sentences or ["Nothing."]


def _some_of(names: list[str]) -> str:
    """List the first few names after a colon, or nothing if there are none."""
    shown = ", ".join(f"“{name}”" for name in names[:_NAMES_SHOWN])
    others = f" and {len(names) - _NAMES_SHOWN:,} more" if len(names) > _NAMES_SHOWN else ""
    return shown and f": {shown}{others}"


def _what_it_is_about(manifest: GenerationManifest) -> str:
    """Say what the run understood. With a single facet there was no choice, so name what that sees."""
    if manifest.about:
        return manifest.about
    facet = manifest.recipe.facets[0]
    if not manifest.recipe.has_pictures:
        return "Whatever the given vectors hold. They are all that the index knows of the items."
    if facet.name == facet.extractor and (model := facet.parameters.get("model")):
        return f"Whatever the model {model} sees. That is all that the index knows of the pictures."
    return f"Similarity by {meaning(facet)}, which is all that the index knows of the pictures."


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
    curves = {evaluation.title(space): curve for space, curve in evaluation.curves.items()}
    return _data_url("png", charts.purity_chart(curves))


def _data_url(kind: str, content: bytes) -> str:
    return f"data:image/{kind};base64,{b64encode(content).decode()}"
