"""Guess labels for kinds that were named in words. Guesses are the model's, and are never stored as anyone's labels."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from textwrap import shorten

import numpy as np

from lsml_dask.arrays import Array, Table, block_rows, groups, sample_rows, spans
from lsml_dask.compute.workspace import Workspace
from lsml_dask.errors import InputError
from lsml_dask.features.projection import unit_rows
from lsml_dask.features.words import describe_words, word_facet
from lsml_dask.feedback.feedback import NO_ROWS, Feedback
from lsml_dask.index.gathered import of_segments
from lsml_dask.index.taught import published_feedback
from lsml_dask.storage import schema
from lsml_dask.storage.generations import Generation
from lsml_dask.storage.manifests import Facet, Recipe

log = logging.getLogger(__name__)

MOST_GUESSES = 200  # of one kind, so that they cannot drown what people have said
_MOST_SCORES = 1 << 22  # for all items and kinds; a larger archive is sampled
_MOST_ITEMS = 1 << 17
_BEST = 5  # the items that show how high a kind's scores go
_SILENCED = 10  # the guesses that one correction takes with it, unless that is over a quarter of its kind's


def check_kinds(recipe: Recipe, kinds: Sequence[str]) -> None:
    """Refuse kinds that are blank, or that none of these features can read."""
    if kinds:
        _facet_for(recipe, kinds)


def _facet_for(recipe: Recipe, kinds: Sequence[str]) -> Facet:
    if not all(kind.strip() for kind in kinds):
        raise InputError('--kind needs some words, as in --kind "blue and white porcelain".')
    if not recipe.has_pictures:
        raise InputError("--kind needs pictures, and this source holds vectors. Teach it with labels or pairs.")
    if (facet := word_facet(recipe)) is None:
        raise InputError("--kind needs features that know words. Add siglip to them, as in --features photo+siglip.")
    return facet


def with_guesses(
    workspace: Workspace, descriptors: Table, recipe: Recipe, kinds: Sequence[str], given: Feedback
) -> Feedback:
    """Add the guessed labels to the given feedback. A kind and a given label of the same name are one class."""
    if not kinds:
        return given
    guessed = _guessed(workspace, descriptors, recipe, kinds, given)
    given_names = given.names or tuple(f"class {number}" for number in np.unique(given.classes))
    names = list(dict.fromkeys([*given_names, *guessed.names]))
    classes = np.array([names.index(name) for name in guessed.names], np.int32)[guessed.classes]
    labels = Feedback.of(np.append(given.labelled, guessed.labelled), np.append(given.classes, classes), names=names)
    return replace(given, labelled=labels.labelled, classes=labels.classes, names=labels.names)


def guessed_labels(workspace: Workspace, generation: Generation) -> Feedback:
    """Guess the labels of a generation's items, for the kinds that it was given in words."""
    if not (kinds := generation.manifest.settings.get("kind")):
        return Feedback.of()
    descriptors = of_segments(generation, schema.DESCRIPTORS)
    return _guessed(workspace, descriptors, generation.manifest.recipe, kinds, published_feedback(generation))


