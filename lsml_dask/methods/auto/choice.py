"""Choose a chain by what it does for hidden feedback, and say whether a chain helps. docs/methods.md has the rule."""

from dataclasses import dataclass, field
from enum import StrEnum, auto
from typing import Literal

import numpy as np

from lsml_dask.arrays import Array
from lsml_dask.errors import InputError
from lsml_dask.feedback.feedback import Feedback
from lsml_dask.methods.auto.trials import Sample, Trial
from lsml_dask.methods.chains import Learner, Overrides, chain_name, parse_chain
from lsml_dask.methods.registry import METHODS
from lsml_dask.neighbors.space import Space
from lsml_dask.storage.manifests import Score

RESCALING: Overrides = {"weighted-rca": {"shrinkage": 1e-5}}
USUAL = "contrastive,lsml"
UNTESTED: Overrides = {"lsml": {"pull": 0.5}}
DOUBTFUL: Overrides = {**UNTESTED, "contrastive": {"stiffness": 0.3}}
SIGNIFICANCE = 2.5  # standard errors; more than the usual 2, since the best of several candidates is being tested
_KERNEL = "kernel-rca"
_MIN_WIDTH = 8  # contrastive scales rows to unit length, which costs a dimension
_HANDICAP = 0.03  # among a list of results, a metric gains this much merely by differing from the one that made it
_POOR_SENSE = 0.2  # a metric that orders comparisons no better than this above chance has missed the point
_ENOUGH_TO_DESPAIR = 12  # hidden pairs or queries


class Effect(StrEnum):
    """What learning did for the feedback that was hidden from it."""

    BETTER = auto()
    WORSE = auto()
    UNKNOWN = auto()


@dataclass(frozen=True)
class Choice:
    chain: list[Learner]
    effect: Effect = Effect.UNKNOWN
    scores: list[Score] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    is_blind: bool = False  # whether the trials show that these features cannot tell what the feedback means


@dataclass(frozen=True)
class _Candidates:
    """Makes the chains that `auto` may try, and notes the methods that it has to leave out."""

    space: Space
    feedback: Feedback
    overrides: Overrides
    notes: list[str] = field(default_factory=list)

    def chain(self, text: str, settings: Overrides | None = None) -> list[Learner]:
        """Return the chain without any method that is past its limits. What the user set wins over `settings`."""
        merged = {name: {**(settings or {}).get(name, {}), **self.overrides.get(name, {})} for name in METHODS}
        return list(filter(self._fits, parse_chain(text, merged) or []))

    def heads(self, sample: Sample) -> list[list[Learner]]:
        """Return the chains to try alone and ahead of LSML. Some are spared where a quick look gives them no chance."""
        names = [f"{_KERNEL},contrastive", "contrastive", "2dsml"]
        if any(trials[-1].gains.mean() > 0 for trials in sample.by_partners([self.chain("rca")])):
            names.append("rca,contrastive")
        if sample.has_mixed_scales():
            names.append("weighted-rca")
        return [[], *filter(None, (self.chain(name, RESCALING) for name in names))]

    def _fits(self, learner: Learner) -> bool:
        if learner.method.needs_grid and self.space.grid is None:
            return False
        try:
            learner.check(self.space.length, self.space.width, self.feedback)
        except InputError as error:
            self.notes.append(f"auto could not try {learner.name}: {error}")
            return False
        return True


def choose(space: Space, feedback: Feedback, overrides: Overrides, unmixed: Space | None = None) -> Choice:
    """Choose the chain for `--method auto`.

    If the feedback has already changed the facets' shares, `unmixed` is the space before that. Such feedback is known
    to mean something, so it is applied even where no trial proves that a chain helps.
    """
    if not len(feedback.taught):
        return Choice([])
    candidates = _Candidates(space, feedback, overrides)
    notes = candidates.notes
    sample = Sample(space, feedback, unmixed)
    local = candidates.chain("lsml")
    heads = candidates.heads(sample)
    tried = sample.by_partners([head + local for head in heads])
    by_partners = [trial for trials, head in zip(tried, heads, strict=False) for trial in trials[len(head) :]]
    # Where most items have a label, it matters most that those hold, which only LSML sees to.
    binding = local if 2 * len(feedback.labelled) >= space.length and feedback.has_similar else []
    eligible = [trial for trial in by_partners if not binding or trial.chain[-1:] == binding]
    if best := _best(eligible, sample.mostly_near, sample.is_whole):
        scores = _scores(by_partners, "rank", best.chain)
        return Choice(best.chain, Effect.BETTER, scores, notes, _is_blind(sample, by_partners, []))

    usual = candidates.chain(USUAL)
    by_queries = sample.by_queries(usual)
    effect = _effect_on_order(by_queries)
    mostly_labels = len(feedback.labelled) > len(feedback.similar)
    if effect is not Effect.WORSE and by_queries and _beyond(by_queries[-1].sense):
        chain = usual
    elif effect is not Effect.WORSE and (sample.mostly_near or unmixed):  # near pairs cannot do much harm
        chain = candidates.chain(USUAL if space.width >= _MIN_WIDTH else "lsml", DOUBTFUL if by_queries else UNTESTED)
    elif local and mostly_labels and not _does_harm(local, by_partners) and sample.few_labels_cohere():
        chain = local
    else:
        chain = binding
    if not chain and not unmixed:
        why = "no gain from it was beyond the noise" if by_partners or by_queries else "it is too little to test on"
        notes.append(f"The feedback was not applied: {why}. Give more, or apply it anyway with --method {USUAL}.")
    scores = _scores(by_partners, "rank", chain) + _scores(_ends(by_queries), "order", chain)
    return Choice(chain, effect, scores, notes, _is_blind(sample, by_partners, by_queries))


