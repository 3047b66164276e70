"""Choose a chain by what it does for hidden feedback, and say whether a chain helps. docs/methods.md has the rule."""

from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Literal

import numpy as np

from lsml_dask.arrays import Array
from lsml_dask.errors import InputError
from lsml_dask.feedback.feedback import Feedback
from lsml_dask.methods.auto.trials import Sample, Trial
from lsml_dask.methods.chains import NONE, Learner, Overrides, chain_name, parse_chain
from lsml_dask.methods.registry import METHODS
from lsml_dask.neighbors.space import Space
from lsml_dask.storage.manifests import Score

RESCALING: Overrides = {"weighted-rca": {"shrinkage": 1e-5}}
USUAL = "contrastive,lsml"
UNTESTED: Overrides = {"lsml": {"pull": 0.5}}
DOUBTFUL: Overrides = {**UNTESTED, "contrastive": {"stiffness": 0.3}}
MIN_HIDDEN = 8
SIGNIFICANCE = 2.5  # standard errors; more than the usual 2, since the best of several candidates is being tested
_MIN_WIDTH = 8  # contrastive scales rows to unit length, which costs a dimension
_HANDICAP = 0.03  # among a list of results, a metric gains this much merely by differing from the one that made it


class Effect(Enum):
    """On hidden feedback."""

    BETTER = auto()
    WORSE = auto()
    UNKNOWN = auto()


@dataclass(frozen=True)
class Choice:
    chain: list[Learner]
    effect: Effect = Effect.UNKNOWN
    scores: list[Score] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def choose(space: Space, feedback: Feedback, overrides: Overrides) -> Choice:
    if not len(feedback.taught):
        return Choice([])
    notes: list[str] = []

    def allowed(text: str, settings: Overrides) -> list[Learner]:
        """What the user set wins. A method that is past its limits is left out."""
        chain = parse_chain(text, {name: {**settings.get(name, {}), **overrides.get(name, {})} for name in METHODS})
        return [learner for learner in chain or [] if _fits(learner, space, feedback, notes)]

    sample, local = Sample(space, feedback), allowed("lsml", {})
    heads = [head for text in _heads(sample, allowed("rca", {})) if (head := allowed(text, RESCALING)) or text == NONE]
    tried = sample.by_partners([head + local for head in heads], MIN_HIDDEN)
    by_partners = [trial for trials, head in zip(tried, heads, strict=False) for trial in trials[len(head) :]]
    # Where most items have a label, it matters most that those hold, which only LSML sees to.
    binding = local if 2 * len(feedback.labelled) >= space.length and feedback.has_similar else []
    eligible = [trial for trial in by_partners if not binding or trial.chain[-1:] == binding]
    if best := _best(eligible, sample.mostly_near):
        return Choice(best.chain, Effect.BETTER, _scores(by_partners, "rank", best.chain), notes)

    usual, mostly_labels = allowed(USUAL, {}), len(feedback.labelled) > len(feedback.similar)
    by_queries = sample.by_queries(usual, MIN_HIDDEN)
    effect = _effect_on_order(by_queries)
    if effect is not Effect.WORSE and by_queries and _beyond(by_queries[-1].sense):
        chain = usual
    elif effect is not Effect.WORSE and sample.mostly_near:  # such pairs cannot do much harm, and need no proof
        chain = allowed(USUAL if space.width >= _MIN_WIDTH else "lsml", DOUBTFUL if by_queries else UNTESTED)
    elif local and mostly_labels and not _does_harm(local, by_partners) and sample.few_labels_cohere():
        chain = local
    elif not (chain := binding):
        why = "no method's gain was beyond the noise" if by_partners or by_queries else "it had too little to test on"
        notes.append(f"auto kept Euclidean distance: {why}. Give more feedback, or apply it with --method {USUAL}.")
    scores = _scores(by_partners, "rank", chain) + _scores([*by_queries[:1], *by_queries[1:][-1:]], "order", chain)
    return Choice(chain, effect, scores, notes)


def appraise(space: Space, feedback: Feedback, chain: list[Learner]) -> Choice:
    """For a chain that the user named."""
    if not chain or not len(feedback.taught):
        return Choice(chain)
    sample = Sample(space, feedback)
    ends = [trials[end] for trials in sample.by_partners([chain], MIN_HIDDEN) for end in (0, -1)]
    scores = _scores(ends, "rank", chain)
    if ends and (_is_proven(ends[-1]) or _beyond(-ends[-1].gains)):
        return Choice(chain, Effect.BETTER if _is_proven(ends[-1]) else Effect.WORSE, scores)
    by_queries = sample.by_queries(chain, MIN_HIDDEN)
    return Choice(chain, _effect_on_order(by_queries), scores + _scores(by_queries[:: len(chain)], "order", chain))


def _heads(sample: Sample, whitening: list[Learner]) -> list[str]:
    """The chains to try, each alone and ahead of LSML. Two are spared where a quick look gives them no chance."""
    heads = [NONE, "kernel-rca,contrastive", "contrastive", "2dsml"]
    if any(trials[-1].gains.mean() > 0 for trials in sample.by_partners([whitening], MIN_HIDDEN)):
        heads.append("rca,contrastive")
    if sample.has_mixed_scales():
        heads.append("weighted-rca")
    return heads


def _fits(learner: Learner, space: Space, feedback: Feedback, notes: list[str]) -> bool:
    try:
        learner.check(space.length, space.width, feedback)
    except InputError as error:
        notes.append(f"auto could not try {learner.name}: {error}")
        return False
    return space.grid is not None or not learner.method.needs_grid


def _error(values: Array) -> float:
    return float(values.std(ddof=1) / np.sqrt(len(values)))


def _beyond(values: Array, errors: float = SIGNIFICANCE) -> bool:
    return bool(values.mean() > errors * _error(values) + 1e-9)


def _is_proven(trial: Trial) -> bool:
    return _beyond(trial.gains) and _beyond(trial.sense)


def _does_harm(chain: list[Learner], trials: list[Trial]) -> bool:
    return any(trial.chain == chain and _beyond(-trial.gains) for trial in trials)


def _best(trials: list[Trial], mostly_near: bool) -> Trial | None:
    """The best that is proven. Where most pairs are near, the few others must prove it better than the usual too."""
    best = max(filter(_is_proven, trials), key=lambda trial: trial.gains.mean(), default=None)
    usual = next((trial for trial in trials if chain_name(trial.chain) == USUAL), None)
    if best and usual and mostly_near and not _beyond(best.gains - usual.gains):
        return usual if _is_proven(usual) else None
    return best


def _effect_on_order(trials: list[Trial]) -> Effect:
    if trials and _beyond(-trials[-1].gains):
        return Effect.WORSE
    if trials and _beyond(trials[-1].sense) and _beyond(trials[-1].gains - _HANDICAP, 2):
        return Effect.BETTER
    return Effect.UNKNOWN


def _scores(trials: list[Trial], measure: Literal["rank", "order"], chosen: list[Learner]) -> list[Score]:
    return [
        Score(
            method=chain_name(trial.chain),
            settings={key: value for learner in trial.chain for key, value in learner.changed().items()},
            score=trial.values.mean(),
            gain=trial.gains.mean(),
            error=_error(trial.gains),
            chosen=chain_name(trial.chain) == chain_name(chosen),
            measure=measure,
        )
        for trial in trials
    ]