def _guessed(
    workspace: Workspace, descriptors: Table, recipe: Recipe, kinds: Sequence[str], given: Feedback
) -> Feedback:
    facet = _facet_for(recipe, kinds)
    kinds = list(dict.fromkeys(kind.strip() for kind in kinds))
    words, were_cut = describe_words(facet, kinds)
    for kind, was_cut in zip(kinds, were_cut, strict=True):
        if was_cut:
            log.warning(cut_warning(kind))

    # The items of the feedback are guessed too, since that shows where the model and people disagree.
    most = min(_MOST_ITEMS, _MOST_SCORES // len(kinds))
    taught = given.taught[sample_rows(len(given.taught), most, 0)]
    rows = np.union1d(sample_rows(descriptors.shape[0], most, 0), taught)
    pictures = _Pictures(descriptors, recipe.columns[facet.name])
    parts = [rows[span] for span in spans(len(rows), block_rows(descriptors.shape[1]))]
    scores = np.concatenate(workspace.run("guess", _scores, parts, pictures, words))

    best, sureness = best_kinds(scores)
    names = _spelt_as_given(kinds, given.names)
    disputed = _disputed(rows, best, names, given)
    chosen = surer_halves(np.where(np.isin(rows, given.labelled) | disputed, -1, best), sureness)
    for number, places in groups(best[chosen]):
        corrected = rows[disputed & (best == number)][:MOST_GUESSES]
        chosen[places[_near(pictures, rows[chosen[places]], corrected)]] = -1
    chosen = chosen[chosen >= 0]
    return Feedback.of(rows[chosen], best[chosen], names=names)


def cut_warning(text: str) -> str:
    """Say that the model read only the start of some words."""
    return f"The words {shorten(text, 50, placeholder='…')!r} are too long for the model, so their end was cut off."


@dataclass(frozen=True)
class _Pictures:
    """The descriptors of the facet that knows words, at unit length."""

    descriptors: Table
    columns: slice

    def __getitem__(self, rows: Array) -> Array:
        return unit_rows(self.descriptors[rows][:, self.columns].astype(np.float32))


def _scores(rows: Array, pictures: _Pictures, words: Array) -> Array:
    return pictures[rows] @ words.T


def best_kinds(scores: Array) -> tuple[Array, Array]:
    """Give each item its best kind, or -1 if it is of none, and say by how much that kind leads.

    Some words score higher than others on every picture, so each kind's scores are centred first. Most of an archive
    may be of no named kind, so an item must score nearer to the kind's best items than to the average one.
    """
    centred = scores - scores.mean(axis=0)
    best = centred.argmax(axis=1)
    runner_up, leading = np.sort(np.column_stack([centred, np.zeros(len(centred))]), axis=1)[:, -2:].T
    bars = np.sort(centred, axis=0)[-_BEST:].mean(axis=0) / 2
    return np.where((leading > bars[best]) & (leading > runner_up), best, -1), leading - runner_up


def surer_halves(kinds: Array, sureness: Array) -> Array:
    """Choose the places of the surer half of each kind, or of an even spread over it if that is too many."""
    chosen = [NO_ROWS]
    for number, places in groups(kinds + 1):
        if number:
            half = places[np.argsort(-sureness[places], kind="stable")][: (len(places) + 1) // 2]
            chosen.append(half[:: -(-len(half) // MOST_GUESSES)])
    return np.concatenate(chosen)


def _spelt_as_given(kinds: Sequence[str], labels: Sequence[str]) -> list[str]:
    """Name each kind as the given label that differs from it only in letter case, if there is one."""
    spellings = {label.casefold(): label for label in labels}
    return [kind if kind in labels else spellings.get(kind.casefold(), kind) for kind in kinds]


def _disputed(rows: Array, best: Array, names: Sequence[str], given: Feedback) -> Array:
    """Tell for which of the sorted rows a given label or mark contradicts the best kind."""

    def kind_of(items: Array) -> Array:
        places = rows.searchsorted(items).clip(max=len(rows) - 1)
        return np.where(rows[places] == items, best[places], -1)

    kind_named = {name: number for number, name in enumerate(names)}
    labelled_as = np.array([kind_named.get(name, -1) for name in given.names] or [-1] * len(given.classes), int)
    mislabelled = given.labelled[kind_of(given.labelled) != labelled_as[given.classes]]

    a, b = kind_of(given.similar).T
    parted = given.similar[(a != b) & (a >= 0) & (b >= 0)]
    a, b = kind_of(given.dissimilar).T
    joined = given.dissimilar[a == b]
    query, closer, farther = kind_of(given.triplets).T
    reversed_triplets = given.triplets[(query == farther) & (query != closer)][:, [0, 2]]
    contradicted = np.concatenate([mislabelled, parted.ravel(), joined.ravel(), reversed_triplets.ravel()])
    return np.isin(rows, contradicted) & (best >= 0)


def _near(pictures: _Pictures, guessed: Array, corrected: Array) -> Array:
    """Find the places of the guesses that look most like an item whose guess was wrong."""
    if not len(corrected):
        return NO_ROWS
    likeness = pictures[corrected] @ pictures[guessed].T
    return np.unique(np.argsort(-likeness, axis=1, kind="stable")[:, : min(_SILENCED, len(guessed) // 4)])
