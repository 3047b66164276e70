"""Guess every item's class from a few labels, by a regression on the descriptors that is fitted twice.

The first fit knows only the labels, and judges each by the others. Its scores then spread over a sample's graph in the
learned space, and the second fit takes them as weak labels. So the learned space, which every label has pulled, has no
say in how well a label fits.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from lsml_dask.arrays import Array, Table, block_rows, spans, stable_order
from lsml_dask.compute.tables import Mapped, Taken
from lsml_dask.errors import check_limit
from lsml_dask.methods.labelling.confidence import confidences, shift_for
from lsml_dask.methods.labelling.labels import Labels, in_turns
from lsml_dask.methods.labelling.odds import Standard
from lsml_dask.methods.labelling.pull import Pull, entries_of
from lsml_dask.methods.labelling.regression import MAX_LANDMARKS, Regression, Scale
from lsml_dask.methods.labelling.sample import MAX_VALUES, MIN_ROWS, Sample
from lsml_dask.methods.labelling.signs import Reader, Signs, Stage, archive_signs, class_signs
from lsml_dask.methods.labelling.trial import Trial, Unlabelled, freedom_of
from lsml_dask.neighbors.nearest import exact_nearest

_CLASS_VALUES = 1 << 26  # bounds the classes' means
_UNLABELLED_LANDMARKS = 400
_VOTES = 16
_FEW_OPEN = 3  # unlabelled items a class are too few to measure its scores on
_GUESS_TRUST = 0.05  # of a label that a model guessed, where a person's has 1
_WEAK_TRUST = 0.05
_WEAK_TEMPERATURE = 4
_GIVEN_ODDS = 19  # that a given label is right, before any other is looked at


class Guesses(NamedTuple):
    classes: Array
    confidences: Array


class Judged(NamedTuple):
    """What the other labels say of each label."""

    doubts: Array  # the chance that it is wrong, by them alone
    rivals: Array  # the class that they would give
    verdicts: Guesses  # once the label itself is counted in


@dataclass(frozen=True)
class Classifier:
    scale: Scale
    reader: Reader
    by_class: Signs
    shift: float

    def guesses(self, descriptors: Array) -> Guesses:
        """Guess the classes of items that have no label."""
        blocks = spans(len(descriptors), block_rows(max(self.reader.final.scorer.weights.shape)))
        return Guesses(*map(np.concatenate, zip(*(self._guess(descriptors[span]) for span in blocks), strict=True)))

    def _guess(self, descriptors: Array) -> Guesses:
        points = self.scale.apply(descriptors)
        values = self.reader.final.scorer.landmarks(points)
        classes, signs = self.reader.read(points, values, self.reader.pull.nearest(points))
        return Guesses(classes, confidences(signs | _at(self.by_class, classes), self.shift))


class Fit(NamedTuple):
    classifier: Classifier
    judged: Judged
    sampled: Guesses  # for the items of the sample. They mean nothing for those that have a label.
    signs: Signs  # of the same


def check_class_count(count: int, width: int) -> None:
    limit = min(MAX_VALUES // MIN_ROWS, _CLASS_VALUES // width)
    check_limit(count, limit, "different labels", "Predict coarser ones, in another view.")


def fit_classifier(sample: Sample, labels: Labels, max_landmarks: int = MAX_LANDMARKS) -> Fit:
    """Fit a classifier, judge the labels, and guess for the sample. The time goes with the square of the landmarks."""
    scale, points = sample.scaled
    sizes = np.bincount(labels.classes)
    is_open = ~np.isin(sample.rows, labels.rows)
    is_judge = is_open if is_open.sum() > _FEW_OPEN * len(sizes) else np.ones(len(sample), bool)

    regression = _first_fit(sample, labels, min(max_landmarks, len(sample)))
    values = regression.landmarks(points)
    scores = regression.scorer.scores(points, values)
    unseen = _as_unseen(scores, sample, labels, regression)
    first = Stage(regression.scorer, Standard.of(unseen, _votes(sample, labels)))
    guesses = first.standard.apply(unseen).argmax(axis=1)

    chosen = in_turns(labels.classes)[: max(len(sample), len(sizes))]
    entries = entries_of(sample, labels.rows[chosen])
    rest = Unlabelled(values[is_open], scores[is_open], guesses[is_open])
    trial = Trial.of(regression, first.standard, labels, chosen, freedom_of(sample.plain, entries, guesses), rest)
    judged = _judge_all(regression, first.standard, trial.temperature, labels)

    shares = softmax(_WEAK_TEMPERATURE * sample.smoothed(first.standard.apply(scores)), axis=1)
    regression.add_shares(rest.values, shares[is_open], _WEAK_TRUST)
    scores = regression.scorer.scores(points, values)
    final = Stage(regression.scorer, Standard.of(scores[is_judge], shares[is_judge]))

    reader = Reader(first, final, Pull.of(sample, entries, labels.classes[chosen]), trial)
    classes, signs = reader.read(points, values, sample.plain.near)
    by_class = class_signs(sample.plain, classes, sizes)
    agrees = reader.pull.masses.argmax(axis=1) == classes
    of_archive = archive_signs(
        _at(signs | _at(by_class, classes), is_judge), agrees[is_judge], trial, sizes, len(sample)
    )
    by_class |= {name: np.full(len(sizes), sign) for name, sign in of_archive.items()}
    signs |= _at(by_class, classes)
    shift = shift_for(_at(signs, is_judge), trial, len(sizes))
    return Fit(Classifier(scale, reader, by_class, shift), judged, Guesses(classes, confidences(signs, shift)), signs)


def _at(signs: Signs, places: Array) -> Signs:
    return {name: sign[places] for name, sign in signs.items()}


def _first_fit(sample: Sample, labels: Labels, most: int) -> Regression:
    """Fit the labels alone. The landmarks are labelled items and, for the sake of the second fit, some others."""
    scale, points = sample.scaled
    width = points.shape[1]
    labelled: Table = Mapped(Taken(sample.descriptors, labels.rows), scale.apply, width, points.dtype)
    if len(labels.rows) * width <= MAX_VALUES:
        labelled = labelled[:]
    others = np.random.default_rng(0).permutation(np.flatnonzero(~np.isin(sample.rows, labels.rows)))
    landmarks = np.vstack([labelled[in_turns(labels.classes)[:most]], points[others[:_UNLABELLED_LANDMARKS]]])[:most]
    return Regression(landmarks, labelled, labels.classes, np.where(labels.is_given, 1, _GUESS_TRUST))


def _as_unseen(scores: Array, sample: Sample, labels: Labels, regression: Regression) -> Array:
    """Return the sample's scores with their labels left out, or those would pass for typical."""
    confirmable = np.flatnonzero(np.bincount(labels.classes)[labels.classes] > 1)
    _, in_sample, among_labels = np.intersect1d(sample.rows, labels.rows[confirmable], return_indices=True)
    unseen = scores.copy()
    unseen[in_sample] = regression.left_out(confirmable[among_labels])
    return unseen


