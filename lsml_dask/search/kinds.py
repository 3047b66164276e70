"""An archive by its kinds: what to name next, and what to check. This is what the page's Kinds screen shows.

Guesses are made for a bounded sample, so neither the time nor the memory grows with the archive.
"""

import threading
from collections.abc import Collection, Iterable, Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np

from lsml_dask.arrays import Array, Table
from lsml_dask.compute.workspace import Workspace
from lsml_dask.errors import InputError
from lsml_dask.feedback.feedback import NO_PAIRS
from lsml_dask.ids import keys_of
from lsml_dask.index.copies import copy_members
from lsml_dask.index.oddness import oddest
from lsml_dask.methods.labelling.classifier import Fit, check_class_count, fit_classifier
from lsml_dask.methods.labelling.labels import in_turns
from lsml_dask.methods.labelling.offering import offers
from lsml_dask.methods.labelling.sample import MAX_ROWS, Sample, sample_size
from lsml_dask.search.labels import NamedLabels, model_guesses, published_labels, weighted_descriptors
from lsml_dask.storage import schema
from lsml_dask.storage.cache import remembering
from lsml_dask.storage.generations import Generation

Labels = Mapping[str, str | None]  # those made on the page, by id. None takes back what the generation published.

MAX_COUNT = 1000
_LANDMARKS = 768  # fewer than `predict` may take, since someone is waiting
_LIKELY = 0.5  # a guess with less confidence is not shown as one
_POSSIBLE = 0.1  # and with less than this, it is not worth checking
_WORTH_OFFERING = 0.7  # as the name of a group
_REACHED = -2  # the logarithm of the labels' mass at that item, against its mean
_LEAST_NEED = 0.02  # of a name, for an item whose guess is certain


class Group(NamedTuple):
    id: str  # the item to name
    members: list[str]  # others that seem to be of its kind, the nearest first
    label: str | None  # a guess


class Kind(NamedTuple):
    name: str
    given: int
    predicted: int  # an estimate, where the archive is larger than the sample
    example: str | None


class Guess(NamedTuple):
    id: str
    label: str
    confidence: float


class Doubt(NamedTuple):
    id: str
    given: str
    label: str  # what the other labels make of the item
    doubt: float


class Odd(NamedTuple):
    id: str
    outlier: float


class Copies(NamedTuple):
    total: int
    groups: list[list[str]]


class _State(NamedTuple):
    """What follows from the labels as they stand."""

    named: NamedLabels
    fitted: NamedLabels  # those that the fit learned from: all, unless there are very many
    fit: Fit | None  # if there is any label
    sample: Sample
    given_rows: Array
    is_open: Array  # for each sampled item, whether nobody has labelled it


