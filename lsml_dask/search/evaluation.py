"""The result of scoring a generation, and what it means in words."""

from dataclasses import dataclass, field
from typing import Any

from lsml_dask.arrays import Array
from lsml_dask.evaluate.differences import Difference
from lsml_dask.search.compared import AFTER, AGAINST, BEFORE, SMOOTHED

_TITLES = {"map": "mAP", "auc": "✓ above ✕", "similar_rank": "median rank of ✓", "dissimilar_rank": "median rank of ✕"}
_NOUNS = {
    "map": "mAP",
    "auc": "how often a ✓ ranks above a ✕",
    "similar_rank": "the median rank of a ✓",
    "dissimilar_rank": "the median rank of a ✕",
}


@dataclass(frozen=True)
class KindChange:
    """How the mAP of the queries with one label changed."""

    label: str
    queries: int
    change: Difference


@dataclass(frozen=True)
class Evaluation:
    scores: dict[str, dict[str, float | None]]  # by space, then by measure; None if the truth lacks what that needs
    gains: dict[str, dict[str, Difference | None]]  # of the generation, over each other space
    main: str  # the measure that the verdict goes by
    tested: str  # what was scored, such as "250 untaught queries"
    counts: dict[str, Any]
    against: int | None = None  # the other generation
    is_fit: bool = False  # all was taught, so the scores show only how well it is remembered, and there are no gains
    caveats: list[str] = field(default_factory=list)
    gained: list[KindChange] = field(default_factory=list)
    lost: list[KindChange] = field(default_factory=list)
    curves: dict[str, Array] = field(default_factory=dict)  # by space: the purity of the first 1, 2, … results

    @property
    def kinds_baseline(self) -> str:
        """The title of the space that the kinds are compared with."""
        return self.title(BEFORE if self.against is None else AGAINST)

    def title(self, space: str) -> str:
        after = "fit to what was taught" if self.is_fit else "after"
        return {BEFORE: "before", SMOOTHED: "smoothing alone", AGAINST: f"generation {self.against}", AFTER: after}[
            space
        ]

    @property
    def score_table(self) -> list[list[str]]:
        """A header, and the scores of each space."""
        measures = self._measures
        rows = (
            [self.title(space), *(_number(measure, scores[measure]) for measure in measures)]
            for space, scores in self.scores.items()
        )
        return [["", *(_TITLES.get(measure, measure) for measure in measures)], *rows]

    @property
    def gain_table(self) -> list[list[str]]:
        """A row for each other space, with the generation's differences from it. It fits under the scores' header."""
        return [
            [f"change from {self.title(space)}", *(_change(measure, gains[measure]) for measure in self._measures)]
            for space, gains in self.gains.items()
        ]

    @property
    def _measures(self) -> list[str]:
        return [measure for measure, score in self.scores[AFTER].items() if score is not None]

    def effect(self, space: str) -> int:
        """Return 1 if the generation is surely better than a space, -1 if it is surely worse, and otherwise 0."""
        gain = self.gains.get(space, {}).get(self.main)
        if gain is None:
            return 0
        return -gain.sign if self.main == "similar_rank" else gain.sign

    @property
    def verdict(self) -> str:
        """Say whether it helped, and how sure that is. The intervals are of 95%."""
        if self.is_fit:
            return "All that was scored had been taught, so this cannot tell whether learning helped."
        if self.gains[BEFORE][self.main] is None:
            return f"With only {self.tested}, this cannot tell whether learning helped."
        verb = {1: "improved", 0: "made no sure difference to", -1: "worsened"}[self.effect(BEFORE)]
        text = f"On {self.tested}, learning {verb} {_NOUNS[self.main]}: {self._in_words(BEFORE)}."
        if SMOOTHED in self.gains:
            text += f" It is {self._compared_with(SMOOTHED)} smoothing alone, which needs no feedback: "
            text += f"{self._in_words(SMOOTHED)}."
        if AGAINST in self.gains:
            text += f" It is {self._compared_with(AGAINST)} generation {self.against}: {self._in_words(AGAINST)}."
        return text

    @property
    def plainly(self) -> str:
        """Say the same for someone who does not know mAP, by the share of results that are right."""
        measure = self._measures[0]
        if "rank" in measure or (gain := self.gains.get(BEFORE, {}).get(measure)) is None:
            return self.verdict
        shares = {space: f"{scores[measure]:.1%}" for space, scores in self.scores.items()}
        what = "of the time a ✓ is above a ✕"
        if self.curves:
            what = f"of the first {len(self.curves[AFTER])} results are of the right kind"
        control = f", and {shares[SMOOTHED]} by smoothing with no teaching" if SMOOTHED in shares else ""
        return (
            f"On {self.tested}, {shares[AFTER]} {what}, against {shares[BEFORE]} before{control}. With 95% certainty, "
            f"the change from before is between {100 * gain.low:+z.1f} and {100 * gain.high:+z.1f} points."
        )

    def _compared_with(self, space: str) -> str:
        return {1: "better than", 0: "not surely different from", -1: "worse than"}[self.effect(space)]

    def _in_words(self, space: str) -> str:
        return _change(self.main, self.gains[space][self.main])

    def gains_as_json(self) -> dict[str, dict[str, Any]]:
        return {
            space: {measure: gain and gain._asdict() for measure, gain in gains.items()}
            for space, gains in self.gains.items()
        }


def _number(measure: str, score: float | None) -> str:
    return "" if score is None else format(score, "g" if "rank" in measure else ".3f")


def _change(measure: str, change: Difference | None) -> str:
    if change is None:
        return "too few to tell"
    digits = "+z.1f" if "rank" in measure else "+z.3f"
    return f"{change.gain:{digits}} ({change.low:{digits}} to {change.high:{digits}})"
