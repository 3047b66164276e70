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
from lsml_dask.methods.labelling.confidence import (
    Standard,
    best_chances,
    matching_temperature,
    temperature,
    usual_temperature,
)
from lsml_dask.methods.labelling.membership import Membership, count_ahead, weigh_cuts
from lsml_dask.methods.labelling.regression import MAX_LANDMARKS, Regression, Scale, Scorer
from lsml_dask.methods.labelling.sample import MAX_VALUES, MIN_ROWS, Sample
from lsml_dask.neighbors.nearest import exact_nearest

_CLASS_VALUES = 1 << 26  # bounds the classes' means
_UNLABELLED_LANDMARKS = 1024
_VOTES = 16
_FEW_OPEN = 3  # unlabelled items a class are too few to measure its scores on
_RANKED_LABELS = 512
_GUESS_TRUST = 0.05  # of a label that a model guessed, where a person's has 1
_WEAK_TRUST = 0.05
_WEAK_TEMPERATURE = 4
_GIVEN_ODDS = 19  # that a given label is right, before any other is looked at


class Labels(NamedTuple):
    rows: Array  # sorted
    classes: Array  # numbered from 0, with none missing
    is_given: Array  # by a person, and not guessed by a model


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
    scorer: Scorer
    standard: Standard
    temperature: float
    membership: Membership

    def guesses(self, descriptors: Array) -> Guesses:
        """Guess the classes of items that have no label."""
        blocks = spans(len(descriptors), block_rows(max(self.scorer.weights.shape)))
        found = (self.from_scores(self.scorer.scores(self.scale.apply(descriptors[span]))) for span in blocks)
        return Guesses(*map(np.concatenate, zip(*found, strict=True)))

    def from_scores(self, scores: Array) -> Guesses:
        """The two estimates count some of the same errors, so the confidence is the lower one, not their product."""
        scores = self.standard.apply(scores)
        confidences = np.minimum(best_chances(self.temperature * scores), self.membership.chances(scores))
        return Guesses(scores.argmax(axis=1), confidences.astype(np.float32))


class Fit(NamedTuple):
    classifier: Classifier
    judged: Judged
    sampled: Guesses  # for the items of the sample, as if they had no label
    strengths: Array  # their best scores, which tell apart guesses of one confidence
    is_reached: Array  # whether the graph joins each of them closely to some label


