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
    is_handicapped: bool = False  # what was scored counts against the generation, so that a loss proves nothing
    caveats: list[str] = field(default_factory=list)
    gained: list[KindChange] = field(default_factory=list)
    lost: list[KindChange] = field(default_factory=list)
    curves: dict[str, Array] = field(default_factory=dict)  # by space: the purity of the first 1, 2, … results

    @property
    def kinds_baseline(self) -> str:
        """Name the space that the kinds are compared with."""
        return self.title(BEFORE if self.against is None else AGAINST)

    def title(self, space: str) -> str:
        """Name a space for the reader."""
        titles = {
            BEFORE: "before",
            SMOOTHED: "smoothing alone",
            AGAINST: f"generation {self.against}",
            AFTER: "fit to what was taught" if self.is_fit else "after",
        }
        return titles[space]

    @property
    def score_table(self) -> list[list[str]]:
        """Make a header, and a row of scores for each space."""
        measures = self._measures
        rows = (
            [self.title(space), *(_number(measure, scores[measure]) for measure in measures)]
            for space, scores in self.scores.items()
        )
        return [["", *(_TITLES.get(measure, measure) for measure in measures)], *rows]

    @property
    def gain_table(self) -> list[list[str]]:
        """Make a row of the generation's differences from each other space, to go under the scores' header."""
        return [
            [
                f"change from {self.title(space)}",
                *(change_in_words(gains[measure], measure) for measure in self._measures),
            ]
            for space, gains in self.gains.items()
        ]

    @property
    def _measures(self) -> list[str]:
        return [measure for measure, score in self.scores[AFTER].items() if score is not None]

    def effect(self, space: str, measure: str | None = None) -> int:
        """Return 1 if the generation is surely better than a space, -1 if it is surely worse, and otherwise 0."""
        measure = measure or self.main
        gain = self.gains.get(space, {}).get(measure)
        if gain is None:
            return 0
        sign = -gain.sign if measure == "similar_rank" else gain.sign
        return max(sign, 0) if self.is_handicapped else sign

    @property
    def first_results_effect(self) -> int:
        """Return the effect on the first results alone, which can differ from that on the whole ranking."""
        return self.effect(BEFORE, self._measures[0] if self.curves else None)

    @property
    def verdict(self) -> str:
        """Say whether it helped, and how sure that is. The intervals are of 95%."""
        if self.is_fit:
            return "All that was scored had been taught, so this cannot tell whether learning helped."
        if self.gains[BEFORE][self.main] is None:
            return f"With only {self.tested}, this cannot tell whether learning helped."
        unsure = "showed no sure gain in" if self.is_handicapped else "made no sure difference to"
        verb = {1: "improved", 0: unsure, -1: "worsened"}[self.effect(BEFORE)]
        sentences = [f"On {self.tested}, learning {verb} {_NOUNS[self.main]}: {self._in_words(BEFORE)}."]
        if self.first_results_effect < 0 <= self.effect(BEFORE):
            sentences.append(f"But the first {len(self.curves[AFTER])} results got worse.")
        for space, note in ((SMOOTHED, ", which needs no feedback"), (AGAINST, "")):
            if space in self.gains:
                sentences.append(f"It is {self._compared_with(space)}{note}: {self._in_words(space)}.")
        return " ".join(sentences)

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
        text = (
            f"On {self.tested}, {shares[AFTER]} {what}, against {shares[BEFORE]} before{control}. With 95% certainty, "
            f"the change from before is between {100 * gain.low:+z.1f} and {100 * gain.high:+z.1f} points."
        )
        if self.is_handicapped:
            return f"{text} Such marks tend to understate a gain."
        if self.effect(BEFORE) not in (0, self.first_results_effect):
            return f"{text} Further down the lists, the results got {'better' if self.effect(BEFORE) > 0 else 'worse'}."
        return text

    def _compared_with(self, space: str) -> str:
        unsure = "not surely better than" if self.is_handicapped else "not surely different from"
        relation = {1: "better than", 0: unsure, -1: "worse than"}[self.effect(space)]
        return f"{relation} {self.title(space)}"

    def _in_words(self, space: str) -> str:
        return change_in_words(self.gains[space][self.main], self.main)

    def gains_as_json(self) -> dict[str, dict[str, Any]]:
        return {
            space: {measure: gain and gain._asdict() for measure, gain in gains.items()}
            for space, gains in self.gains.items()
        }


def _number(measure: str, score: float | None) -> str:
    return "" if score is None else format(score, "g" if "rank" in measure else ".3f")


def change_in_words(change: Difference | None, measure: str = "map") -> str:
    """Write a difference with its interval."""
    if change is None:
        return "too few to tell"
    digits = "+z.1f" if "rank" in measure else "+z.3f"
    return f"{change.gain:{digits}} ({change.low:{digits}} to {change.high:{digits}})"
