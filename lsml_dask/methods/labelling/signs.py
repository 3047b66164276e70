"""What speaks for or against a guess. The signs are numbers by name, and `confidence` weighs them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import logit, softmax

from lsml_dask.arrays import Array
from lsml_dask.methods.labelling.graph import Graph
from lsml_dask.methods.labelling.odds import Standard
from lsml_dask.methods.labelling.pull import Pull
from lsml_dask.methods.labelling.regression import Scorer
from lsml_dask.methods.labelling.trial import Trial

Signs = dict[str, Array]

_FEW_TRIED = 30  # left-out labels, which half settle the temperature


class Stage(NamedTuple):
    """One of the two fits."""

    scorer: Scorer
    standard: Standard


@dataclass(frozen=True)
class Reader:
    """Guesses the class of an item, and reads the signs that the item itself gives."""

    first: Stage
    final: Stage
    pull: Pull
    trial: Trial

    def read(self, points: Array, values: Array, nearest: Array) -> tuple[Array, Signs]:
        """`values` are the kernel's at the landmarks, and `nearest` the places of the nearest sampled items."""
        final = self.final.scorer.scores(points, values)
        classes = self.final.standard.apply(final).argmax(axis=1)
        guessed = np.arange(len(classes)), classes
        first = self.first.scorer.scores(points, values)
        standard = self.first.standard.apply(first)
        odds = log_odds(softmax(self.trial.temperature * standard, axis=1)[guessed], 0.003)
        share, reach = self.pull.on(nearest, classes)
        best = final[guessed]
        final[guessed] = -np.inf if final.shape[1] > 1 else 0
        return classes, {
            "score": np.log(first[guessed].clip(0.01)),
            "standard score": standard[guessed],
            "odds": odds,
            "tried odds": odds * (self.trial.tried / (self.trial.tried + _FEW_TRIED)),
            "lead": best - final.max(axis=1),
            "pull": share,
            "reach": np.log(reach + 0.01),
            "ceiling": self.trial.ceiling(classes, first[guessed]),
        }


def class_signs(graph: Graph, classes: Array, label_counts: Array) -> Signs:
    """Return, by class, how many labels it has, how many points were guessed so, and how far their neighbours agree."""
    class_count = len(label_counts)
    counts = np.bincount(classes, minlength=class_count).clip(1)
    agreeing = (classes[graph.others] == classes[:, None]).sum(axis=1) / max(graph.others.shape[1], 1)
    return {
        "labels": np.log(label_counts / label_counts.min()),
        "size": np.log(counts * class_count / len(classes)),
        "cohesion": log_odds(np.bincount(classes, agreeing, class_count) / counts, 0.02),
    }


def archive_signs(signs: Signs, agrees: Array, trial: Trial, label_counts: Array, sample_size: int) -> dict[str, float]:
    """Return the signs that are the same for every item, given those of the sample's unlabelled items.

    `agrees` says of each item whether its guess is also the class that pulls it most. Two methods agree where the task
    is easy, and that needs no label to see.

    If every kind is taught, a left-out label ranks anywhere in its class. If all rank high, other kinds lie below them.
    """
    weights = trial.rank_weights
    return {
        **{f"mean {name}": signs[name].mean() for name in ("score", "lead", "pull", "reach", "size")},
        **{f"spread of {name}": signs[name].std() for name in ("score", "reach")},
        "agreement": float(log_odds(agrees.mean(), 0.01)),
        "classes": np.log(len(label_counts)),
        "single class": len(label_counts) == 1,
        "labelled": np.log(min(label_counts.sum() / sample_size, 1)),
        "low labels": np.log1p(weights @ (trial.ranks > 0.5)),
        "label rank": weights @ (0.5 - trial.ranks) / np.sqrt(weights.sum() + 1),
        "one": 1,
    }


def log_odds(chances: Array, least: float) -> Array:
    """Return the logits of chances, which are first kept `least` away from 0 and 1."""
    return logit(chances.clip(least, 1 - least))