def _votes(sample: Sample, labels: Labels) -> Array:
    """Return rough shares of the classes for each sampled item, which do not depend on how many labels each has.

    In each round one label of every class is drawn, and an item votes for the nearest.
    """
    sizes = np.bincount(labels.classes)
    starts = np.cumsum(sizes) - sizes
    drawn = stable_order(labels.classes)[starts + np.random.default_rng(0).integers(sizes, size=(_VOTES, len(sizes)))]
    needed, places = np.unique(drawn, return_inverse=True)
    directions = sample.directions_of(labels.rows[needed])
    votes = np.zeros((len(sample), len(sizes)), np.float32)
    for candidates in places.reshape(drawn.shape):
        nearest = exact_nearest(sample.directions, directions[candidates], 1).rows[:, 0]
        votes[np.arange(len(sample)), nearest] += 1 / _VOTES
    return votes


def _judge_all(regression: Regression, standard: Standard, factor: float, labels: Labels) -> Judged:
    """Judge each label by the others. None can speak for one that stands alone: it is doubted, but never overruled."""
    sizes = np.bincount(labels.classes)
    count = len(labels.rows)
    judged = Judged(
        doubts=np.empty(count, np.float32),
        rivals=np.empty(count, np.int32),
        verdicts=Guesses(np.empty(count, np.int32), np.empty(count, np.float32)),
    )
    for span in regression.blocks:
        classes = labels.classes[span]
        given = np.arange(len(classes)), classes
        scores = regression.left_out(np.arange(span.start, span.stop))
        log_odds = factor * standard.apply_left_out(scores, classes, sizes).astype(np.float64)
        judged.doubts[span] = 1 - softmax(log_odds, axis=1)[given]
        judged.rivals[span] = log_odds.argmax(axis=1)

        support = np.where(sizes[classes] == 1, log_odds.max(axis=1), log_odds[given])
        log_odds[given] = support + np.log(_GIVEN_ODDS * max(len(sizes) - 1, 1))
        judged.verdicts.classes[span] = log_odds.argmax(axis=1)
        judged.verdicts.confidences[span] = softmax(log_odds, axis=1).max(axis=1)
    return judged