class Kinds:
    """Answers for one generation. Threads may share it. It reads nothing until asked, and remembers its last fit."""

    def __init__(self, generation: Generation) -> None:
        self._generation = generation
        self._ids = generation.cached(schema.IDS)
        self._fitting = threading.Lock()
        self._states = remembering(self._fitted_state, 1)
        self._samples = remembering(self._sample, 1)
        self._copies = remembering(self._copy_members, 1)

    def groups(self, labels: Labels, count: int, skipped: Collection[str] = ()) -> list[Group]:
        """Return groups around the items that are most worth naming, the best first."""
        _check_count(count)
        state = self._state(labels)
        needs = np.ones(len(state.sample))
        if state.fit:
            needs = np.sqrt(1 + _LEAST_NEED - state.fit.sampled.confidences)
        skipped_rows = self._rows(skipped)
        named = np.append(state.fitted.labels.rows[state.fitted.labels.is_given], skipped_rows[skipped_rows >= 0])
        found = offers(state.sample, named, state.is_open, needs, count)

        places = np.array([place for offer in found for place in (offer.centre, *offer.members)], int)
        ids = dict(zip(places.tolist(), self._ids[state.sample.rows[places]].tolist(), strict=True))
        guesses = _likely_names(state, [offer.centre for offer in found])
        return [
            Group(ids[offer.centre], [ids[place] for place in offer.members], guess)
            for offer, guess in zip(found, guesses, strict=True)
        ]

    def kinds(self, labels: Labels) -> list[Kind]:
        """Return every name, with how many items have it and how many more seem to, in the alphabet's order."""
        state = self._state(labels)
        if not state.fit:
            return []
        guesses = state.fit.sampled
        likely = guesses.classes[state.is_open & (guesses.confidences >= _LIKELY)]
        scale = (self._generation.manifest.items - len(state.given_rows)) / max(state.is_open.sum(), 1)
        counts = np.bincount(likely, minlength=len(state.fitted.names)) * scale
        predicted = dict(zip(state.fitted.names, counts.round().astype(int).tolist(), strict=True))

        rows, classes, is_given = state.named.labels
        given = np.bincount(classes[is_given], minlength=len(state.named.names)).tolist()
        given_first = np.argsort(~is_given, kind="stable")
        examples = self._ids[rows[given_first[np.unique(classes[given_first], return_index=True)[1]]]].tolist()
        described = zip(state.named.names, given, examples, strict=True)
        found = [Kind(name, count, predicted.get(name, 0), example) for name, count, example in described]
        return sorted(found, key=lambda kind: kind.name.casefold())

    def predicted(self, labels: Labels, name: str, count: int, surest_first: bool = False) -> list[Guess]:
        """Return unlabelled items that seem to be of a kind: the least sure first, or else the surest."""
        _check_count(count)
        state = self._state(labels)
        if not state.fit or name not in state.named.names:
            raise InputError(f"No item has the label {name!r}.")
        if name not in state.fitted.names:
            return []
        guesses = state.fit.sampled
        places = np.flatnonzero(state.is_open & (guesses.classes == state.fitted.names.index(name)))
        places = places[np.argsort(guesses.confidences[places], kind="stable")]
        places = places[::-1] if surest_first else places[guesses.confidences[places] >= _POSSIBLE]
        ids = self._ids[state.sample.rows[places[:count]]].tolist()
        return [Guess(item, name, float(guesses.confidences[at])) for item, at in zip(ids, places, strict=False)]

    def doubted(self, labels: Labels, count: int) -> list[Doubt]:
        """Return the given labels that are most in doubt. Those that no other item has come last: none can be sure."""
        _check_count(count)
        state = self._state(labels)
        if not state.fit or len(state.fitted.names) < 2:
            return []
        names = state.fitted.names
        rows, classes, is_given = state.fitted.labels
        doubts, rivals, _ = state.fit.judged
        order = np.lexsort((-doubts, np.bincount(classes)[classes] == 1))
        order = order[is_given[order]][:count]
        return [
            Doubt(item, names[classes[at]], names[rivals[at]], float(doubts[at]))
            for item, at in zip(self._ids[rows[order]].tolist(), order, strict=True)
        ]

    def oddest(self, count: int) -> list[Odd]:
        """Return the items that are farthest from all others. The first call goes through the whole archive."""
        _check_count(count)
        rows, scores = self._oddest
        return list(map(Odd, self._ids[rows[:count]].tolist(), scores[:count].tolist()))

    def copies(self, apart: Iterable[tuple[str, str]], start: int, count: int) -> Copies:
        """Return some of the groups of copies, the largest first. `apart` are pairs that were marked dissimilar."""
        _check_count(count)
        if start < 0:
            raise InputError(f"The groups are numbered from 0, so there is no {start}.")
        rows, firsts = self._copies(frozenset(apart))
        heads, sizes = np.unique(firsts, return_counts=True)
        chosen = heads[np.argsort(-sizes, kind="stable")[start : start + count]]
        return Copies(len(heads), [self._ids[rows[firsts == head][:MAX_COUNT]].tolist() for head in chosen])

    def _copy_members(self, apart: frozenset[tuple[str, str]]) -> tuple[Array, Array]:
        pairs = self._rows([item for pair in apart for item in pair]).reshape(-1, 2) if apart else NO_PAIRS
        return copy_members(self._generation, pairs[(pairs >= 0).all(axis=1)])

    @cached_property
    def _oddest(self) -> tuple[Array, Array]:
        return oddest(self._generation, MAX_COUNT)

    def _rows(self, ids: Collection[str]) -> Array:
        return self._generation.rows_of(keys_of(ids))

    def _state(self, labels: Labels) -> _State:
        with self._fitting:  # the screen's requests come together, and share one fit
            return self._states(tuple(labels.items()))

    def _fitted_state(self, labels: tuple[tuple[str, str | None], ...]) -> _State:
        by_row = dict(zip(self._rows([item for item, _ in labels]).tolist(), (name for _, name in labels), strict=True))
        by_row.pop(-1, None)
        made = {row: name for row, name in by_row.items() if name is not None}
        made_rows = np.array(list(made), np.int32)
        named = NamedLabels.given(made_rows, list(made.values())).over(self._published, np.array(list(by_row), int))

        turns = in_turns(named.labels.classes)
        is_made = np.isin(named.labels.rows[turns], made_rows)
        fitted = named.only(turns[np.argsort(~is_made, kind="stable")][:MAX_ROWS])
        width = self._descriptors.shape[1]
        check_class_count(len(fitted.names), width)
        sample = self._samples(sample_size(width, len(fitted.names)))
        fit = fit_classifier(sample, fitted.labels, _LANDMARKS) if fitted.names else None
        given_rows = named.labels.rows[named.labels.is_given]
        return _State(named, fitted, fit, sample, given_rows, ~np.isin(sample.rows, given_rows))

    def _sample(self, size: int) -> Sample:
        return Sample(self._descriptors, self._generation[schema.EMBEDDINGS], size)

    @cached_property
    def _descriptors(self) -> Table:
        return weighted_descriptors(self._generation)

    @cached_property
    def _published(self) -> NamedLabels:
        return published_labels(self._generation).over(model_guesses(Workspace(), self._generation))


def _likely_names(state: _State, places: list[int]) -> list[str | None]:
    """Guess the names of offered items. They lie far from the labels, often in a new kind, so a guess must be good."""
    if not state.fit:
        return [None] * len(places)
    classes, confidences = state.fit.sampled
    is_good = (confidences >= _WORTH_OFFERING) & (state.fit.signs["reach"] >= _REACHED)
    return [state.fitted.names[classes[place]] if is_good[place] else None for place in places]


def _check_count(count: int) -> None:
    if not 1 <= count <= MAX_COUNT:
        raise InputError(f"The count must be from 1 to {MAX_COUNT:,}, not {count}.")