def check_class_count(count: int, width: int) -> None:
    limit = min(MAX_VALUES // MIN_ROWS, _CLASS_VALUES // width)
    check_limit(count, limit, "different labels", "Predict coarser ones, in another view.")


def fit_classifier(sample: Sample, labels: Labels) -> Fit:
    scale, points = sample.scaled
    regression = _first_fit(sample, labels)
    values = regression.landmarks(points)
    scores = regression.scorer.scores(points, values)
    is_open = ~np.isin(sample.rows, labels.rows)

    unseen = _as_unseen(scores, sample, labels, regression)
    standard = Standard.of(unseen, _votes(sample, labels))
    unseen = standard.apply(unseen)
    tested = _Tested.of(labels, len(sample))
    usual = usual_temperature(unseen, sample.agreement(unseen.argmax(axis=1)), tested.labels_each)
    left_out = standard.apply_left_out(regression.left_out(tested.labels), tested.classes, np.bincount(labels.classes))
    factor = temperature(left_out, tested.classes, tested.weights, usual)
    judged = _judge_all(regression, standard, factor, labels)
    is_reached = sample.reached_from(labels.rows[in_turns(labels.classes)[: len(sample)]])
    unlabelled = _Unlabelled(values[is_open], scores[is_open], unseen[is_open].argmax(axis=1), is_reached[is_open])
    cuts = _cuts(regression, tested, unlabelled)

    smoothed = sample.smoothed(standard.apply(scores))
    shares = softmax(_WEAK_TEMPERATURE * smoothed, axis=1)
    weak = shares[is_open] * Membership.among(smoothed[is_open], cuts).chances(smoothed[is_open])[:, None]
    regression.add_shares(unlabelled.values, weak, _WEAK_TRUST)
    scores = regression.scorer.scores(points, values)

    # Weak labels make a fit surer by more than they make it better, so it is held to the first's mean confidence.
    is_judge = is_open if is_open.sum() > _FEW_OPEN * len(cuts) else np.ones(len(sample), bool)
    standard = Standard.of(scores[is_judge], shares[is_judge])
    final = standard.apply(scores[is_judge])
    factor = matching_temperature(final, best_chances(factor * unseen[is_judge]).mean())
    classifier = Classifier(scale, regression.scorer, standard, factor, Membership.among(final, cuts))
    return Fit(classifier, judged, classifier.from_scores(scores), scores.max(axis=1), is_reached)


class _Unlabelled(NamedTuple):
    """The sample's items that have no label, as the first fit sees them."""

    values: Array  # of the kernel
    scores: Array
    classes: Array
    is_reached: Array


class _Tested(NamedTuple):
    """The labels that are left out to see how far the scores can be trusted."""

    labels: Array  # by their places
    classes: Array
    weights: Array  # so that a class with very many labels does not speak for all the others
    labels_each: float  # the harmonic mean over the classes

    @classmethod
    def of(cls, labels: Labels, most: int) -> "_Tested":
        can_test = labels.is_given & (np.bincount(labels.classes)[labels.classes] > 1)
        turns = in_turns(labels.classes)
        chosen = turns[can_test[turns]][:most]
        classes = labels.classes[chosen]
        labels_each = float(1 / np.mean(1 / np.bincount(labels.classes, labels.is_given).clip(1)))
        return cls(chosen, classes, np.minimum(1, labels_each / np.bincount(classes)[classes]), labels_each)


def in_turns(classes: Array) -> Array:
    """Return an order of the labels that takes one of each class in turn, so that any first few are balanced."""
    shuffled = np.random.default_rng(0).permutation(len(classes))
    by_class = shuffled[stable_order(classes[shuffled])]
    turns = np.arange(len(classes)) - np.searchsorted(classes[by_class], classes[by_class])
    return by_class[np.lexsort((shuffled, turns))]


def _first_fit(sample: Sample, labels: Labels) -> Regression:
    """The landmarks are labelled items and, for the sake of the second fit, some others."""
    scale, points = sample.scaled
    width = points.shape[1]
    labelled: Table = Mapped(Taken(sample.descriptors, labels.rows), scale.apply, width, points.dtype)
    if len(labels.rows) * width <= MAX_VALUES:
        labelled = labelled[:]
    others = np.random.default_rng(0).permutation(np.flatnonzero(~np.isin(sample.rows, labels.rows)))
    most = min(MAX_LANDMARKS, len(sample))
    landmarks = np.vstack([labelled[in_turns(labels.classes)[:most]], points[others[:_UNLABELLED_LANDMARKS]]])[:most]
    return Regression(landmarks, labelled, labels.classes, np.where(labels.is_given, 1, _GUESS_TRUST))


def _as_unseen(scores: Array, sample: Sample, labels: Labels, regression: Regression) -> Array:
    """Return the sample's scores with its own labels left out, or those would pass for typical."""
    confirmable = np.flatnonzero(np.bincount(labels.classes)[labels.classes] > 1)
    _, in_sample, among_labels = np.intersect1d(sample.rows, labels.rows[confirmable], return_indices=True)
    unseen = scores.copy()
    unseen[in_sample] = regression.left_out(confirmable[among_labels])
    return unseen


def _cuts(regression: Regression, tested: _Tested, unlabelled: _Unlabelled) -> Array:
    """Rank some labels among the unlabelled items that are guessed as their class, and weigh the cuts by that."""
    labels, classes, weights = (column[:_RANKED_LABELS] for column in (tested.labels, tested.classes, tested.weights))
    class_count = unlabelled.scores.shape[1]
    guessed = np.bincount(unlabelled.classes, minlength=class_count)[classes]
    left_out, others = regression.left_out_among(labels, unlabelled.values, unlabelled.scores)
    ranks = 1 - (count_ahead(left_out, others, unlabelled.is_reached) + 0.5) / (guessed + 1)
    is_among = (ranks > 0) & (guessed > 0)
    return weigh_cuts(ranks[is_among], classes[is_among], weights[is_among], class_count)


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
        judged.verdicts.confidences[span] = best_chances(log_odds)
    return judged