def choose_for_guesses(space: Space, guesses: Feedback, overrides: Overrides) -> Choice:
    """Choose LSML alone for labels that a model guessed. Trials would only reward the chain that best repeats them."""
    candidates = _Candidates(space, guesses, overrides)
    return Choice(candidates.chain("lsml"), notes=candidates.notes)


def appraise(space: Space, feedback: Feedback, chain: list[Learner], unmixed: Space | None = None) -> Choice:
    """Put a chain that the user named to the tests that `choose` makes."""
    if not chain or not len(feedback.taught):
        return Choice(chain)
    sample = Sample(space, feedback, unmixed)
    by_partners = [trial for trials in sample.by_partners([chain]) for trial in _ends(trials)]
    scores = _scores(by_partners, "rank", chain)
    if by_partners and _is_proven(by_partners[-1]):
        return Choice(chain, Effect.BETTER, scores)
    if by_partners and _beyond(-by_partners[-1].gains):
        return Choice(chain, Effect.WORSE, scores)
    by_queries = sample.by_queries(chain)
    return Choice(chain, _effect_on_order(by_queries), scores + _scores(_ends(by_queries), "order", chain))


def _ends(trials: list[Trial]) -> list[Trial]:
    """Pick plain distance and the whole chain from the trials of a chain's beginnings."""
    return trials[:1] + trials[1:][-1:]


def _error(values: Array) -> float:
    return float(values.std(ddof=1) / np.sqrt(len(values)))


def _beyond(values: Array, errors: float = SIGNIFICANCE) -> bool:
    """Tell whether the mean is so many standard errors above 0."""
    return bool(values.mean() > errors * _error(values) + 1e-9)


def _is_proven(trial: Trial) -> bool:
    return _beyond(trial.gains) and _beyond(trial.sense)


def _does_harm(chain: list[Learner], trials: list[Trial]) -> bool:
    return any(trial.chain == chain and _beyond(-trial.gains) for trial in trials)


def _best(trials: list[Trial], mostly_near: bool, is_whole: bool) -> Trial | None:
    """Return the best that is proven. Where most pairs are near, the others must prove it better than the usual too."""
    proven = sorted(filter(_is_proven, trials), key=lambda trial: -trial.gains.mean())
    if not proven:
        return None
    linear = [trial for trial in proven if trial.chain[0].name != _KERNEL]
    # A kernel that is fitted to a part of the collection does less for the whole than its trial suggests.
    best = proven[0] if is_whole else _unless_tied(proven[0], linear)
    # LSML's own gain is so large and so noisy that it hides that of a step which is proven to help by itself.
    if best.chain[0].method.is_local:
        heads = [trial.chain for trial in linear]
        best = _unless_tied(best, [trial for trial in linear if trial.chain[:-1] in heads and _ends_locally(trial)])
    usual = next((trial for trial in trials if chain_name(trial.chain) == USUAL), None)
    if usual and mostly_near and not _beyond(best.gains - usual.gains):
        return usual if _is_proven(usual) else None
    return best


def _unless_tied(leader: Trial, preferred: list[Trial]) -> Trial:
    """Return the first of the preferred trials, unless the leader beats it by two standard errors."""
    return preferred[0] if preferred and not _beyond(leader.gains - preferred[0].gains, 2) else leader


def _ends_locally(trial: Trial) -> bool:
    return trial.chain[-1].method.is_local


def _effect_on_order(trials: list[Trial]) -> Effect:
    if trials and _beyond(-trials[-1].gains):
        return Effect.WORSE
    if trials and _beyond(trials[-1].sense) and _beyond(trials[-1].gains - _HANDICAP, 2):
        return Effect.BETTER
    return Effect.UNKNOWN


def _is_blind(sample: Sample, by_partners: list[Trial], by_queries: list[Trial]) -> bool:
    """Tell whether no chain made sense of the hidden feedback, although there was enough of it.

    Within a list of results even good features order marks poorly. So marks must also reject most first results.
    """
    if by_partners and len(by_partners[0].sense) >= _ENOUGH_TO_DESPAIR and not sample.mostly_near:
        return all(_beyond(_POOR_SENSE - trial.sense, 1) for trial in by_partners)
    if by_queries and len(by_queries[-1].sense) >= _ENOUGH_TO_DESPAIR:
        return bool(by_queries[-1].sense.mean() < _POOR_SENSE) and sample.first_results_are_wrong()
    return False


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
